package catalog

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// ErrDuplicate is wrapped by [Entry.Err] when another entry of the manifest
// has the same identifier, type and version.
var ErrDuplicate = errors.New("the same identifier, type and version")

// An Entry is what a manifest claims about one resource.
type Entry struct {
	json       jsondoc.Value
	pointer    string
	identifier string
	publisher  string
	typ        string
	version    string
	updatedAt  string
	url        string
	data       jsondoc.Value
	digest     Digest
	claims     int // trust manifests and attestations
	err        error
}

// JSON returns the entry as the manifest has it.
func (e *Entry) JSON() string { return string(e.json) }

// Pointer returns the entry's place in its file, as a JSON pointer.
func (e *Entry) Pointer() string { return e.pointer }

// Identifier returns the "identifier" member.
func (e *Entry) Identifier() string { return e.identifier }

// Publisher returns the domain in the identifier, or "". See [Publisher].
func (e *Entry) Publisher() string { return e.publisher }

// Type returns the "type" member.
func (e *Entry) Type() string { return e.typ }

// IsNested reports whether the entry's artifact is another manifest.
func (e *Entry) IsNested() bool { return mediatype.Parse(e.typ) == mediatype.Catalog }

// Version returns the "version" member, or "".
func (e *Entry) Version() string { return e.version }

// UpdatedAt returns the "updatedAt" member, or "".
func (e *Entry) UpdatedAt() string { return e.updatedAt }

// URL returns where the artifact is served, or "" if it is inline.
func (e *Entry) URL() string { return e.url }

// Data returns the JSON of an inline artifact, or "".
func (e *Entry) Data() string { return string(e.data) }

// Digest returns the digest that the entry pins its artifact to, or "".
func (e *Entry) Digest() Digest { return e.digest }

// Err says why the entry is malformed, or is nil.
func (e *Entry) Err() error { return e.err }

// Inline returns the manifest that a nested entry holds in "data".
func (e *Entry) Inline() (*Manifest, error) {
	return read(jsondoc.Document{Text: string(e.data), Root: e.data}, e.pointer+"/data")
}

// Publisher returns the domain of an identifier "urn:air:<domain>:<rest>".
// The rest is opaque. Any other identifier is legal but has no publisher, and
// the error says why.
func Publisher(identifier string) (string, error) {
	rest, isAIR := strings.CutPrefix(identifier, "urn:air:")
	domain, name, _ := strings.Cut(rest, ":")
	if isAIR && name != "" && identity.IsDomain(domain) {
		return domain, nil
	}
	err := problem.Refused.Errorf("the identifier names no publisher")
	if old, ok := strings.CutPrefix(identifier, "urn:ai:"); ok {
		return "", err.WithHint("urn:ai: is now urn:air:, so write urn:air:%s", old)
	}
	if lower := origin.Host(domain); isAIR && name != "" && identity.IsDomain(lower) {
		return "", err.WithHint("write the domain in lower case: urn:air:%s:%s", lower, name)
	}
	return "", err.WithHint("write it as urn:air:DOMAIN:NAME, with the publisher's domain")
}

// entryMembers are the members that this package gives a meaning to.
type entryMembers struct {
	identifier, typ, version, url, digest, singular, plural jsondoc.Value

	manifests, attestations int // how many trust manifests it has, and attestations in those
}

func (m *entryMembers) count(trustManifest jsondoc.Value) {
	m.manifests++
	m.attestations += trustManifest.Get("attestations").Len()
}

func readEntry(entry jsondoc.Value, pointer string) *Entry {
	e := &Entry{json: entry, pointer: pointer}
	var m entryMembers
	for name, v := range entry.MembersAnd("trustManifests", m.count) {
		switch name {
		case "identifier":
			m.identifier, e.identifier = v, v.Text()
		case "type":
			m.typ, e.typ = v, v.Text()
		case "version":
			m.version, e.version = v, v.Text()
		case "updatedAt":
			e.updatedAt = v.Text()
		case "url":
			m.url, e.url = v, v.Text()
		case "digest":
			m.digest, e.digest = v, Digest(v.Text())
		case "data":
			e.data = v
		case "trustManifest":
			m.singular = v
			m.count(v)
		case "trustManifests":
			m.plural = v
		}
	}
	e.publisher, _ = Publisher(e.identifier)
	e.err = e.check(m)
	return e
}

func (e *Entry) check(m entryMembers) error {
	wrong := func(member, want string, v jsondoc.Value) *problem.Error {
		return problem.BadInput.Errorf("%s%s: must be %s, but is %s", e.pointer, member, want, v.Kind())
	}
	switch {
	case !e.json.IsObject():
		return wrong("", "an object", e.json).WithHint(`an entry has "identifier", "type", and "url" or "data"`)
	case m.identifier == "" && e.json.Get("id") != "":
		return wrong("/identifier", "a string", "").
			WithHint(`rename "id" to "identifier", and write it as urn:air:DOMAIN:NAME`)
	case m.identifier == "" && e.json.Get("urn") != "":
		return wrong("/identifier", "a string", "").WithHint(`rename "urn" to "identifier"`)
	case e.identifier == "":
		return wrong("/identifier", "a string", m.identifier).WithHint("write it as urn:air:DOMAIN:NAME")
	case m.typ == "" && e.json.Get("mediaType") != "":
		return wrong("/type", "a string", "").WithHint(`rename "mediaType" to "type"`)
	case e.typ == "":
		return wrong("/type", "a string", m.typ).
			WithHint("give the artifact's media type, such as application/mcp-server-card+json")
	case (m.url == "") == (e.data == ""):
		return problem.BadInput.Errorf(`%s: must have exactly one of "url" and "data"`, e.pointer).
			WithHint(`give the artifact's address in "url", or the artifact itself in "data"`)
	case m.url != "" && e.url == "":
		return wrong("/url", "a string", m.url).WithHint("give the artifact's https address")
	case m.version != "" && e.version == "":
		return wrong("/version", "a string", m.version).WithHint(`write it in quotes, as "1.0.0", or leave it out`)
	case m.singular != "" && !m.singular.IsObject():
		return wrong("/trustManifest", "an object", m.singular).
			WithHint(`write it as {"identity": "did:web:DOMAIN"}, or remove it and let ardsign sign add it`)
	case m.plural != "" && !m.plural.IsArray():
		return wrong("/trustManifests", "an array", m.plural).
			WithHint(`write it as [{"contributor": "did:web:DOMAIN"}], or remove it`)
	}
	if m.digest != "" {
		if _, err := ParseDigest(m.digest.Text()); err != nil {
			return fmt.Errorf("%s/digest: %w", e.pointer, err)
		}
	}
	if m.manifests > limit.TrustManifests.Max {
		return fmt.Errorf("%s/trustManifests: %w", e.pointer, limit.TrustManifests.Exceeded())
	}
	e.claims = m.manifests + m.attestations
	return nil
}

func (e *Entry) markDuplicateOf(other *Entry) {
	if e.err == nil {
		e.err = problem.BadInput.Errorf("%s: has %w as %s", e.pointer, ErrDuplicate, other.pointer).
			WithHint("remove one, or give each its own version")
	}
}
