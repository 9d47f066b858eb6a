package publish

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/sign"
)

// Attest records one of the publisher's attestations in the claims file, or removes
// it. With o.All it also covers the entries that are added later, unless it describes one artifact.
func (p *Project) Attest(ctx context.Context, network Network, o sign.AttestOptions) (sign.Result, error) {
	a := &attester{AttestOptions: o}
	result, err := p.edit(ctx, network, func(w *workspace) error {
		a.workspace = w
		_, m, err := w.current(ctx)
		if err != nil {
			return err
		}
		if err := a.attest(ctx, m); err != nil {
			return err
		}
		if o.Remove && a.done == 0 {
			return problem.Refused.Errorf("%s has no such attestation of type %s", p.DID(), o.Type).
				WithHint("check %s and %s; another party's attestation needs its %s", option.Type, option.URI, option.Issuer)
		}
		return nil
	})
	result.Entries = a.done
	return result, err
}

// An attester is one call of [Project.Attest].
type attester struct {
	*workspace
	sign.AttestOptions
	// done counts the entries that have gained the attestation, or lost it.
	done int
}

func (a *attester) attest(ctx context.Context, m *catalog.Manifest) error {
	listed := a.ownEntries(m)
	for identifier := range listed {
		a.claims.Section(identifier)
	}
	if a.Remove {
		return a.remove(ctx, m)
	}

	isForAll := a.All && a.Version == "" && !claims.DescribesArtifact(a.Type)
	attested, err := a.tryOn(ctx, m, isForAll)
	if err != nil {
		return err
	}
	for _, e := range tree.Inline(attested).AllEntries() {
		manifests := claims.OfEntry(e)
		if len(manifests) == 0 || manifests[0].Party != a.Issuer {
			continue
		}
		if e.Publisher() != a.Domain {
			return problem.BadInput.Errorf("%s is not an entry of %s", e.Identifier(), a.Domain)
		}
		attestation := attestationsIn(manifests[0])[0]
		attestation.For = manifests[0].AttestedFor(attestation.Digest)
		a.Type, a.URI = attestation.Type, attestation.URI // which the options may have left to the document
		if isForAll {
			a.done = len(listed)
			a.addToAll(attestation, listed)
			return nil
		}
		a.done++
		attestation.Only = claimsfile.SelectorOf(e, listed[e.Identifier()])
		i := slices.IndexFunc(listed[e.Identifier()], func(other *catalog.Entry) bool {
			return claims.ReleaseOf(other) == claims.ReleaseOf(e)
		})
		a.addTo(listed[e.Identifier()][i], attestation)
	}
	return nil
}

// tryOn attests a copy of m with no claims and no snapshots, so that signing's own rules pin the
// document and find the entries.
func (a *attester) tryOn(ctx context.Context, m *catalog.Manifest, isForAll bool) (*catalog.Manifest, error) {
	blank, err := a.editEntries(m, func(e *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error) {
		if data := entry.Get("data"); e.IsNested() && data.IsObject() {
			entry = entry.Set("data", data.Without("signature"))
		}
		return entry.Without("trustManifest", "trustManifests"), nil
	})
	if err == nil {
		blank, err = withRoot(blank, jsondoc.Of(blank).Without("signature"))
	}
	if isForAll { // one entry stands for all, of which there may be none yet
		const anyEntry = `{"entries": [{"identifier": "urn:air:%s:any", "type": "text/plain", "data": ""}]}`
		blank, err = catalog.Parse(fmt.Appendf(nil, anyEntry, a.Domain))
	}
	if err != nil {
		return nil, err
	}
	a.Issuer = a.DID()
	result, err := sign.Attest(ctx, blank, a.AttestOptions)
	if err != nil {
		return nil, err
	}
	a.notes = append(a.notes, result.Notes...)
	if err := leak.Check("the attestation", result.Text); err != nil {
		return nil, err
	}
	return catalog.Parse(result.Text)
}

// displaces reports whether the command takes old away, to remove it or to make room for another.
func (a *attester) displaces(old claimsfile.Attestation) bool {
	isEveryOne := a.Replace || a.Type == claims.ToolListType && !a.Remove || a.Remove && a.URI == ""
	return old.Type == a.Type && (isEveryOne || old.URI == a.URI || !a.Remove && statement.Replaces(a.URI, old.URI))
}

// put adds an attestation to a section, in place of those that it displaces there.
func (a *attester) put(
	section *claimsfile.Section, added claimsfile.Attestation, picks func(claimsfile.Selector) bool,
) (changed bool) {
	var list []claimsfile.Attestation
	isPlaced := false
	for _, old := range section.Attestations {
		switch {
		case !picks(old.Only):
			list = append(list, old)
		case old.Name() == added.Name():
			// An end date belongs to the document that it was given for.
			if old.Digest == added.Digest {
				added.ValidUntil = cmp.Or(added.ValidUntil, old.ValidUntil)
			}
			added.MediaType, added.Other = cmp.Or(added.MediaType, old.MediaType), old.Other
			list = append(list, added)
			isPlaced = true
		case old.Type == added.Type && old.For != "" && old.For != added.For: // it describes an earlier artifact
		case !a.displaces(old):
			list = append(list, old)
		}
	}
	if !isPlaced {
		list = append(list, added)
	}
	return a.setAttestations(section, list)
}

func (a *attester) setAttestations(section *claimsfile.Section, list []claimsfile.Attestation) (changed bool) {
	if len(list)+len(section.Attestations) == 0 || reflect.DeepEqual(section.Attestations, list) {
		return false
	}
	section.Attestations = list
	section.Touch(a.Type)
	return true
}

func (a *attester) addToAll(added claimsfile.Attestation, listed map[string][]*catalog.Entry) {
	a.put(&a.claims.All, added, func(claimsfile.Selector) bool { return true })
	for _, identifier := range a.claims.Identifiers() {
		section := a.claims.Section(identifier)
		a.drop(section)
		a.except(identifier, a.statedOf(listed[identifier]...), added.Name())
		if i := slices.Index(section.Except, added.Name()); i >= 0 {
			section.Except = slices.Delete(section.Except, i, i+1)
			section.Touch(a.Type)
		}
	}
}

func (a *attester) addTo(e *catalog.Entry, added claimsfile.Attestation) (changed bool) {
	a.except(e.Identifier(), slices.Concat(a.claims.Inherited(e.Identifier()), a.statedOf(e)), added.Name())
	return a.put(a.claims.Section(e.Identifier()), added, func(only claimsfile.Selector) bool { return only.Picks(e) })
}

// drop removes from a section what the command displaces.
func (a *attester) drop(section *claimsfile.Section) (changed bool) {
	kept := slices.DeleteFunc(slices.Clone(section.Attestations), func(old claimsfile.Attestation) bool {
		isPicked := a.Version == "" || old.Only.Version == "" || old.Only.Version == a.Version
		return isPicked && a.displaces(old)
	})
	return a.setAttestations(section, kept)
}

// except keeps from one identifier those attestations that the command displaces, but for
// the one with the name kept. They are for all, or the manifest states them.
func (a *attester) except(identifier string, attestations []claimsfile.Attestation, kept string) (changed bool) {
	section := a.claims.Section(identifier)
	for _, old := range attestations {
		if a.displaces(old) && old.Name() != kept && !slices.Contains(section.Except, old.Name()) {
			section.Except = append(section.Except, old.Name())
			section.Touch(a.Type)
			changed = true
		}
	}
	return changed
}

// statedOf returns the attestations that the manifest itself states of entries.
func (a *attester) statedOf(entries ...*catalog.Entry) (stated []claimsfile.Attestation) {
	signers := a.signersOf(a.history.last)
	for _, e := range entries {
		for _, t := range a.ownOf(e, signers) {
			stated = append(stated, statedIn(t)...)
		}
	}
	return stated
}

func (a *attester) remove(ctx context.Context, m *catalog.Manifest) error {
	if a.Content != nil || a.Inline || a.Replace || !a.ValidUntil.IsZero() {
		_, err := sign.Attest(ctx, m, a.AttestOptions) // which refuses, and says why
		return err
	}
	listed := a.ownEntries(m)
	identifiers, isGoneFromAll := a.Entries, false
	if a.All {
		identifiers, isGoneFromAll = a.claims.Identifiers(), a.drop(&a.claims.All)
	}
	for _, identifier := range identifiers {
		if !a.claims.Knows(identifier) {
			return problem.BadInput.Errorf("there is no entry %s", identifier)
		}
		others := slices.Concat(a.claims.Inherited(identifier), a.statedOf(listed[identifier]...))
		isExcepted := a.except(identifier, others, "")
		if a.drop(a.claims.Section(identifier)) || isExcepted || isGoneFromAll {
			a.done++
		}
	}
	if isGoneFromAll {
		a.done = max(a.done, 1)
	}
	return nil
}

// CheckAttestation refuses a file that must not be attested as the given type:
// a private key, or a tool list for which every consumer would refuse the entry.
func CheckAttestation(path, attestationType string, data []byte) error {
	if err := leak.Check(path, data); err != nil || attestationType != toollist.AttestationType {
		return err
	}
	if _, err := toollist.Parse(data); err != nil {
		return problem.BadInput.Errorf("%s is not a tool list: %w", path, err)
	}
	return nil
}
