package claimsfile

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// An Attestation is a document that the publisher signs for.
type Attestation struct {
	Type       string `yaml:"type"`
	URI        string `yaml:"uri,omitempty"`
	MediaType  string `yaml:"mediaType,omitempty"`
	Digest     string `yaml:"digest,omitempty"`
	Size       int64  `yaml:"size,omitempty"`
	ValidUntil string `yaml:"validUntil,omitempty"`
	// Other holds any other members, as a JSON object.
	Other string `yaml:"other,omitempty"`
	// For is the [claims.ArtifactName] that an SBOM or the like describes.
	For  string   `yaml:"for,omitempty"`
	Only Selector `yaml:"only,omitempty,flow"`
}

// A Contribution is another party's trust manifest, as JSON.
type Contribution struct {
	TrustManifest string   `yaml:"trustManifest"`
	Only          Selector `yaml:"only,omitempty,flow"`
}

// Read returns the trust manifest.
func (c Contribution) Read() claims.TrustManifest {
	v, _ := parseObject(c.TrustManifest) // Parse has checked it
	return claims.Read(catalog.AICatalog, v)
}

// A Selector picks among the entries that share an identifier. The zero value picks each.
type Selector struct {
	Type    string `yaml:"type,omitempty"`
	Version string `yaml:"version,omitempty"`
}

// Picks reports whether s stands for e.
func (s Selector) Picks(e *catalog.Entry) bool {
	return (s.Type == "" || s.Type == e.Type()) && (s.Version == "" || s.Version == e.Version())
}

// SelectorOf returns the least that tells e from the others of its identifier.
// So a claim about an identifier's only entry also holds for its next version.
func SelectorOf(e *catalog.Entry, namesakes []*catalog.Entry) Selector {
	var s Selector
	for _, other := range namesakes {
		switch {
		case other.Type() != e.Type():
			s.Type = e.Type()
		case other.Version() != e.Version():
			s.Version = e.Version()
		}
	}
	return s
}

// AttestationOf returns the record of an attestation in a trust manifest.
func AttestationOf(v jsondoc.Value) Attestation {
	a := Attestation{
		Type:       v.Get("type").Text(),
		URI:        v.Get("uri").Text(),
		MediaType:  v.Get("mediaType").Text(),
		Digest:     v.Get("digest").Text(),
		ValidUntil: v.Get("validUntil").Text(),
	}
	a.Size, _ = strconv.ParseInt(string(v.Get("size")), 10, 64) // any other size is among the other members
	recorded := a.JSON()
	other := v.Filter(func(name string) bool { return recorded.Get(name) == "" })
	a.Other = string(other.OrAbsent().Compact())
	return a
}

// JSON returns the attestation as a trust manifest has it.
func (a Attestation) JSON() jsondoc.Value {
	v := jsondoc.Absent.
		SetText("type", a.Type).
		SetText("uri", a.URI).
		SetText("mediaType", a.MediaType).
		SetText("digest", a.Digest)
	if a.Size != 0 {
		v = v.Set("size", jsondoc.Int(a.Size))
	}
	validUntil := a.ValidUntil
	if _, err := time.Parse(time.DateOnly, validUntil); err == nil {
		validUntil += "T23:59:59Z"
	}
	v = v.SetText("validUntil", validUntil)
	other, _ := parseObject(a.Other) // Parse has checked it
	for name, member := range other.Members() {
		v = v.Set(name, member)
	}
	return v
}

// Name tells a from the issuer's other attestations of an entry.
func (a Attestation) Name() string {
	if a.URI == "" {
		canonical, _ := a.JSON().Canonical() // signing reports what has no such form
		return string(canonical)
	}
	return a.Type + " " + a.URI
}

func (a Attestation) check() error {
	if a.Type == "" {
		return errors.New("an attestation needs a type")
	}
	if _, err := parseObject(a.Other); a.Other != "" && err != nil {
		return fmt.Errorf("attestation %s: other: %w", a.Type, err)
	}
	if _, err := claims.ParseTime(a.JSON().Get("validUntil").Text()); a.ValidUntil != "" && err != nil {
		return fmt.Errorf("attestation %s: validUntil is neither a date nor an RFC 3339 instant", a.Type)
	}
	return nil
}

func parseObject(text string) (jsondoc.Value, error) {
	doc, err := jsondoc.Parse([]byte(text))
	if err == nil && !doc.Root.IsObject() {
		return "", errors.New("it is no JSON object")
	}
	return doc.Root, err
}

// Inherited returns the attestations of all that an identifier is not excepted from.
func (f *File) Inherited(identifier string) []Attestation {
	return slices.DeleteFunc(slices.Clone(f.All.Attestations), func(a Attestation) bool {
		return slices.Contains(f.Of(identifier).Except, a.Name())
	})
}

// AttestationsOf returns those of an entry that the project publishes. One in its
// own section takes the place of a namesake that is for all.
func (f *File) AttestationsOf(e *catalog.Entry) []Attestation {
	var list []Attestation
	for _, a := range slices.Concat(f.Inherited(e.Identifier()), f.Of(e.Identifier()).Attestations) {
		if a.Only.Picks(e) {
			list = slices.DeleteFunc(list, func(earlier Attestation) bool { return earlier.Name() == a.Name() })
			list = append(list, a)
		}
	}
	return list
}
