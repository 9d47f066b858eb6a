package publish

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/policy"
)

// A setting is a policy or a lock that clients name by its identifier. Neither file
// states a version of its own, so each new content takes the next number.

// The media types of settings.
const (
	policyType = "application/vnd.ardsign.policy+yaml"
	lockType   = "application/vnd.ardsign.lock+json"
)

func isSetting(mediaType string) bool {
	parsed := mediatype.Parse(mediaType)
	return parsed == policyType || parsed == lockType
}

// parseSetting refuses a policy or a lock that no client could use. Any other file passes.
func parseSetting(mediaType string, data []byte) (err error) {
	switch mediatype.Parse(mediaType) {
	case policyType:
		_, err = policy.Parse(data)
	case lockType:
		_, err = policy.ParseLock(data)
	}
	return err
}

var (
	policyVersion = lazy.Regexp(`(?m)(^|[{\x{FEFF}])version: *\d`)
	lastNumber    = lazy.Regexp(`^(v?(?:\d+\.)*)(\d{1,6})$`)
)

// typeOfSetting tells a policy or a lock by its content, and a broken one by its name. Any other file gets "".
func typeOfSetting(data []byte, fileName string) string {
	name := strings.ToLower(fileName)
	isYAML := strings.HasSuffix(name, ".yaml") || strings.HasSuffix(name, ".yml")
	switch {
	case name == "ard.lock", !isYAML && parseSetting(lockType, data) == nil:
		return lockType
	case isYAML && strings.Contains(name, "policy") && policyVersion().Match(data), parseSetting(policyType, data) == nil:
		return policyType
	}
	return ""
}

// checkSetting is [parseSetting] for add, which may have guessed the type.
func (d *description) checkSetting(data []byte) error {
	if err := parseSetting(d.mediaType, data); err != nil {
		return problem.Refused.Errorf("%s", problem.Describe(err)).
			WithHint("mend it; if it is no policy or lock of ardsign, give its %s", option.Type)
	}
	return nil
}

// nextVersion counts up the last number of a version. It returns one that has no such number as it is.
func nextVersion(version string) string {
	match := lastNumber().FindStringSubmatch(version)
	if match == nil {
		return version
	}
	n, _ := strconv.Atoi(match[2]) // it has six digits at most
	return match[1] + strconv.Itoa(n+1)
}

// settingVersion returns the version of a setting that was given none. Where a withdrawal has taken its
// entry, that is the withdrawn one, so that a job which adds the file on each run does not bring it back.
func (a *adder) settingVersion(m *catalog.Manifest, old *catalog.Entry) string {
	if old != nil && old.Digest().Matches(a.artifact.data) {
		return old.Version()
	}
	if old != nil && old.Version() != "" {
		return nextVersion(old.Version())
	}
	version := "1"
	for _, w := range claims.Withdrawals(m) {
		if w.Identifier == a.added.Identifier && card.Newer(w.Version, version) {
			version = w.Version
		}
	}
	return version
}

// renumberSettings gives the next version to each setting whose file in the site was edited since the last release.
func (r *releaser) renumberSettings(source *catalog.Manifest) (*catalog.Manifest, error) {
	if r.history.last == nil {
		return source, nil
	}
	released := tree.Inline(r.history.last).AllEntries()
	return r.editEntries(source, func(e *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
		name, isOwn := r.pathOf(e.URL())
		if !isSetting(e.Type()) || !isOwn || e.Version() == "" {
			return entry, nil
		}
		data, err := limit.Artifact.ReadFile(r.inSite(name))
		isEdited := func(last *catalog.Entry) bool {
			return claims.ReleaseOf(last) == claims.ReleaseOf(e) && !last.Digest().Matches(data)
		}
		if err == nil && slices.ContainsFunc(released, isEdited) {
			entry = entry.SetText("version", nextVersion(e.Version()))
		}
		return entry, nil
	})
}

// checkSettings refuses a signed policy or lock that does not parse, since it would stop every client.
func (r *releaser) checkSettings(ctx context.Context, m *catalog.Manifest) error {
	keep := func(e *catalog.Entry) bool { return isSetting(e.Type()) && e.Publisher() == r.Domain }
	if !slices.ContainsFunc(tree.Inline(m).AllEntries(), keep) {
		return nil
	}
	const format = `{version: 1, rules: [{match: {type: [%s, %s]}, require: {covers: release}}]}`
	rules, err := policy.Parse(fmt.Appendf(nil, format, policyType, lockType))
	if err != nil {
		return err
	}
	g, err := gate.New(gate.Options{Policy: rules, Verify: r.staged, Keep: keep})
	if err != nil {
		return err
	}
	result, err := g.Decide(ctx, gate.Source{Name: r.ManifestPath(), Manifest: m})
	if err != nil {
		return err
	}
	for _, e := range result.Allowed {
		if err := parseSetting(e.Type, e.Artifact); err != nil && e.Digest.Matches(e.Artifact) {
			return problem.Refused.Errorf("no client could use %s, so nothing is released: %w", e.Identifier, err)
		}
	}
	return nil
}
