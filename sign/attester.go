package sign

import (
	"context"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// An attester is one call of [Attest].
type attester struct {
	AttestOptions
	notes
	target      *catalog.Entry
	attestation jsondoc.Value // absent when removing
}

func (a *attester) editEntries(_ context.Context, entries []*catalog.Entry, values []jsondoc.Value) error {
	i := slices.Index(entries, a.target)
	if i < 0 {
		return nil
	}
	entry, err := a.editEntry(values[i])
	if err != nil {
		return fmt.Errorf("%s: %w", a.Entry, err)
	}
	if a.Remove && entry == values[i] {
		return problem.Refused.Errorf("%s: %s has no such attestation of type %s", a.Entry, a.Issuer, a.Type).
			WithHint("check --type and --uri; another party's attestation needs its --did")
	}
	values[i] = entry
	return nil
}

func (a *attester) editShell(s *scope, entries entryList) (jsondoc.Value, error) {
	return dropBrokenSnapshot(s, s.shell, entries, &a.notes), nil
}

func (a *attester) editEntry(entry jsondoc.Value) (_ jsondoc.Value, err error) {
	manifests := claims.Of(entry)
	isIssuers := a.ownership(manifests)
	if !a.Remove && !slices.ContainsFunc(manifests, isIssuers) {
		manifests = append(manifests, claims.Read(catalog.AICatalog, jsondoc.Absent.SetText("contributor", a.Issuer)))
	}
	if len(manifests) > limit.TrustManifests.Max {
		return "", limit.TrustManifests.Exceeded()
	}
	var plural []jsondoc.Value
	for _, t := range manifests {
		v := t.JSON
		if isIssuers(t) {
			if v, err = a.editManifest(t); err != nil {
				return "", err
			}
		}
		if t.Format == catalog.ARD {
			entry = entry.Set("trustManifest", v)
		} else if v == t.JSON || !v.Without(envelope...).IsEmpty() { // AI Catalog forbids one that says nothing
			plural = append(plural, v)
		}
	}
	return putList(entry, "trustManifests", plural), nil
}

// ownership returns the test for the issuer's trust manifests. A publisher's
// include those that signing would adopt and, if it has none under this
// identity, those of its other identities.
func (a *attester) ownership(manifests []claims.TrustManifest) func(claims.TrustManifest) bool {
	domain := identity.Domain(a.Issuer)
	if domain != a.target.Publisher() {
		return func(t claims.TrustManifest) bool { return t.Party == a.Issuer && t.Format == catalog.AICatalog }
	}
	named := slices.ContainsFunc(manifests, func(t claims.TrustManifest) bool { return t.Party == a.Issuer })
	return func(t claims.TrustManifest) bool {
		return t.Party == a.Issuer || isAdoptable(t, domain) || !named && identity.Domain(t.Party) == domain
	}
}

func (a *attester) editManifest(t claims.TrustManifest) (jsondoc.Value, error) {
	if err := checkClaims(a.target, t); err != nil {
		return "", err
	}
	old := slices.Collect(t.Attestations.Elements())
	list := a.editList(old)
	if len(list) > limit.Attestations.Max {
		return "", limit.Attestations.Exceeded()
	}
	if slices.EqualFunc(old, list, jsondoc.Equal) {
		return t.JSON, nil
	}
	return putList(unsigned(t), "attestations", list), nil
}

func (a *attester) editList(old []jsondoc.Value) (list []jsondoc.Value) {
	placed := a.Remove
	for _, v := range old {
		switch {
		case v.Get("type").Text() != a.Type:
			list = append(list, v)
		case !placed && sameAttestation(a.attestation, v):
			for name, member := range a.attestation.Members() {
				v = put(v, name, member)
			}
			list, placed = append(list, v), true
		case a.Replace, a.Remove && (a.URI == "" || a.URI == v.Get("uri").Text()):
		default:
			list = append(list, v)
		}
	}
	if !placed {
		list = append(list, a.attestation)
	}
	return list
}
