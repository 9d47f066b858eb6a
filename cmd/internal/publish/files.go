package publish

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/verify"
)

// findMissing returns the files that add wrote and a build has deleted, by their
// paths in the site. Any other file is the build's to write.
func (r *releaser) findMissing(ctx context.Context, m *catalog.Manifest) map[string][]byte {
	missing := map[string][]byte{}
	for address, digest := range linkedURLs(m) {
		name, isOwn := r.pathOf(address)
		unreleased := r.unreleased.file(name)
		isUnreleased := unreleased != nil && digest.Matches(unreleased)
		switch {
		// Without a manifest, a file of that name is an earlier release's.
		case !isOwn || digest == "" || exists(r.inSite(name)) && (r.source.manifest != nil || !isUnreleased):
		case isUnreleased:
			missing[name] = unreleased
		case strings.HasPrefix(name, addedFolder+"/"):
			if data := r.recoverFile(ctx, address, digest); data != nil {
				missing[name] = data
			}
		case r.loggedFile(ctx, digest) != nil:
			r.warnf("%s was in the site at an earlier release and is not now, so deploying may remove it", name)
		}
	}
	return missing
}

// linkedURLs returns the URL of each artifact and attestation, with its digest or "".
func linkedURLs(m *catalog.Manifest) map[string]catalog.Digest {
	linked := map[string]catalog.Digest{}
	for e := range tree.Inline(m).All() {
		linked[e.URL()] = cmp.Or(e.Digest(), linked[e.URL()])
		for _, t := range claims.OfEntry(e.Entry) {
			for a := range t.Attestations.Elements() {
				digest, _ := catalog.ParseDigest(a.Get("digest").Text()) // signing reports one that is malformed
				uri := a.Get("uri").Text()
				linked[uri] = cmp.Or(digest, linked[uri])
			}
		}
	}
	delete(linked, "")
	return linked
}

// recoverFile returns the bytes that have a digest, from wherever the project has them, or nil.
func (w *workspace) recoverFile(ctx context.Context, address string, digest catalog.Digest) []byte {
	name, _ := w.pathOf(address)
	for _, path := range []string{w.inSite(name), w.keptFile(digest)} {
		if data, err := limit.Artifact.ReadFile(path); err == nil && digest.Matches(data) {
			return data
		}
	}
	if data := w.unreleased.file(name); data != nil && digest.Matches(data) {
		return data
	}
	if data := w.loggedFile(ctx, digest); data != nil {
		return data
	}
	data, _, err := fetch.Get(ctx, w.Live, fetch.Request{URL: address, Limit: limit.Artifact, Retry: true})
	if err == nil && digest.Matches(data) {
		return data
	}
	return nil
}

func (w *workspace) loggedFile(ctx context.Context, digest catalog.Digest) []byte {
	for _, log := range slices.Backward(w.logs) {
		if data, err := log.blob(ctx, digest); err == nil {
			return data
		}
	}
	return nil
}

func (p *Project) keptFile(digest catalog.Digest) string {
	return p.state(filesFolder, strings.ReplaceAll(string(digest), ":", "-"))
}

// inLayout returns a well-known file as it has been written before, if a copy has the same content.
func (r *releaser) inLayout(name string, data []byte) []byte {
	cached, _ := limit.Manifest.ReadFile(r.state(releasedFolder, name)) // a cache may be lost
	for _, written := range [][]byte{r.before[name], r.deployed[name], cached} {
		if isSameJSON(written, data) {
			return written
		}
	}
	return data
}

// stage returns a view of the site as it is about to be, with did as its DID document. It touches nothing in it.
func (r *releaser) stage(did []byte) (verify.Options, error) {
	var mapped []fetch.Map
	add := func(address string, data []byte) error {
		file := filepath.Join(r.temp, strconv.Itoa(len(mapped))+path.Ext(address))
		if err := os.WriteFile(file, data, 0o600); err != nil {
			return err
		}
		m, err := fetch.NewMap(address, file)
		mapped = append(mapped, m)
		return err
	}
	if did != nil {
		if err := add(r.wellKnownURL(didName), did); err != nil {
			return verify.Options{}, err
		}
	}
	for _, base := range r.origins() {
		for _, name := range slices.Sorted(maps.Keys(r.missing)) {
			if err := add(base+escapePath(name), r.missing[name]); err != nil {
				return verify.Options{}, err
			}
		}
	}
	return r.View(append(mapped, SiteMaps(r.Domain, r.Site)...)...)
}

// SiteMaps reads a domain and its www twin from a folder, if that exists. What the
// folder lacks, such as a live endpoint, is left to the network.
func SiteMaps(domain, folder string) []fetch.Map {
	var mapped []fetch.Map
	for _, base := range Origins(domain) {
		if site, err := fetch.NewMap(base, folder); err == nil {
			site.Partial = true
			mapped = append(mapped, site)
		}
	}
	return mapped
}
