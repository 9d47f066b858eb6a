package lint

import (
	"errors"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// root checks the members of a manifest, all but its entries.
func (l *list) root(d document) {
	at, root := d.at(), jsondoc.Of(d)
	l.specVersion(at+"/specVersion", root.Get("specVersion"))
	if root.Get("host") == jsondoc.Absent && d.isFirst() {
		l.add(hostMissing, at+"/host", "the manifest does not say who operates it")
	}
	l.shape(rootShape, at, root)
	l.shape(hostShape, at+"/host", root.Get("host"))
	l.removedMembers(at, root)
	l.strayProvenance(at, root)
	l.extensionKeys(at, root)
	l.ownExtensions(at+"/extensions", root.Get("extensions"))
	for name, v := range root.Members() {
		if name != "entries" && v.CheckNumbers() != nil {
			l.numbers(at+"/"+jsondoc.EscapePointer(name), v)
			break
		}
	}
	if len(d.Entries()) == 0 {
		l.add(entriesEmpty, at+"/entries", "there is nothing to discover")
	}
}

var majorMinor = lazy.Regexp(`^0*(\d+)\.\d+$`)

func (l *list) specVersion(at string, version jsondoc.Value) {
	parts := majorMinor().FindStringSubmatch(version.Text())
	switch {
	case version == jsondoc.Absent:
		l.add(specVersion, at, `AI Catalog requires "specVersion"`)
	case parts == nil:
		l.add(specVersion, at, `%.80s is not a string of the form "Major.Minor"`, version.Compact())
	case parts[1] != "0":
		l.add(specVersion, at, "consumers of AI Catalog %s may refuse version %s", catalog.SpecVersion, version.Text())
	}
}

// removedMembers finds what earlier drafts had in the root, and no consumer reads.
func (l *list) removedMembers(at string, root jsondoc.Value) {
	if root.Get("collections") != jsondoc.Absent {
		const fix = `list each collection in "entries", with the type application/ai-catalog+json and its "url"`
		l.add(memberRemoved.as(Error).withFix(fix), at+"/collections",
			`ARD has removed "collections", so nothing in it is discovered`)
	}
	if root.Get("host", "trustManifest") != jsondoc.Absent {
		const fix = "remove it, name the host's did:web in host.identifier, and let ardsign sign sign the root"
		l.add(memberRemoved.withFix(fix), at+"/host/trustManifest",
			"AI Catalog has removed host.trustManifest, so nothing in it is verified")
	}
}

// strayProvenance finds a "provenance" outside a trust manifest.
func (l *list) strayProvenance(at string, v jsondoc.Value) {
	if provenance := v.Get("provenance"); provenance != jsondoc.Absent {
		const fix = `move it into the entry's trust manifest, as [{"relation": "publishedFrom", "sourceId": "URL"}]`
		l.add(memberInvalid.as(Warning).withFix(fix), at+"/provenance",
			`"provenance" is an array in a trust manifest; as %s here, no consumer reads it`, provenance.Kind())
	}
}

// ownExtensions checks the extensions of the root that ardsign's consumers read.
func (l *list) ownExtensions(at string, extensions jsondoc.Value) {
	l.shape(ownExtensionsShape, at, extensions)
	l.shape(logShape, at+"/"+claims.LogExtension, extensions.Get(claims.LogExtension))
	for withdrawalAt, withdrawal := range elementsAt(at, extensions, claims.WithdrawnExtension) {
		l.shape(withdrawalShape, withdrawalAt, withdrawal)
	}
}

func (l *list) numbers(at string, v jsondoc.Value) {
	if err := v.CheckNumbers(); err != nil {
		l.add(numberUnsafe, at, "%v", err)
	}
}

// repeats finds what AI Catalog takes for one artifact, and we for two.
func (l *list) repeats(d document) {
	first := map[claims.Release]*catalog.Entry{}
	for _, e := range d.Entries() {
		if e.Err() != nil {
			continue
		}
		key := claims.Release{Identifier: e.Identifier(), Version: e.Version()}
		other := first[key]
		if other == nil {
			first[key] = e
			continue
		}
		l.add(identifierRepeated, d.entryAt(e)+"/identifier",
			"%s has the same identifier and version under another type; AI Catalog requires the two to be unique",
			other.Pointer())
	}
}

// withdrawn finds the entries that their own manifest takes back.
func (l *list) withdrawn(d document) {
	withdrawn := map[claims.Release]bool{}
	for _, w := range claims.Withdrawals(d.Manifest) {
		withdrawn[claims.Release{Identifier: w.Identifier, Version: w.Version}] = true
	}
	for _, e := range d.Entries() {
		everyVersion := claims.Release{Identifier: e.Identifier()}
		thisVersion := claims.Release{Identifier: e.Identifier(), Version: e.Version()}
		if withdrawn[everyVersion] || withdrawn[thisVersion] {
			l.add(entryWithdrawn, d.entryAt(e), "the manifest both lists and withdraws this release")
		}
	}
}

// entry checks the members of an entry, all but its trust manifests.
func (l *list) entry(d document, e *catalog.Entry) {
	at, v := d.entryAt(e), jsondoc.Of(e)
	if e.Err() != nil {
		l.malformed(d, e)
	}
	if !v.IsObject() {
		return
	}
	if _, err := catalog.Publisher(e.Identifier()); err != nil && e.Identifier() != "" {
		l.add(identifierInvalid.withFix(problem.HintOf(err)), at+"/identifier", "%v, so nobody can sign for it", err)
	}
	if id := v.Get("@id").Text(); strings.HasPrefix(id, "urn:air:") && id != e.Identifier() {
		const fix = `make "@id" repeat "identifier"`
		l.add(memberInvalid.withFix(fix), at+"/@id", "it names another resource than the identifier")
	}
	if e.Type() != "" && !mediatype.IsValid(e.Type()) {
		l.add(typeInvalid, at+"/type", "%q is not a media type", e.Type())
	}
	if e.URL() != "" && !origin.IsHTTPS(e.URL()) {
		l.add(urlInvalid, at+"/url", "consumers do not fetch %q", e.URL())
	}
	l.placeholder(at+"/version", card.CheckVersion(e.Version()))
	l.shape(entryShape, at, v)
	l.shape(catalogEntryShape, at, v)
	l.shape(publisherShape, at+"/publisher", v.Get("publisher"))
	l.strayProvenance(at, v)
	l.extensionKeys(at, v)
	l.numbers(at, v)
	l.queries(at+"/representativeQueries", v.Get("representativeQueries"))
}

// placeholder reports err, which names a version that was never filled in, unless it is nil.
func (l *list) placeholder(at string, err error) {
	if err != nil {
		l.add(versionPlaceholder.withFix(problem.HintOf(err)), at, "%v", err)
	}
}

func (l *list) malformed(d document, e *catalog.Entry) {
	r := entryMalformed
	if errors.Is(e.Err(), catalog.ErrDuplicate) {
		r = entryDuplicate
	}
	r = r.withFix(problem.HintOf(e.Err()))
	if v := jsondoc.Of(e); v.Get("identifier") == jsondoc.Absent && v.Get("urn") != jsondoc.Absent {
		r = r.withFix(`rename "urn" to "identifier", and write it as urn:air:DOMAIN:NAME`)
	}
	// The error starts with a pointer to the member at fault.
	pointer, cause, _ := strings.Cut(e.Err().Error(), ": ")
	l.add(r, d.file+pointer, "%s", cause)
}

func (l *list) queries(at string, queries jsondoc.Value) {
	count := queries.Len()
	switch {
	case queries != jsondoc.Absent && !queries.IsArray():
		// Reported by the entry's shape.
	case count == 0:
		l.add(queriesCount, at, "with no representative queries, a registry's search will not find the entry")
	case count < 2 || count > 5:
		l.add(queriesCount, at, "ARD asks for 2 to 5 representative queries, not %d", count)
	}
}
