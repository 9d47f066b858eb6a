// Package claims reads trust manifests and signature objects. Nothing here is
// verified: it is the reading that the signer, the verifier, the linter and
// the auditor share.
package claims

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/payload"
)

// The keys of our members of "extensions".
const (
	// EntryExtension holds {"digest": …} in a trust manifest.
	EntryExtension = "io.github.ardsign.entry"
	// ManifestExtension holds {"url": …} in the root.
	ManifestExtension = "io.github.ardsign.manifest"
)

// The types of attestation whose content is read.
const (
	// ToolListType is that under which a publisher signs a tool list.
	ToolListType = "MCP-Tools"
	// ProvenanceType is that under which a publisher signs for a Sigstore bundle.
	ProvenanceType = "sigstore-bundle"
)

// ProofSuffix turns the name of a manifest into that of its log proof.
const ProofSuffix = ".tlog-proof"

// A TrustManifest is one party's claims about an entry.
type TrustManifest struct {
	JSON jsondoc.Value
	// Format is ARD for the singular trustManifest, else AICatalog.
	Format catalog.Format
	// Party is the "identity" or the "contributor".
	Party string
	// Signature is nil if there is none.
	Signature    *Signature
	Subject      jsondoc.Value
	Extensions   jsondoc.Value
	Attestations jsondoc.Value
}

// OfEntry returns the trust manifests of e, as [Of] orders them.
func OfEntry(e *catalog.Entry) []TrustManifest { return Of(jsondoc.Of(e)) }

// Of returns the trustManifests of an entry in order, then its trustManifest.
func Of(entry jsondoc.Value) []TrustManifest {
	var all []TrustManifest
	var singular jsondoc.Value
	add := func(element jsondoc.Value) {
		if len(all) <= limit.TrustManifests.Max { // with more, the entry is malformed
			all = append(all, Read(catalog.AICatalog, element))
		}
	}
	for name, v := range entry.MembersAnd("trustManifests", add) {
		if name == "trustManifest" {
			singular = v
		}
	}
	if singular != "" {
		all = append(all, Read(catalog.ARD, singular))
	}
	return all
}

// Read reads one trust manifest of format AICatalog or ARD.
func Read(format catalog.Format, v jsondoc.Value) TrustManifest {
	t := read(format, v)
	if t.Signature != nil && t.Attestations.Len() > limit.Attestations.Max {
		t.Signature.Err = limit.Attestations.Exceeded()
	}
	return t
}

func read(format catalog.Format, v jsondoc.Value) TrustManifest {
	t := TrustManifest{JSON: v, Format: format}
	var signature, identity, contributor, issuedAt, expiresAt jsondoc.Value
	for name, v := range v.Members() {
		switch name {
		case "signature":
			signature = v
		case "identity":
			identity = v
		case "contributor":
			contributor = v
		case "issuedAt":
			issuedAt = v
		case "expiresAt":
			expiresAt = v
		case "subject":
			t.Subject = v
		case "extensions":
			t.Extensions = v
		case "attestations":
			t.Attestations = v
		}
	}
	if format == catalog.ARD {
		t.Party = identity.Text()
		if signature != "" {
			t.Signature = readString(signature, identity, issuedAt, expiresAt)
		}
		return t
	}
	t.Party = contributor.Text()
	t.Signature = ReadSignature(signature)
	if t.Signature != nil && t.Signature.Err == nil && t.Signature.Signer != t.Party {
		t.Signature.Err = fmt.Errorf("the signer %s is not the contributor %q", t.Signature.Signer, t.Party)
	}
	return t
}

// SignedBytes returns what the trust manifest's signature signs.
func (t TrustManifest) SignedBytes() ([]byte, error) {
	if t.Format == catalog.ARD {
		return payload.ARD(t.JSON)
	}
	return payload.Object(t.JSON)
}

// Binding returns the digest by which t binds the whole entry. One that is
// present but unreadable is returned too, and matches nothing.
func (t TrustManifest) Binding() (digest catalog.Digest, present bool) {
	v := t.Extensions.Get(EntryExtension)
	return catalog.Digest(v.Get("digest").Text()), v != ""
}

// CheckSubject reports how t's subject differs from the entry.
func (t TrustManifest) CheckSubject(e *catalog.Entry) error {
	if !t.Subject.IsObject() {
		return errors.New("the trust manifest has no subject, so it is about no release")
	}
	members := [...]struct {
		name, entry string
		signed      jsondoc.Value
	}{
		{name: "identifier", entry: e.Identifier()},
		{name: "type", entry: e.Type()},
		{name: "version", entry: e.Version()},
		{name: "digest", entry: string(e.Digest())},
		{name: "url", entry: e.URL()},
	}
	for name, v := range t.Subject.Members() {
		for i := range members {
			if members[i].name == name {
				members[i].signed = v
			}
		}
	}
	for _, m := range members {
		signed := m.signed
		if signed == "" && (m.entry == "" || m.name == "url") {
			continue
		}
		if m.entry == "" || signed.Text() != m.entry {
			return fmt.Errorf("the entry's %s is %q, but the signed subject's is %q", m.name, m.entry, signed.Text())
		}
	}
	return nil
}

// RootExtension returns one member of the "extensions" of a manifest's root.
func RootExtension(m *catalog.Manifest, name string) jsondoc.Value {
	return jsondoc.Value(m.Extensions()).Get(name)
}

// ManifestURL returns the address under which a manifest says it is published, or "".
func ManifestURL(m *catalog.Manifest) string {
	return RootExtension(m, ManifestExtension).Get("url").Text()
}

// Unsigned returns t without its signature and the times that came with that.
func (t TrustManifest) Unsigned() jsondoc.Value {
	if t.Signature == nil {
		return t.JSON
	}
	return t.JSON.Without("signature", "issuedAt", "expiresAt")
}

// WithTrustManifests returns an entry that lists manifests. Of several singular ones, the last counts.
func WithTrustManifests(entry jsondoc.Value, manifests []TrustManifest) jsondoc.Value {
	var plural []jsondoc.Value
	for _, t := range manifests {
		if t.Format == catalog.ARD {
			entry = entry.Set("trustManifest", t.JSON)
		} else {
			plural = append(plural, t.JSON)
		}
	}
	if slices.Equal(slices.Collect(entry.Get("trustManifests").Elements()), plural) {
		return entry
	}
	return entry.Set("trustManifests", jsondoc.Array(plural...).OrAbsent())
}

// IsAdoptable reports whether t is unsigned, and meant as the word of domain's owner.
func (t TrustManifest) IsAdoptable(domain string) bool {
	if t.Signature != nil {
		return false
	}
	if t.Format == catalog.ARD {
		return t.Party == "" || identity.Aligned(t.Party, domain)
	}
	return t.Party == identity.DIDPrefix+domain
}
