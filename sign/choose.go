package sign

import (
	"maps"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// choose decides which entries the run signs.
func (r *run) choose(top *scope) error {
	var own, others []*catalog.Entry
	for e := range top.all() {
		if e.Publisher() == r.signer.domain {
			own = append(own, e)
		} else {
			others = append(others, e)
		}
	}
	chosen, err := own, error(nil)
	if r.Contributor {
		chosen, err = r.chooseContributions(others)
	} else {
		err = r.checkPublisher(own, others)
	}
	for _, e := range chosen {
		r.chosen[e] = true
	}
	return err
}

func (r *run) checkPublisher(own, others []*catalog.Entry) error {
	if len(own) == 0 && len(others) > 0 && r.signsEntries() {
		return r.noneOwn(others[0])
	}
	for _, id := range r.Unpinned {
		if !slices.ContainsFunc(own, func(e *catalog.Entry) bool { return e.Identifier() == id && e.URL() != "" }) {
			return problem.BadInput.Errorf("%s has no entry %s with a url", r.signer.domain, id).
				WithHint("--unpinned takes the whole identifier of one of your entries")
		}
	}
	skipped := map[string]int{}
	for _, e := range others {
		if _, err := catalog.Publisher(e.Identifier()); err == nil {
			skipped[e.Publisher()]++
		} else if r.signsEntries() {
			r.notes = append(r.notes, Note{Warning: true, Entry: e.Identifier(), Message: "skipped: " + problem.Describe(err)})
		}
	}
	for _, domain := range slices.Sorted(maps.Keys(skipped)) {
		if r.signsEntries() {
			r.notef("skipped %s of another publisher, %s", text.Count(skipped[domain], "entry", "entries"), domain)
		}
	}
	return nil
}

func (r *run) signsEntries() bool { return r.writes(catalog.AICatalog) || r.writes(catalog.ARD) }

// noneOwn explains, by one example, why there is nothing to sign.
func (r *run) noneOwn(e *catalog.Entry) error {
	if _, err := catalog.Publisher(e.Identifier()); err != nil {
		return problem.Refused.Errorf("no entry is published by %s: %s: %w", r.signer.domain, e.Identifier(), err)
	}
	return problem.Refused.Errorf("%s: signer %s cannot speak for %s", e.Identifier(), r.signer.id, e.Publisher()).
		WithHint("sign with a key published by did:web:%s, or name your own domain as in urn:air:%s:NAME; "+
			"an index of others' entries signs with --format snapshot, and an assessor with --contributor", e.Publisher(), r.signer.domain)
}

func noSuchEntry(id string, among []*catalog.Entry) error {
	err := problem.BadInput.Errorf("there is no entry %s that can be added to", id)
	if len(among) == 0 {
		return err
	}
	return err.WithHint("give a whole identifier, such as %s; an entry inside another publisher's pinned manifest cannot be edited", among[0].Identifier())
}
