package sign

import (
	"maps"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/tree"
)

// choose decides which entries the run signs.
func (r *run) choose(top *tree.Document) error {
	var own, others []*catalog.Entry
	for _, e := range top.AllEntries() {
		if e.Publisher() == r.signer.domain {
			own = append(own, e)
		} else {
			others = append(others, e)
		}
	}

	var chosen []*catalog.Entry
	var err error
	if r.Contributor {
		chosen, err = r.chooseContributions(others)
	} else {
		withdrawals := claims.Withdrawals(top.Manifest)
		err = r.checkPublisher(own, others, withdrawals)
		chosen = r.withoutWithdrawn(own, withdrawals)
	}
	for _, e := range chosen {
		r.chosen[e] = true
	}
	return err
}

func (r *run) checkPublisher(own, others []*catalog.Entry, withdrawals []claims.Withdrawal) error {
	// A withdrawal must not stop the signing that makes it count.
	var withdrawn []string
	for _, w := range withdrawals {
		if publisher, _ := catalog.Publisher(w.Identifier); publisher == r.signer.domain {
			withdrawn = append(withdrawn, w.Identifier)
		}
	}
	if len(own) == 0 && len(withdrawn) == 0 && len(others) > 0 && r.signsEntries() {
		return r.noneOwn(others[0])
	}
	for _, id := range r.Unpinned {
		isListed := slices.ContainsFunc(own, func(e *catalog.Entry) bool { return e.Identifier() == id && e.URL() != "" })
		if !isListed && !slices.Contains(withdrawn, id) {
			return problem.BadInput.Errorf("%s has no entry %s with a url", r.signer.domain, id).
				WithHint("%s takes the whole identifier of one of your entries", option.Unpinned)
		}
	}
	if !r.signsEntries() {
		return nil
	}

	skipped := map[string]int{}
	for _, e := range others {
		if _, err := catalog.Publisher(e.Identifier()); err != nil {
			r.warnAbout(e, "skipped: %s", problem.Describe(err))
		} else {
			skipped[e.Publisher()]++
		}
	}
	for _, domain := range slices.Sorted(maps.Keys(skipped)) {
		r.notef("skipped %s of another publisher, %s", text.Count(skipped[domain], "entry", "entries"), domain)
	}
	return nil
}

// withoutWithdrawn leaves out the entries that the manifest both lists and
// withdraws. A new signature would give a copy of one a longer life.
func (r *run) withoutWithdrawn(own []*catalog.Entry, withdrawals []claims.Withdrawal) []*catalog.Entry {
	return slices.DeleteFunc(own, func(e *catalog.Entry) bool {
		if !claims.IsWithdrawn(e, withdrawals) {
			return false
		}
		r.warnAbout(e, "not signed, since this manifest lists it as withdrawn and consumers will refuse it; "+
			"remove the entry, or undo the withdrawal with ardsign withdraw")
		return true
	})
}

// noneOwn explains, by one example, why there is nothing to sign.
func (r *run) noneOwn(e *catalog.Entry) error {
	if _, err := catalog.Publisher(e.Identifier()); err != nil {
		return problem.Refused.Errorf("no entry is published by %s: %s: %w", r.signer.domain, e.Identifier(), err)
	}
	return problem.Refused.Errorf("%s: signer %s cannot speak for %s", e.Identifier(), r.signer.id, e.Publisher()).
		WithHint("sign with a key published by did:web:%s, or name your own domain as in urn:air:%s:NAME; "+
			"an index of others' entries signs with %s snapshot, and an assessor with %s",
			e.Publisher(), r.signer.domain, option.Formats, option.Contributor)
}

func noSuchEntry(id string, among []*catalog.Entry) error {
	err := problem.BadInput.Errorf("there is no entry %s that can be added to", id)
	if len(among) == 0 {
		return err
	}
	return err.WithHint("give a whole identifier, such as %s; "+
		"an entry inside another publisher's pinned manifest cannot be edited", among[0].Identifier())
}
