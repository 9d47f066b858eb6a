package policy

import (
	"cmp"
	"slices"
	"strings"
)

// labelKey is the key of a match that tests our own labels. It never reads the entry's member of that name.
const labelKey = "label"

// A labelling is one item of `labels`: our word about the entries that it matches.
type labelling struct {
	match  []condition
	labels []string
}

func (p *parser) readLabelling(n node) error {
	var l labelling
	err := readFields(n, "an item of labels",
		p.matchField(&l.match),
		textsField("labels", &l.labels, func(string) error { return nil }),
	)
	switch {
	case err != nil:
		return err
	case len(l.match) == 0 || len(l.labels) == 0:
		return n.Errorf("an item of labels needs match and labels").
			WithHint("write - {match: {publisher: [clinic.example]}, labels: [phi]}")
	case slices.ContainsFunc(l.match, func(c condition) bool { return c.path == labelKey }):
		return n.Errorf("a label cannot be given by another label").WithHint("list both labels in one item")
	}
	p.labellings = append(p.labellings, l)
	return nil
}

// readLabelCondition reads `label` in a match. The file's labels have been read by then.
func (p *parser) readLabelCondition(value node) (condition, error) {
	c := condition{path: labelKey, isDead: true}
	err := eachText(value, labelKey, func(item node) error {
		isGiven := false
		for _, l := range p.labellings {
			if !slices.Contains(l.labels, item.Value) {
				continue
			}
			isGiven = true
			c.labelled = append(c.labelled, l.match)
			// A slip in the label's match is one in each match that tests the label.
			c.doubt = cmp.Or(c.doubt, firstDoubt(l.match))
			c.isDead = c.isDead && slices.ContainsFunc(l.match, func(c condition) bool { return c.isDead })
		}
		if !isGiven {
			c.doubt = cmp.Or(c.doubt, p.doubt(item, labelKey, p.labelHint()))
		}
		return nil
	})
	return c, err
}

func (p *parser) labelHint() string {
	var given []string
	for _, l := range p.labellings {
		given = append(given, l.labels...)
	}
	if len(given) == 0 {
		return "give it under labels; for an entry's own member of that name, use cel under require"
	}
	slices.Sort(given)
	return "the file gives only " + strings.Join(slices.Compact(given), ", ")
}

// matchLabel is [view.match] for the best of the items that give one of a condition's labels.
func (v *view) matchLabel(c *condition) (best fit, uncovered string) {
	for _, match := range c.labelled {
		fit, path := v.match(match)
		if path == "" {
			best = max(best, fit)
		} else {
			uncovered = path
		}
	}
	if uncovered == "" || best == fitsAsWritten {
		return best, ""
	}
	return fitsAsWritten, uncovered // whoever serves the manifest could decide whether it has the label
}
