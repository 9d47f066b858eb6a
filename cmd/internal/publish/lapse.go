package publish

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/statement"
)

// warnOfLapses names each attestation that has ended or is about to, once for all the entries that have it.
func (r *releaser) warnOfLapses(m *catalog.Manifest) {
	now := r.Sign.Now()
	warnings := map[string]bool{}
	for _, namesakes := range r.ownEntries(m) {
		for _, e := range namesakes {
			for name, end := range lapsesIn(e, now.Add(lapse.Notice)) {
				verb := " lapses at "
				if !now.Before(end) {
					verb = " lapsed at "
				}
				warnings[name+verb+text.Time(end)] = true
			}
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(warnings)) {
		r.warnf("%s; attach a current one with ardsign attest, or remove it", warning)
	}
}

// lapsesIn returns when each party's word of each type ends for e, if none of its attestations outlasts the horizon.
func lapsesIn(e *catalog.Entry, horizon time.Time) map[string]time.Time {
	ends := map[string]time.Time{}
	for _, t := range claims.OfEntry(e) {
		for _, a := range attestationsIn(t) {
			issuer, end := issuerAndEnd(a, horizon.Add(time.Second))
			name := "attestation " + a.Type + " by " + cmp.Or(issuer, t.Party)
			if end.After(ends[name]) {
				ends[name] = end
			}
		}
	}
	maps.DeleteFunc(ends, func(_ string, end time.Time) bool { return end.After(horizon) })
	return ends
}

// issuerAndEnd returns the assessor whose statement a is, or "", and when a ends. That is never if it does not say.
func issuerAndEnd(a claimsfile.Attestation, never time.Time) (issuer string, end time.Time) {
	end, err := claims.ParseTime(a.ValidUntil)
	if err != nil {
		end = never
	}
	s := statement.Attached(a.URI)
	if s == nil {
		return "", end
	}
	if s.ValidUntil.Before(end) {
		end = s.ValidUntil
	}
	return s.Issuer, end
}
