package index

import (
	"cmp"
	"iter"
	"slices"

	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Filter passes an entry that meets all its constraints.
type Filter []Constraint

// A Constraint is met by an entry with a value at Path that Accepts.
type Constraint struct {
	Path    Path
	Accepts func(value string) bool
}

// OneOf returns the constraint that the value at path is one of values.
func OneOf(path Path, values []string) Constraint {
	normalize := func(value string) string { return value }
	switch path {
	case Path{iri: typeIRI}:
		normalize = func(value string) string { return string(mediatype.Parse(value)) }
	case Path{iri: publisherIRI}:
		normalize = origin.Host
	}
	wanted := map[string]bool{}
	for _, value := range values {
		wanted[normalize(value)] = true
	}
	return Constraint{path, func(value string) bool { return wanted[value] || wanted[normalize(value)] }}
}

// Matches reports whether e passes f.
func (f Filter) Matches(e *Entry) bool {
	for _, c := range f {
		if !c.metBy(e) {
			return false
		}
	}
	return true
}

func (c Constraint) metBy(e *Entry) bool {
	for value := range e.Values(c.Path) {
		if c.Accepts(value) {
			return true
		}
	}
	return false
}

// Values yields the strings at a path, and numbers and booleans as JSON writes
// them. An array, at any step, stands for each of its elements.
func (e *Entry) Values(path Path) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, m := range e.members {
			if m.iri != path.iri {
				continue
			}
			for leaf := range m.value.Leaves(path.below) {
				value := string(leaf)
				if leaf.IsString() {
					value = leaf.Text()
				}
				if leaf != "null" && !yield(value) {
					return
				}
			}
		}
	}
}

// A Bucket is a value, and the number of entries that have it.
type Bucket struct {
	Value string `json:"value"`
	Count int    `json:"count"`
}

// A Facet is the commonest values at a path.
type Facet struct {
	Buckets []Bucket `json:"buckets"`
	// OtherCount is the number of entries in the buckets that the limit cut off.
	OtherCount int `json:"otherCount"`
}

// Count returns up to most buckets for path, of at least minCount entries each.
func Count(entries []*Entry, path Path, most, minCount int) Facet {
	counts := map[string]int{}
	// An entry counts once in a bucket, however often it has the value.
	lastEntry := map[string]*Entry{}
	for _, e := range entries {
		for value := range e.Values(path) {
			if lastEntry[value] != e {
				lastEntry[value] = e
				counts[value]++
			}
		}
	}

	var buckets []Bucket
	for value, count := range counts {
		if count >= minCount {
			buckets = append(buckets, Bucket{value, count})
		}
	}
	slices.SortFunc(buckets, func(a, b Bucket) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Value, b.Value))
	})
	if len(buckets) <= most {
		return Facet{Buckets: buckets}
	}

	var cutOff []string
	for _, bucket := range buckets[most:] {
		cutOff = append(cutOff, bucket.Value)
	}
	facet := Facet{Buckets: buckets[:most]}
	others := OneOf(path, cutOff)
	for _, e := range entries {
		if others.metBy(e) {
			facet.OtherCount++
		}
	}
	return facet
}
