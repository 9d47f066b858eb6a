package audit

import (
	"fmt"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The quiet form of a value lacks what signing it again would change: the JWS,
// its times, and what a trust manifest repeats of its entry.

// quietManifest also lacks the digest of each manifest nested in m.
func quietManifest(m *catalog.Manifest, depth int) jsondoc.Value {
	entries := make([]jsondoc.Value, len(m.Entries()))
	for i, e := range m.Entries() {
		v := jsondoc.Of(e)
		if inner := inline(e, depth); inner != nil {
			v = v.Without("digest").Set("data", quietManifest(inner, depth+1))
		} else if e.IsNested() && e.URL() != "" && e.Digest() != "" {
			v = v.SetText("digest", "…")
		}
		entries[i] = quietEntry(v)
	}
	return quietSigned(jsondoc.Of(m)).Set("entries", jsondoc.Array(entries...))
}

// quietRoot is the quiet form of all but a manifest's entries.
func quietRoot(m jsondoc.Value) jsondoc.Value { return quietSigned(m.Without("entries")) }

// quietEntry also turns trustManifests into an object keyed by contributor, so
// that a change says whose it is and their order does not matter.
func quietEntry(e jsondoc.Value) jsondoc.Value {
	if t := e.Get("trustManifest"); t.IsObject() {
		e = e.Set("trustManifest", quietTrust(t))
	}
	list := e.Get("trustManifests")
	if !list.IsArray() {
		return e
	}
	keyed, n := jsondoc.Value("{}"), 0
	for t := range list.Elements() {
		if n++; n > limit.TrustManifests.Max {
			return e
		}
		party := t.Get("contributor").Text()
		name := party
		for i := 2; keyed.Get(name) != ""; i++ {
			name = fmt.Sprintf("%s (%d)", party, i)
		}
		keyed = keyed.Set(name, quietTrust(t).Without("contributor"))
	}
	return e.Set("trustManifests", keyed)
}

func quietTrust(t jsondoc.Value) jsondoc.Value {
	if extensions := t.Get("extensions"); extensions.IsObject() {
		t = t.Set("extensions", extensions.Without(claims.EntryExtension).OrAbsent())
	}
	return quietSigned(t.Without("subject", "issuedAt", "expiresAt"))
}

func quietSigned(v jsondoc.Value) jsondoc.Value {
	switch signature := v.Get("signature"); {
	case signature.IsString():
		v = v.SetText("signature", "…")
	case signature.IsObject():
		v = v.Set("signature", signature.Without("jws", "issuedAt", "expiresAt"))
	}
	return v.Without("additionalSignatures")
}

// quiet leaves the entries of an inline manifest to be compared by themselves.
func (e *entry) quiet() jsondoc.Value {
	v := jsondoc.Of(e)
	if e.child != "" && !e.stored() {
		v = v.Without("digest").Set("data", quietRoot(e.child))
	}
	return quietEntry(v)
}
