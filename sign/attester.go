package sign

import (
	"context"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/internal/tree"
)

// An attester is one call of [Attest].
type attester struct {
	AttestOptions
	notes
	pins        pinner
	targets     map[*catalog.Entry]bool
	attestation jsondoc.Value // absent when removing
	// done counts the entries that have gained the attestation, or lost it.
	done int
}

func (a *attester) editEntries(ctx context.Context, entries []*catalog.Entry, values []jsondoc.Value) error {
	for i, e := range entries {
		if !a.targets[e] {
			continue
		}
		edited, err := a.editEntry(ctx, e, values[i])
		if err != nil {
			return fmt.Errorf("%s: %w", e.Identifier(), err)
		}
		if a.Remove && edited == values[i] {
			if a.All {
				continue
			}
			return fmt.Errorf("%s: %w", e.Identifier(), a.nothingToRemove())
		}
		values[i] = edited
		a.done++
	}
	return nil
}

func (a *attester) nothingToRemove() error {
	return problem.Refused.Errorf("%s has no such attestation of type %s", a.Issuer, a.Type).
		WithHint("check %s and %s; another party's attestation needs its %s",
			option.Type, option.URI, option.Issuer)
}

func (a *attester) editShell(doc *tree.Document, shell jsondoc.Value, entries entryList) (jsondoc.Value, error) {
	if !entries.changed {
		return shell, nil
	}
	return dropSnapshot(doc, shell, &a.notes), nil
}

func (a *attester) editEntry(ctx context.Context, e *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
	manifests := claims.Of(entry)
	isIssuers := a.ownership(e, manifests)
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
			edited, err := a.editManifest(ctx, e, t)
			if err != nil {
				return "", err
			}
			v = edited
		}
		// AI Catalog forbids a trust manifest that claims nothing.
		isEmptied := v != t.JSON && v.Without(envelope...).IsEmpty()
		if t.Format == catalog.ARD {
			entry = entry.Set("trustManifest", v)
		} else if !isEmptied {
			plural = append(plural, v)
		}
	}
	return putList(entry, "trustManifests", plural), nil
}

// ownership returns the test for the issuer's trust manifests. A publisher's
// include those that signing would adopt and, if it has none under this
// identity, those of its other identities.
func (a *attester) ownership(e *catalog.Entry, manifests []claims.TrustManifest) func(claims.TrustManifest) bool {
	domain := identity.Domain(a.Issuer)
	if domain != e.Publisher() {
		return func(t claims.TrustManifest) bool { return t.Party == a.Issuer && t.Format == catalog.AICatalog }
	}
	isNamed := slices.ContainsFunc(manifests, func(t claims.TrustManifest) bool { return t.Party == a.Issuer })
	return func(t claims.TrustManifest) bool {
		return t.Party == a.Issuer || t.IsAdoptable(domain) || (!isNamed && identity.Domain(t.Party) == domain)
	}
}

func (a *attester) editManifest(ctx context.Context, e *catalog.Entry, t claims.TrustManifest) (jsondoc.Value, error) {
	if err := checkClaims(e, t); err != nil {
		return "", err
	}
	old := slices.Collect(t.Attestations.Elements())
	list := a.editList(old)
	if len(list) > limit.Attestations.Max {
		return "", limit.Attestations.Exceeded()
	}
	edited := t.JSON
	if !slices.EqualFunc(old, list, jsondoc.Equal) {
		edited = putList(t.Unsigned(), "attestations", list)
	}
	if !describesArtifact(a.attestation) {
		return edited, nil
	}
	document, artifact := a.attestation.Get("digest").Text(), a.artifactOf(ctx, e)
	if edited == t.JSON && t.AttestedFor(document) == artifact {
		return t.JSON, nil
	}
	return claims.WithAttestedFor(claims.Read(t.Format, edited).Unsigned(), document, artifact), nil
}

func (a *attester) editList(old []jsondoc.Value) []jsondoc.Value {
	var list []jsondoc.Value
	isPlaced := a.Remove
	// Each tool list must approve a tool, so an older one would hide whatever has changed.
	replaces := a.Replace || a.Type == claims.ToolListType && !a.Remove
	for _, v := range old {
		if v.Get("type").Text() != a.Type {
			list = append(list, v)
			continue
		}
		if !isPlaced && sameAttestation(a.attestation, v) {
			list = append(list, a.update(v))
			isPlaced = true
			continue
		}
		isRemoved := a.Remove && (a.URI == "" || a.URI == v.Get("uri").Text())
		isSucceeded := statement.Replaces(a.attestation.Get("uri").Text(), v.Get("uri").Text())
		if !replaces && !isRemoved && !isSucceeded {
			list = append(list, v)
		}
	}
	if !isPlaced {
		list = append(list, a.attestation)
	}
	return list
}

// update writes the attestation over one of the same type and URI, whose other members stay.
func (a *attester) update(old jsondoc.Value) jsondoc.Value {
	// An end date belongs to the document that it was given for.
	isOtherDocument := old.Get("digest") != "" && old.Get("digest").Text() != a.attestation.Get("digest").Text()
	if isOtherDocument {
		old = old.Without("validUntil")
	}
	for name, member := range a.attestation.Members() {
		old = put(old, name, member)
	}
	return old
}
