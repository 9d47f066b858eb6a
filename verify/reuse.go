package verify

import (
	"crypto"

	"github.com/ardsign/ardsign/catalog"
)

// A check takes over from [Source.Earlier] only what follows from bytes and keys alone:
// that a JWS matched under a key, and that a subject or a digest matched its entry. Whether
// the key is still its signer's, and whether the signature is current, is always asked anew.

// byText returns, by their JSON, the entries of r whose signatures were checked. r may be nil.
func (r *Result) byText() map[string]*Entry {
	if r == nil {
		return nil
	}
	entries := make(map[string]*Entry, len(r.entries))
	for _, e := range r.entries {
		if e.signatures != nil {
			entries[e.claimed.JSON()] = e
		}
	}
	return entries
}

// snapshotOf returns r's verdict on the root signature if r is about the same text as m. r may be nil.
func (r *Result) snapshotOf(m *catalog.Manifest) *Signature {
	if r == nil || r.text != m.JSON() {
		return nil
	}
	return &r.snapshot
}

// signatureAt returns the verdict on one of e's trust manifests. e may be nil.
func (e *Entry) signatureAt(i int) *Signature {
	if e == nil {
		return nil
	}
	return &e.signatures[i]
}

// matchedUnder reports whether s was found to match its bytes under key. s may be nil.
func (s *Signature) matchedUnder(key crypto.PublicKey) bool {
	if s == nil {
		return false
	}
	matched, isComparable := s.matchedKey.(interface{ Equal(crypto.PublicKey) bool })
	return isComparable && matched.Equal(key)
}
