package verify

import (
	"crypto"
	"sync"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/claims"
)

// A check takes over from [Source.Earlier] only what follows from bytes and keys alone:
// that a JWS matched under a key, and that a subject or a digest matched its entry. Whether
// the key is still its signer's, and whether the signature is current, is always asked anew.

// counterparts returns, for each of some entries, the one of r that has the same
// text and whose signatures were checked, or nil. r may be nil.
func (r *Result) counterparts(entries []*Entry) []*Entry {
	found := make([]*Entry, len(entries))
	if r == nil {
		return found
	}
	byText := sync.OnceValue(r.byText)
	for i, e := range entries {
		if i < len(r.entries) && r.entries[i].claimed.JSON() == e.claimed.JSON() {
			found[i] = r.entries[i]
		} else {
			found[i] = byText()[e.claimed.JSON()]
		}
		if found[i] != nil && found[i].signatures == nil {
			found[i] = nil
		}
	}
	return found
}

func (r *Result) byText() map[string]*Entry {
	entries := make(map[string]*Entry, len(r.entries))
	for _, e := range r.entries {
		entries[e.claimed.JSON()] = e
	}
	return entries
}

// readClaims sets e.claims. Those of earlier, which may be nil, are shared only if
// they lie in the same manifest, since they would keep another's text in memory.
func (e *Entry) readClaims(earlier *Entry) {
	switch {
	case e.claimed.Err() != nil:
	case earlier != nil && earlier.claimed == e.claimed:
		e.claims = earlier.claims
	default:
		e.claims = claims.OfEntry(e.claimed)
	}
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
