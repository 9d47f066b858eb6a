package audit

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// compareEntries holds an entry that was added beside others of its identifier
// against the last of those: a reader may well take it for their successor.
func (l *alertList) compareEntries(before *view, pairs []pair) {
	siblings, places := map[entryKey]*entry{}, map[place]bool{}
	for _, e := range before.entries {
		places[e.place()] = true
		siblings[entryKey{identifier: e.Identifier()}] = e
		siblings[entryKey{identifier: e.Identifier(), typ: e.Type()}] = e
	}
	for _, p := range pairs {
		if p.now == nil {
			continue
		}
		id := p.now.Identifier()
		old := cmp.Or(p.old, siblings[entryKey{identifier: id, typ: p.now.Type()}], siblings[entryKey{identifier: id}])
		switch {
		case old == nil:
			continue
		case p.old != nil && old.URL() != p.now.URL():
			l.raise(URLChanged, "%s: moved from %s to %s", p.now.name(), cmp.Or(old.URL(), "inline data"), cmp.Or(p.now.URL(), "inline data"))
		case p.now.URL() != "" && !places[p.now.place()]:
			l.raise(URLChanged, "%s: added at %s, on an origin that it did not use before", p.now.name(), p.now.URL())
		}
		l.compareSignatures(old, p.now)
	}
}

// A place is an origin that an identifier is served from.
type place struct{ identifier, origin string }

func (e *entry) place() place {
	if u, err := url.Parse(e.URL()); err == nil && u.Host != "" {
		return place{e.Identifier(), fetch.Origin(u)}
	}
	return place{e.Identifier(), e.URL()}
}

func (l *alertList) compareSignatures(old, now *entry) {
	if old.mayHold() && !now.mayHold() {
		l.raise(SignatureRemoved, "%s: no longer verifies: %s", now.name(), now.judged.Verdict().Message)
	}
	oldContributors, oldAttestations := old.signedClaims()
	contributors, attestations := now.signedClaims()
	for _, c := range oldContributors {
		if !slices.Contains(contributors, c) {
			l.raise(SignatureRemoved, "%s: the signature of %s is gone", now.name(), c)
		}
	}
	for _, a := range oldAttestations {
		if _, kept := slices.BinarySearchFunc(attestations, a, attestation.compare); !kept {
			l.raise(AttestationRemoved, "%s: the %s attestation of %s is gone, or its signature is invalid", now.name(), a.typ, a.issuer)
		}
	}
}

// signedClaims returns who, beside the publisher, has signed a trust manifest
// of e, and the attestations in all that are signed, but for those of a
// contributor whose signature is invalid. Both are sorted.
func (e *entry) signedClaims() (contributors []string, attestations []attestation) {
	verdicts := e.judged.Signatures() // in the same order, or none
	for i, t := range claims.OfEntry(e.Entry) {
		if t.Signature == nil || t.Signature.JWS == "" {
			continue
		}
		// A publisher that moves to another of its identities keeps its claims.
		issuer := t.Signature.Signer
		if identity.Aligned(issuer, e.Publisher()) {
			issuer = e.Publisher()
		} else if contributors = append(contributors, issuer); i < len(verdicts) && verdicts[i].Status == verify.Invalid {
			continue
		}
		for a := range t.Attestations.Elements() {
			attestations = append(attestations, attestation{issuer, a.Get("type").Text()})
		}
	}
	slices.Sort(contributors)
	slices.SortFunc(attestations, attestation.compare)
	return slices.Compact(contributors), slices.Compact(attestations)
}

type attestation struct{ issuer, typ string }

func (a attestation) compare(b attestation) int {
	return cmp.Or(cmp.Compare(a.issuer, b.issuer), cmp.Compare(a.typ, b.typ))
}
