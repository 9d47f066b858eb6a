package audit

import "slices"

// A succession is one earlier release of an entry, and the entries of a record that follow it.
type succession struct {
	// old holds the listings of that release. They need not be signed alike.
	old     []*entryFacts
	entries []*entry
	now     []*entryFacts
}

func (s *succession) add(e *entry, now *entryFacts) {
	s.entries = append(s.entries, e)
	s.now = append(s.now, now)
}

// lost returns what every old listing had and some new one lacks, and what any
// had and all lack. Listings that merely differ, as they did before, lose nothing.
// of must return no value twice.
func lost[T comparable](s *succession, of func(*entryFacts) []T) []T {
	had := map[T]int{}
	var values []T
	for _, old := range s.old {
		for _, v := range of(old) {
			if had[v] == 0 {
				values = append(values, v)
			}
			had[v]++
		}
	}
	has := map[T]int{}
	for _, now := range s.now {
		for _, v := range of(now) {
			has[v]++
		}
	}
	return slices.DeleteFunc(values, func(v T) bool {
		if had[v] == len(s.old) {
			return has[v] == len(s.now)
		}
		return has[v] > 0
	})
}

func (c *comparison) compareSignatures(s *succession) {
	identifier := name(s.entries[0].Entry)
	wasSigned := slices.Contains(lost(s, func(f *entryFacts) []bool { return []bool{f.Signed} }), true)
	for i, e := range s.entries {
		if wasSigned && !s.now[i].Signed {
			c.raise(SignatureRemoved, "%s: no longer verifies: %s", identifier, e.judged.Verdict().Message)
		}
	}
	for _, contributor := range lost(s, func(f *entryFacts) []string { return f.Contributors }) {
		c.raise(SignatureRemoved, "%s: the signature of %s is gone", identifier, contributor)
	}
	for _, a := range lost(s, func(f *entryFacts) []attestation { return f.Attestations }) {
		// An assessor's statement takes the place of the publisher's own word.
		lacksStatement := func(e *entry) bool { return !e.statedTypes[a.Type] }
		if a.Issuer == shorten(s.entries[0].Publisher()) && !slices.ContainsFunc(s.entries, lacksStatement) {
			continue
		}
		c.raise(AttestationRemoved, "%s: the %s attestation of %s is gone, or its signature is invalid",
			identifier, a.Type, a.Issuer)
	}
}
