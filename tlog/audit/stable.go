package audit

import (
	"fmt"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
)

// The stable form of a value lacks what signing it again would change: the JWS,
// its times, and what a trust manifest repeats of its entry.

// stableManifest also lacks the digest of each manifest nested in m.
func stableManifest(m *tree.Document) jsondoc.Value {
	entries := make([]jsondoc.Value, len(m.Listed))
	for i, e := range m.Listed {
		v := jsondoc.Of(e)
		if e.Nested != nil && e.Nested.IsInline() {
			v = v.Without("digest").Set("data", stableManifest(e.Nested))
		} else if e.IsNested() && e.URL() != "" && e.Digest() != "" {
			v = v.SetText("digest", "…")
		}
		entries[i] = stableEntry(v)
	}
	return stableSigned(jsondoc.Of(m)).Set("entries", jsondoc.Array(entries...))
}

// stableRoot is the stable form of all but a manifest's entries.
func stableRoot(m jsondoc.Value) jsondoc.Value { return stableSigned(m.Without("entries")) }

// stableEntry also turns trustManifests into an object keyed by contributor, so
// that a change says whose it is and their order does not matter.
func stableEntry(e jsondoc.Value) jsondoc.Value {
	if t := e.Get("trustManifest"); t.IsObject() {
		e = e.Set("trustManifest", stableTrust(t))
	}
	list := e.Get("trustManifests")
	if !list.IsArray() || list.Len() > limit.TrustManifests.Max {
		return e
	}
	keyed := jsondoc.Value("{}")
	for t := range list.Elements() {
		party := t.Get("contributor").Text()
		name := party
		for i := 2; keyed.Get(name) != ""; i++ {
			name = fmt.Sprintf("%s (%d)", party, i)
		}
		keyed = keyed.Set(name, stableTrust(t).Without("contributor"))
	}
	return e.Set("trustManifests", keyed)
}

func stableTrust(t jsondoc.Value) jsondoc.Value {
	if extensions := t.Get("extensions"); extensions.IsObject() {
		t = t.Set("extensions", extensions.Without(claims.EntryExtension).OrAbsent())
	}
	return stableSigned(t.Without("subject", "issuedAt", "expiresAt"))
}

func stableSigned(v jsondoc.Value) jsondoc.Value {
	switch signature := v.Get("signature"); {
	case signature.IsString():
		v = v.SetText("signature", "…")
	case signature.IsObject():
		v = v.Set("signature", signature.Without("jws", "issuedAt", "expiresAt"))
	}
	return v.Without("additionalSignatures")
}

// stable leaves the entries of an inline manifest to be compared by themselves.
func (e *entry) stable() jsondoc.Value {
	v := jsondoc.Of(e)
	if e.Nested != nil && e.Nested.IsInline() {
		v = v.Without("digest").Set("data", stableRoot(jsondoc.Of(e.Nested)))
	}
	return stableEntry(v)
}
