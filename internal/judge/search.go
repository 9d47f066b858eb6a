package judge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/registry"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// publisherTimeouts bounds all the requests for one publisher, as a multiple of
// the timeout of one, since a search answers only when the last has ended.
const publisherTimeouts = 8

// wanted is what a search asks of one publisher.
type wanted struct {
	domain      string
	identifiers map[string]bool
	missing     map[string]bool // not seen yet

	root *Document
	err  error
}

// wants reports whether an entry of d answers the search. Another publisher's
// never does, since only its own manifest says what it offers today.
func (s *wanted) wants(d *Document, e *catalog.Entry) bool {
	return e.Publisher() == s.domain && (d.whole || s.identifiers[e.Identifier()])
}

func (s *wanted) note(entries []*Entry) {
	if s != nil {
		for _, e := range entries {
			delete(s.missing, e.Claimed().Identifier())
		}
	}
}

// Search asks a registry, and judges each result as its publisher's own
// manifest has it. Nothing but identifiers is taken from the registry, and
// each publisher is resolved on its own, so that one holds up no other.
func (j *Judge) Search(ctx context.Context, q registry.Query) (*Report, error) {
	answer, err := registry.Search(ctx, j.Verify.HTTPClient, q)
	if err != nil {
		return nil, err
	}
	publishers := publishersOf(answer.Results)
	quiet := *j
	quiet.Progress = nil
	var done atomic.Int64
	parallel.Each(len(publishers), parallel.Network, func(i int) {
		ctx, cancel := context.WithTimeout(ctx, publisherTimeouts*fetch.Timeout(j.Verify.HTTPClient))
		defer cancel()
		s := publishers[i]
		s.root = &Document{}
		if s.root.src, s.err = j.FindDomain(ctx, s.domain); s.err == nil {
			(&walk{Judge: &quiet, search: s}).run(ctx, s.root)
		}
		if j.Progress != nil {
			j.Progress(int(done.Add(1)), len(publishers))
		}
	})
	return assemble(answer, publishers), nil
}

func publishersOf(results []registry.Result) (publishers []*wanted) {
	byDomain := map[string]*wanted{}
	for _, result := range results {
		domain, err := catalog.Publisher(result.Identifier)
		if err != nil {
			continue
		}
		if byDomain[domain] == nil {
			byDomain[domain] = &wanted{domain: domain, identifiers: map[string]bool{}}
			publishers = append(publishers, byDomain[domain])
		}
		byDomain[domain].identifiers[result.Identifier] = true
	}
	for _, s := range publishers {
		s.missing = maps.Clone(s.identifiers)
	}
	return publishers
}

// assemble puts the entries in the order of the results that led to them.
func assemble(answer registry.Answer, publishers []*wanted) *Report {
	r := &Report{Warnings: answer.Warnings}
	for _, s := range publishers {
		s.addTo(r)
	}
	rank := map[string]int{}
	for i, result := range answer.Results {
		rank[result.Identifier] = i
		if _, err := catalog.Publisher(result.Identifier); err != nil {
			r.Entries = append(r.Entries, absent(result.Identifier, nil, verify.Verdict{Status: verify.Unsigned, Reason: verify.NotSigned, Message: err.Error()}))
		}
	}
	// An entry of a nested manifest that was itself the result takes its rank.
	rankOf := func(e *Entry) int {
		for e.doc != nil && e.doc.whole {
			e = e.doc.parent
		}
		return rank[e.Identifier]
	}
	slices.SortStableFunc(r.Entries, func(a, b *Entry) int { return cmp.Compare(rankOf(a), rankOf(b)) })
	urls := map[string][]string{}
	for _, e := range r.Entries {
		if e.Score = new(answer.Results[rankOf(e)].Score); e.Claimed() != nil {
			urls[e.Identifier] = append(urls[e.Identifier], e.Claimed().URL())
		}
	}
	for _, result := range answer.Results {
		if own := urls[result.Identifier]; result.URL != "" && own != nil && !slices.Contains(own, result.URL) {
			r.Warnings = append(r.Warnings, fmt.Sprintf("%s: the registry's url %s differs from the publisher's (%s), and is not used",
				result.Identifier, result.URL, cmp.Or(own[0], "inline data")))
		}
	}
	return r
}

// addTo reports a publisher's documents, and an entry for each result.
func (s *wanted) addTo(r *Report) {
	index := len(r.Documents)
	verdict := verify.Verdict{Status: verify.Unsigned, Reason: NotPublished, Message: "the manifest of " + s.domain + " does not list it"}
	if s.err != nil {
		verdict = verify.Verdict{Status: verify.Inconclusive, Reason: ManifestUnavailable, Message: problem.Describe(s.err)}
		s.root.Source, s.root.Snapshot.Verdict = s.domain, verdict
	}
	r.add(s.root, func(e *Entry) bool { return s.wants(e.doc, e.Claimed()) })
	for _, identifier := range slices.Sorted(maps.Keys(s.missing)) {
		r.Entries = append(r.Entries, absent(identifier, &index, verdict))
	}
}

// absent returns the denial of a result that no manifest backs.
func absent(identifier string, document *int, verdict verify.Verdict) *Entry {
	e := &Entry{Identifier: identifier, Document: document, Verdict: verdict}
	e.decided(refusal(policy.NotVerified, verdict.Message))
	return e
}
