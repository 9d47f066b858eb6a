package index

import (
	"maps"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/verify"
)

// Facts are what a gate established about an entry.
type Facts struct {
	Identifier, Type, Version string
	// JSON is the entry as it is served, signatures and all. Nothing in it is ranked or filtered on.
	JSON string
	// Vouched is an object of the members that a signature or an approval covers.
	Vouched jsondoc.Value
	// Card is the verified artifact, if it is a JSON object. Its words stand in
	// where Vouched has no name or description.
	Card jsondoc.Value
	// Signer is the publisher's verified identity, or "".
	Signer string
	// Attestations are those that count. Any that is not verified is left out.
	Attestations []verify.Attestation
}

// An Entry is ready to be indexed and filtered. It never changes, so several
// indexes may share it.
type Entry struct {
	Identifier, Type string
	// JSON is the entry as it is served, on one line.
	JSON string

	members             []member
	cardName, cardAbout string
}

// A member is a value under the IRI of its name.
type member struct {
	iri   string
	value jsondoc.Value
}

// NewEntry returns the entry that f describes. It copies what it keeps, so that
// it does not hold the text of a whole manifest in memory.
func NewEntry(f Facts) *Entry {
	e := &Entry{
		Identifier: strings.Clone(f.Identifier),
		Type:       strings.Clone(f.Type),
		JSON:       strings.Clone(string(jsondoc.Value(f.JSON).Compact())),
	}

	e.add(identifierIRI, f.Identifier)
	e.add(typeIRI, f.Type)
	e.add(versionIRI, f.Version)
	publisher, _ := catalog.Publisher(f.Identifier) // an approved entry may name none
	e.add(publisherIRI, publisher)
	e.members = append(e.members, member{trustIRI, verifiedTrust(f)})

	// An entry's context that cannot be read binds nothing, and costs it only its own terms.
	context, _ := ParseContext(f.Vouched.Get("@context"))
	served := maps.Collect(jsondoc.Value(e.JSON).Members())
	for name, value := range f.Vouched.Members() {
		// A publisher may sign anything, under any alias. That must not pass for
		// what the gate established.
		iri := context.expand(name)
		if isEstablished(iri) || isEstablished(Context(nil).expand(name)) {
			continue
		}
		// Where the served JSON has the very same text, that one copy will do.
		kept := served[name]
		if kept != value.Compact() {
			kept = jsondoc.Value(strings.Clone(string(value)))
		}
		if iri != coreTerms[name] {
			iri = strings.Clone(iri)
		}
		e.members = append(e.members, member{iri, kept})
	}
	e.members = slices.Clone(e.members) // without room to grow

	if e.Text("displayName") == "" {
		e.cardName = f.Card.Get("title").Text() + " " + f.Card.Get("name").Text()
	}
	if e.Text("description") == "" {
		e.cardAbout = strings.Clone(f.Card.Get("description").Text())
	}
	return e
}

func (e *Entry) add(iri, value string) {
	if value != "" {
		e.members = append(e.members, member{iri, jsondoc.String(value)})
	}
}

// verifiedTrust returns a trust manifest that holds only what was verified. It
// has the members of both ARD's trustManifest and AI Catalog's trustManifests.
func verifiedTrust(f Facts) jsondoc.Value {
	var attestations []jsondoc.Value
	for _, a := range f.Attestations {
		if a.Status != verify.AttestationVerified {
			continue
		}
		attestation := jsondoc.Absent.SetText("type", a.Type).SetText("issuer", a.Issuer)
		attestation = attestation.SetText("digest", string(a.Digest))
		if !strings.HasPrefix(a.URI, "data:") {
			attestation = attestation.SetText("uri", a.URI)
		}
		attestations = append(attestations, attestation)
	}
	trust := jsondoc.Absent.Set("attestations", jsondoc.Array(attestations...))
	if f.Signer == "" {
		return trust
	}
	scheme, _, _ := strings.Cut(f.Signer, ":")
	trust = trust.SetText("identity", f.Signer).SetText("identityType", scheme)
	return trust.SetText("contributor", f.Signer).Set("signature", jsondoc.Absent.SetText("signer", f.Signer))
}

// Text returns the first string at a core term, such as "displayName", or "".
func (e *Entry) Text(term string) string {
	for value := range e.Values(Context(nil).Path(term)) {
		return value
	}
	return ""
}

// text returns the three columns that are ranked.
func (e *Entry) text() (name, description, examples string) {
	join := func(terms ...string) string {
		var all []string
		for _, term := range terms {
			all = slices.AppendSeq(all, e.Values(Context(nil).Path(term)))
		}
		return strings.Join(all, " ")
	}
	name = join("displayName") + e.cardName
	description = join("description") + e.cardAbout
	// The name in the identifier is often the display name again, and counts once.
	name = uniqueWords(bounded(name + " " + strings.TrimPrefix(e.Identifier, "urn:air:")))
	description = bounded(description) + " " + uniqueWords(bounded(join("tags", "capabilities")))
	return name, description, bounded(join("representativeQueries"))
}

// bounded cuts text short, so that one entry cannot fill the index.
func bounded(text string) string {
	return text[:min(len(text), int(limit.IndexedText.Max))]
}
