package verify

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// An Entry is the verdict on one entry. Only a [Verifier] can make one that is
// verified. The Check methods of a Verifier change it, so do not read an Entry
// while one of them runs on it.
type Entry struct {
	claimed      *catalog.Entry
	claims       []claims.TrustManifest
	verdict      Verdict
	snapshot     *Signature
	signatures   []Signature
	attestations []Attestation
	// dataMatches says that the inline artifact has the entry's digest.
	dataMatches bool
}

// Verdict returns the outcome of the checks made so far.
func (e *Entry) Verdict() Verdict { return e.verdict }

// Claimed returns the entry as the manifest has it, signed or not.
func (e *Entry) Claimed() *catalog.Entry { return e.claimed }

// Signatures returns the verdicts on the trustManifests in order, then on the
// trustManifest. A malformed entry has none.
func (e *Entry) Signatures() []Signature { return slices.Clone(e.signatures) }

// Attestations returns what the trust manifests list. Of one party's that verify,
// only the newest count. An attestation that it lists in two formats appears once.
func (e *Entry) Attestations() []Attestation { return slices.Clone(e.attestations) }

// Snapshot returns the verdict on the root signature of the entry's manifest.
func (e *Entry) Snapshot() Signature {
	if e.snapshot == nil {
		return Signature{}
	}
	return *e.snapshot
}

// Authentic reports whether the entry is verified, or lacks only the check of
// its artifact.
func (e *Entry) Authentic() bool {
	return e.verdict.ok() || e.verdict.Reason == ArtifactUnchecked || e.verdict.Reason == ArtifactUnavailable
}

// Signer returns the identity under which the publisher signed, or "" unless
// the entry is authentic.
func (e *Entry) Signer() string {
	if s := e.signedBy(Publisher); s != nil && e.Authentic() {
		return s.Signer
	}
	return ""
}

// signedBy returns the first verified signature in a role, or in any if role is "".
func (e *Entry) signedBy(role Role) *Signature {
	for i := range e.signatures {
		if s := &e.signatures[i]; s.ok() && (role == "" || s.Role == role) {
			return s
		}
	}
	return nil
}

// Signed returns the part of the entry that its publisher's signatures cover.
// Given signers, which are identities or SPIFFE patterns that end in "/*", it
// counts only theirs. Unless the entry is authentic, that part is nothing.
func (e *Entry) Signed(signers ...string) Signed {
	if !e.Authentic() {
		return Signed{}
	}
	counts := func(s *Signature) bool {
		return s.ok() && (len(signers) == 0 || identity.Match(signers, s.Signer))
	}
	signed := Signed{entry: e.claimed}
	for i := range e.signatures {
		s := &e.signatures[i]
		if s.Role != Publisher || !counts(s) {
			continue
		}
		signed.url = signed.url || s.signsURL
		if signed.covers != CoversEntry {
			signed.covers = s.covers
		}
	}
	// The publisher's own snapshot covers the rest of an entry. Another host's does not.
	if signed.covers == CoversRelease && counts(e.snapshot) && e.isPublisher(e.snapshot.Signer) {
		signed.covers = CoversEntry
	}
	return signed
}

func (e *Entry) isPublisher(signer string) bool {
	return identity.Domain(signer) == e.claimed.Publisher()
}

// AuthorizedKeys returns every key that the publisher's DID document lets sign,
// used or not, as the DID, "#" and its thumbprint. It is empty unless that DID
// made a verified signature over the entry or its manifest.
func (e *Entry) AuthorizedKeys() []string {
	for _, s := range append(e.Signatures(), e.Snapshot()) {
		if !s.ok() || s.document == nil || !e.isPublisher(s.Signer) {
			continue
		}
		var names []string
		for _, key := range s.document.Keys() {
			names = append(names, identity.DIDWeb.KeyName(s.Signer, key.Thumbprint))
		}
		return names
	}
	return nil
}

// Signed is the authenticated part of an entry. The zero value covers nothing.
type Signed struct {
	entry  *catalog.Entry
	covers Coverage
	url    bool
}

// Coverage returns how much is covered, or "" if nothing is.
func (s Signed) Coverage() Coverage { return s.covers }

// Covers reports whether the value of a member, or its absence, is signed.
func (s Signed) Covers(member string) bool {
	switch {
	case s.covers == "" || member == "trustManifest" || member == "trustManifests":
		return false
	case s.covers == CoversEntry:
		return true
	}
	switch member {
	case "identifier", "type", "version", "digest":
		return true
	case "url":
		return s.url
	case "data":
		return s.url || s.entry.Data() != ""
	}
	return false
}

// JSON returns the entry with only the members that are covered, or "".
func (s Signed) JSON() string {
	if s.covers == "" {
		return ""
	}
	entry := jsondoc.Of(s.entry)
	return string(entry.Filter(s.Covers))
}
