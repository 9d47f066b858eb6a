package publish

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// wellKnownFiles are those that a release writes. Where they cannot change
// together, this order has a key published before it signs.
var wellKnownFiles = []string{
	didName, catalogName + claims.ProofSuffix, catalogName, manifestName + claims.ProofSuffix, manifestName,
}

// deployed holds the well-known files that the live site serves, by name.
// Nothing in them is verified, since they can only stop a release.
type deployed map[string][]byte

// readDeployed refuses a site whose DID document redirects, since no consumer follows that.
func (w *workspace) readDeployed(ctx context.Context, signsAsDID bool) (deployed, error) {
	contents, errs := make([][]byte, len(wellKnownFiles)), make([]error, len(wellKnownFiles))
	parallel.Each(len(wellKnownFiles), len(wellKnownFiles), func(i int) {
		request := fetch.Request{URL: w.wellKnownURL(wellKnownFiles[i]), Limit: limit.Manifest, RefuseHTML: true}
		request.SameOrigin = wellKnownFiles[i] == didName
		contents[i], _, errs[i] = fetch.Get(ctx, w.Live, request)
	})

	files := deployed{}
	for i, name := range wellKnownFiles {
		if redirect, ok := errors.AsType[*fetch.RedirectError](errs[i]); ok && signsAsDID {
			return nil, w.redirected(redirect.To.Hostname())
		}
		if errs[i] == nil {
			files[name] = contents[i]
		} else if (name == manifestName || name == catalogName) && !isAbsent(errs[i]) {
			w.unreadManifest = cmp.Or(w.unreadManifest, errs[i])
		}
	}
	return files, ctx.Err()
}

func (p *Project) redirected(to string) error {
	failure := problem.Refused.Errorf("%s redirects to %s, so no consumer could read the keys of %s",
		p.wellKnownURL(didName), to, p.DID())
	if origin.SameSite(to, p.Domain) {
		return failure.WithHint("serve that one file without the redirect or, if nothing is released yet, "+
			"start in a new folder with ardsign init %s", to)
	}
	return failure.WithHint("serve that file from %s itself", p.Domain)
}

// manifests returns those of the two well-known names that can be read.
func (d deployed) manifests() map[string]*catalog.Manifest {
	manifests := map[string]*catalog.Manifest{}
	for _, name := range []string{manifestName, catalogName} {
		if m, err := catalog.Parse(d[name]); err == nil {
			manifests[name] = m
		}
	}
	return manifests
}

// checkDeployed refuses to replace a live manifest that is none of the project's
// releases, if it is a later one or has entries that the project has never seen.
func (r *releaser) checkDeployed(ctx context.Context, m *catalog.Manifest) error {
	manifests := r.deployed.manifests()
	if r.unreadManifest != nil && len(manifests) == 0 && !r.Revert && !r.AssumeNewest {
		const doubt = "the deployed manifest cannot be read, and may have entries that a release would replace"
		// A host may answer for a missing file with 403 or a page, and a new one not at all.
		status := fetch.StatusOf(r.unreadManifest)
		if status != 0 && status != http.StatusForbidden {
			return problem.Unavailable.Errorf("%s: %w", doubt, r.unreadManifest).
				WithHint("try again or, to replace it unseen, use %s", option.Revert)
		}
		r.warnf("%s: %v", doubt, r.unreadManifest)
	}
	for _, name := range slices.Sorted(maps.Keys(manifests)) {
		live := manifests[name]
		if r.history.has(live) || isSameJSON(r.deployed[name], r.before[name]) && r.log().live == nil {
			continue
		}
		if err := r.checkNotLater(name, live); err != nil {
			return err
		}
		if err := r.checkSeen(ctx, name, live, m); err != nil {
			return err
		}
	}
	return nil
}

func (r *releaser) checkNotLater(name string, live *catalog.Manifest) error {
	url, vkey := claims.Log(live)
	isLater := r.history.last == nil || lastSigned(live).After(lastSigned(r.history.last))
	if r.AssumeNewest || claims.Snapshot(live) == nil || !isLater {
		return nil
	}
	isKnown := slices.ContainsFunc(r.logs, func(log *projectLog) bool { return log.vkey == vkey })
	switch {
	case !isKnown && strings.HasPrefix(url, r.URL(logFolder+"/")):
		return problem.Refused.Errorf("%s names the log %s, which this checkout does not know", r.wellKnownURL(name), url).
			WithHint("update this checkout")
	case vkey == r.log().vkey && r.log().live == nil:
		return problem.Refused.Errorf("%s was signed after the last release in the log at hand, so a release might fork it",
			r.wellKnownURL(name)).
			WithHint("put the newest copy of the log in %s or, if that manifest was never logged, use %s",
				r.inSite(r.log().folder), option.AssumeNewest)
	}
	return nil
}

func (r *releaser) checkSeen(ctx context.Context, name string, live, m *catalog.Manifest) error {
	unseen := map[string]bool{}
	for _, e := range live.Entries() {
		if !r.claims.Knows(e.Identifier()) {
			unseen[e.Identifier()] = true
		}
	}
	areAllSeen := func(seen *catalog.Manifest) bool {
		for identifier := range identifiersIn(seen) {
			delete(unseen, identifier)
		}
		return len(unseen) == 0
	}
	if r.Revert || areAllSeen(m) {
		return nil
	}
	if found, err := r.history.find(ctx, areAllSeen); found >= 0 || err != nil {
		return err
	}
	return problem.Refused.Errorf("%s lists what this project has never seen, and a release would replace it: %s",
		r.wellKnownURL(name), text.Shorten(strings.Join(slices.Sorted(maps.Keys(unseen)), ", "), 500)).
		WithHint("copy those entries into %s or, to drop them, use %s", r.ManifestPath(), option.Revert)
}
