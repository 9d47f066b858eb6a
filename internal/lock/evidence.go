package lock

import (
	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/payload"
	"github.com/ardsign/ardsign/verify"
)

// Evidence is what is known of one entry. Each field is that of policy.Input.
type Evidence struct {
	Entry         *verify.Entry
	Enclosing     verify.Signature
	Successors    []string
	Artifact      *Artifact
	AllowUnpinned bool
	Bare          *bare.Server
	// Log is the key of the publisher's own log, if its snapshot names one. Only [Propose] reads it.
	Log string
	// Vars holds the user's values for the variables of the entry's card.
	Vars map[string]string
}

// An Artifact is what was read of an entry's artifact. Each field is that of policy.Artifact.
type Artifact struct {
	Digest   catalog.Digest
	Err      error
	Content  []byte
	TooLarge bool
}

// signatures returns the entry's own signatures, and the snapshots that cover it.
func (ev Evidence) signatures() []verify.Signature {
	return append(ev.Entry.Signatures(), ev.Entry.Snapshot(), ev.Enclosing)
}

// signingKeys returns the keys of the publisher's site that vouch for any part of the entry.
func (ev Evidence) signingKeys() []string {
	var keys []string
	for _, s := range ev.signatures() {
		// Anyone can add itself as a contributor, so that must not break a pin.
		if s.Status != verify.Verified || s.Role == verify.Contributor {
			continue
		}
		if origin.SameSite(identity.Domain(s.Signer), ev.Entry.Claimed().Publisher()) {
			keys = append(keys, KeyOf(s))
		}
	}
	return union(keys)
}

// KeyOf names the key that made a signature: a DID with "#" and the key's thumbprint, or a SPIFFE ID.
func KeyOf(s verify.Signature) string {
	return identity.ProfileOf(s.Signer).KeyName(s.Signer, s.Key)
}

// withoutTrust returns the members of an entry that an approval holds.
func withoutTrust(e *catalog.Entry) jsondoc.Value {
	return payload.WithoutTrust(jsondoc.Of(e))
}

// hasContent reports whether all the bytes of the artifact are at hand. a may be nil.
func (a *Artifact) hasContent() bool { return a != nil && a.Digest.Matches(a.Content) }

// reviewCopy returns the artifact in canonical form, if it is JSON that is small enough to review. a may be nil.
func (a *Artifact) reviewCopy() jsondoc.Value {
	if a == nil || int64(len(a.Content)) > limit.LockCopy.Max || !a.hasContent() {
		return jsondoc.Absent
	}
	doc, err := jsondoc.Parse(a.Content)
	if err != nil {
		return jsondoc.Absent
	}
	canonical, err := doc.Root.Canonical()
	if err != nil {
		return jsondoc.Absent
	}
	return jsondoc.Value(canonical)
}
