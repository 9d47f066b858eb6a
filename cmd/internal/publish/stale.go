package publish

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
)

// A site that is committed, or that a build copies, can hold an earlier release.
// Its entries count, since to revert the source is how a change is taken back.

// withNewestClaims returns the site's manifest, which may be nil. If that is a
// logged release to the letter, nobody has stated anything in it since. So each
// entry gets its newest claims, or an attestation that was removed would come back.
func (r *releaser) withNewestClaims(source *catalog.Manifest) (*catalog.Manifest, error) {
	if source == nil || r.history.last == nil || !r.history.has(source) {
		return source, nil
	}
	edited, err := readManifestFile(r.state(editedFolder, manifestName))
	if err != nil {
		return nil, err
	}
	newest := r.history.last
	if edited.manifest != nil && !lastSigned(edited.manifest).Before(lastSigned(source)) {
		newest = edited.manifest
	}

	root := r.takeClaims(jsondoc.Of(source), jsondoc.Of(newest))
	if root == jsondoc.Of(source) {
		return source, nil
	}
	return withRoot(source, root)
}

// takeClaims gives each of the publisher's entries in root, and in its inline
// manifests, the trust manifests that the same release has in newest.
func (p *Project) takeClaims(root, newest jsondoc.Value) jsondoc.Value {
	releaseOf := func(entry jsondoc.Value) claims.Release {
		text := func(name string) string { return entry.Get(name).Text() }
		return claims.Release{Identifier: text("identifier"), Type: text("type"), Version: text("version")}
	}
	counterparts := map[claims.Release]jsondoc.Value{}
	for entry := range newest.Get("entries").Elements() {
		counterparts[releaseOf(entry)] = entry
	}

	entries := slices.Collect(root.Get("entries").Elements())
	isChanged := false
	for i, entry := range entries {
		counterpart := counterparts[releaseOf(entry)]
		publisher, _ := catalog.Publisher(entry.Get("identifier").Text())
		if counterpart == "" || publisher != p.Domain {
			continue
		}
		take := func(name string, value jsondoc.Value) {
			if value != "" && !jsondoc.Equal(value, entry.Get(name)) {
				entries[i] = entries[i].Set(name, value)
				isChanged = true
			}
		}
		take("trustManifests", counterpart.Get("trustManifests"))
		take("trustManifest", counterpart.Get("trustManifest"))
		take("data", p.takeClaims(entry.Get("data"), counterpart.Get("data")))
	}
	if !isChanged {
		return root
	}
	return root.Set("entries", jsondoc.Array(entries...))
}

// warnOfLostEntries names the entries that m lacks if it comes from an earlier
// release. Only the publisher knows whether it deleted them or never had them.
func (r *releaser) warnOfLostEntries(m *catalog.Manifest) {
	signed := lastSigned(m)
	if signed.IsZero() || !signed.Before(lastSigned(r.history.last)) {
		return
	}
	isAccountedFor := identifiersIn(m)
	for e := range tree.Inline(r.history.last).All() {
		if !isAccountedFor[e.Identifier()] {
			isAccountedFor[e.Identifier()] = true
			r.warnf("%s is no longer listed, and this manifest comes from an earlier release than the last; "+
				"if you did not delete it, update this checkout and release again", e.Identifier())
		}
	}
}

// identifiersIn returns the identifiers that m lists or withdraws.
func identifiersIn(m *catalog.Manifest) map[string]bool {
	identifiers := map[string]bool{}
	for e := range tree.Inline(m).All() {
		identifiers[e.Identifier()] = true
	}
	for _, w := range claims.Withdrawals(m) {
		identifiers[w.Identifier] = true
	}
	return identifiers
}
