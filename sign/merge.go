package sign

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// formerIdentity is the extension that keeps the identity of an adopted trust manifest.
const formerIdentity = "io.github.ardsign.formerIdentity"

// envelope lists the members of a trust manifest that are not claims.
var envelope = []string{
	"identity", "identityType", "contributor", "subject", "issuedAt", "expiresAt", "signature", "additionalSignatures",
}

// A source is one of the signer's trust manifests, with what it says.
type source struct {
	claims.TrustManifest
	stated    jsondoc.Value
	condition condition
}

// gather returns the claims in the signer's trust manifests, as one object.
func (d *draft) gather() (jsondoc.Value, error) {
	if len(d.own) == 0 {
		return "", nil
	}
	sources := make([]source, len(d.own))
	for i, t := range d.own {
		if err := checkClaims(d.entry, t); err != nil {
			return "", err
		}
		sources[i] = source{TrustManifest: t, stated: d.adopt(t)}
		if err := checkSize(sources[i].stated); err != nil {
			return "", err
		}
	}
	differs := func(s source) bool { return !jsondoc.Equal(s.stated, sources[0].stated) }
	if !slices.ContainsFunc(sources[1:], differs) {
		return sources[0].stated, nil
	}
	return d.merge(d.preferEdits(sources))
}

// preferEdits leaves out each intact copy whose twin was edited after signing,
// so that what the edit deleted stays deleted.
func (d *draft) preferEdits(sources []source) []source {
	edits := map[string]source{}
	for i, s := range sources {
		sources[i].condition = d.signer.conditionOf(s.TrustManifest)
		if sources[i].condition == edited {
			edits[s.Party] = s
		}
	}
	return slices.DeleteFunc(sources, func(s source) bool {
		edit, ok := edits[s.Party]
		if !ok || s.condition != intact {
			return false
		}
		d.notef("its %s trust manifest was edited after signing, so its claims replace those of the %s one",
			edit.Format, s.Format)
		return true
	})
}

// merge unites claims. Where they disagree, an intact copy yields, and else the earlier one.
func (d *draft) merge(sources []source) (jsondoc.Value, error) {
	stated := sources[0].stated
	for _, s := range sources[1:] {
		if s.condition == intact {
			stated = union(stated, s.stated)
		} else {
			stated = union(s.stated, stated)
		}
		if err := checkSize(stated); err != nil {
			return "", err
		}
	}
	if len(sources) > 1 {
		d.notef("merged the claims of its %d trust manifests, which differ; to delete a claim, delete it from each",
			len(sources))
	}
	return stated, nil
}

// checkSize bounds all that is merged or written member by member.
func checkSize(stated jsondoc.Value) error {
	attestations, provenance := stated.Get("attestations"), stated.Get("provenance")
	if attestations.Len() > limit.Attestations.Max {
		return limit.Attestations.Exceeded()
	}
	if provenance.Len() > limit.Members.Max {
		return fmt.Errorf("its provenance is %w", limit.Members.Exceeded())
	}
	objects := slices.AppendSeq([]jsondoc.Value{stated, stated.Get("extensions")}, attestations.Elements())
	for _, object := range slices.AppendSeq(objects, provenance.Elements()) {
		n := 0
		for range object.Members() {
			n++
			if n > limit.Members.Max {
				return limit.Members.Exceeded()
			}
		}
	}
	return nil
}

func checkClaims(e *catalog.Entry, t claims.TrustManifest) error {
	pointer := e.Pointer() + "/trustManifest"
	if t.Format == catalog.AICatalog {
		pointer += "s/…"
	}
	return cmp.Or(
		wantArray(pointer+"/attestations", t.Attestations),
		wantArray(pointer+"/provenance", t.JSON.Get("provenance")),
		wantObject(pointer+"/extensions", t.Extensions),
		wantObject(pointer+"/subject", t.Subject),
	)
}

// claimsOf returns what t says, less what signing adds.
func claimsOf(t claims.TrustManifest) jsondoc.Value {
	stated := t.JSON.Without(envelope...)
	if stated.Get("trustSchema", "identifier").Text() == schemaName {
		stated = stated.Without("trustSchema")
	}
	return stated.Set("extensions", t.Extensions.Without(claims.EntryExtension).OrAbsent())
}

// adopt is [claimsOf], with a record of the identity that signing will replace.
func (d *draft) adopt(t claims.TrustManifest) jsondoc.Value {
	stated, was := claimsOf(t), t.JSON.Get("identity")
	if t.Format != catalog.ARD || was == "" || t.Party == d.signer.id || isSigned(t) || !d.writes(catalog.ARD) {
		return stated
	}
	d.notef("its trustManifest named %s, and is now signed as %s", was.Compact(), d.signer.id)
	former := jsondoc.Absent.Set("identity", was).Set("identityType", t.JSON.Get("identityType"))
	return stated.Set("extensions", stated.Get("extensions").Set(formerIdentity, former))
}

// union merges two sets of claims. Where they disagree, a wins.
func union(a, b jsondoc.Value) jsondoc.Value {
	for name, theirs := range b.Members() {
		ours := a.Get(name)
		switch {
		case ours == "":
			a = a.Set(name, theirs)
		case name == "attestations":
			a = a.Set(name, unionList(ours, theirs, sameAttestation))
		case name == "provenance":
			a = a.Set(name, unionList(ours, theirs, sameLink))
		case name == "extensions":
			a = a.Set(name, fill(ours, theirs))
		}
	}
	return a
}

func unionList(a, b jsondoc.Value, same func(a, b jsondoc.Value) bool) jsondoc.Value {
	list := slices.Collect(a.Elements())
	for theirs := range b.Elements() {
		i := slices.IndexFunc(list, func(ours jsondoc.Value) bool { return same(ours, theirs) })
		if i >= 0 {
			list[i] = fill(list[i], theirs)
		} else {
			list = append(list, theirs)
		}
	}
	return jsondoc.Array(list...)
}

// fill gives the object a the members that only b has.
func fill(a, b jsondoc.Value) jsondoc.Value {
	for name, v := range b.Members() {
		if a.Get(name) == "" {
			a = a.Set(name, v)
		}
	}
	return a
}

func sameAttestation(a, b jsondoc.Value) bool { return sameBy(a, b, "type", "uri") }
func sameLink(a, b jsondoc.Value) bool        { return sameBy(a, b, "relation", "sourceId") }

// sameBy compares two objects by a kind and a name, or whole if they have no name.
func sameBy(a, b jsondoc.Value, kind, name string) bool {
	if a.Get(name) == "" {
		return jsondoc.Equal(a, b)
	}
	return jsondoc.Equal(a.Get(name), b.Get(name)) && jsondoc.Equal(a.Get(kind), b.Get(kind))
}
