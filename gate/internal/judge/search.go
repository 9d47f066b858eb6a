package judge

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/registry"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// publisherTimeouts bounds all the requests for one publisher, as a multiple of
// the timeout of one, since a search answers only when the last has ended.
const publisherTimeouts = 8

// A hit is a registry's result, and what its publisher lists for it.
type hit struct {
	registry.Result
	rank int
	// urls are those of the publisher's entries that it matches; "" stands for inline data.
	urls []string
}

// matches holds a result to the version and type that it states.
func (h *hit) matches(e *catalog.Entry) bool {
	sameVersion := h.Version == "" || h.Version == e.Version()
	sameType := h.Type == "" || mediatype.Parse(h.Type) == mediatype.Parse(e.Type())
	return sameVersion && sameType
}

// wanted is what a search asks of one publisher.
type wanted struct {
	domain       string
	byIdentifier map[string][]*hit
	hits         []*hit
	// unmatched counts the hits for which no entry has been seen.
	unmatched int
}

// hitFor returns the result that an entry of d answers, or nil. Another
// publisher's entry never does, since only its own manifest says what it offers today.
func (s *wanted) hitFor(d *Document, e *catalog.Entry) *hit {
	if e.Publisher() != s.domain {
		return nil
	}
	for _, h := range s.byIdentifier[e.Identifier()] {
		if h.matches(e) {
			return h
		}
	}
	// A nested manifest that is itself the result stands for all its entries.
	if d.Link != nil {
		return s.hitFor(d.parent(), d.Link.Claimed())
	}
	return nil
}

// note marks the results that e answers. s may be nil.
func (s *wanted) note(e *Entry) {
	if s == nil || e.Document.partnerAbove(s.domain) != nil {
		return
	}
	for _, h := range s.byIdentifier[e.Identifier] {
		if !h.matches(e.Claimed()) {
			continue
		}
		if h.urls == nil {
			s.unmatched--
		}
		h.urls = append(h.urls, e.Claimed().URL())
	}
}

// isComplete reports whether every result has been found.
func (s *wanted) isComplete() bool { return s.unmatched == 0 }

// Search asks a registry, and has [Judge.Check] judge its results.
func (j *Judge) Search(ctx context.Context, q registry.Query) (*Report, error) {
	ctx, _ = fetch.Begin(ctx)
	if j.Discover.DNS && !strings.Contains(q.Registry, "://") {
		url, err := discover.Registry(ctx, j.Verify.HTTPClient, q.Registry, j.Discover)
		if err != nil {
			return nil, err
		}
		q.Registry, q.Discovered = url, true
	}
	answer, err := registry.Search(ctx, j.Verify.HTTPClient, q)
	if err != nil {
		return nil, err
	}
	r, err := j.Check(ctx, answer.Results)
	if err != nil {
		return nil, err
	}
	r.Warnings = append(answer.Warnings, r.Warnings...)
	return r, nil
}

// Check judges each result as its publisher's own manifest has it. Nothing but
// its name is taken from the registry, and each publisher is resolved on its
// own, so that one holds up no other. The entries are in the order of the results.
func (j *Judge) Check(ctx context.Context, results []registry.Result) (*Report, error) {
	outcomes, nameless := groupByPublisher(results)
	ctx, _ = fetch.Begin(ctx)
	r, err := j.run(ctx, outcomes)
	if err != nil {
		return nil, err
	}

	answers := map[*Entry]*hit{}
	addAbsent := func(h *hit, d *Document, verdict verify.Verdict) {
		e := &Entry{Identifier: h.Identifier, Type: h.Type, Version: h.Version, Document: d, Verdict: verdict}
		e.Decision = new(refusal(policy.NotVerified, verdict.Message))
		e.Decision.Outage = verdict.Status == verify.Inconclusive
		r.Entries, answers[e] = append(r.Entries, e), h
	}
	for _, o := range outcomes {
		for _, root := range o.Roots {
			r.add(root, func(e *Entry) bool {
				answers[e] = o.search.hitFor(e.Document, e.Claimed())
				return answers[e] != nil
			})
		}
		for _, h := range o.search.hits {
			if h.urls == nil {
				addAbsent(h, o.Roots[0], whyAbsent(o, h))
			}
			r.warnOfOtherURL(h)
		}
	}
	for _, h := range nameless {
		_, err := catalog.Publisher(h.Identifier)
		addAbsent(h, nil, verify.Verdict{Status: verify.Unsigned, Reason: verify.NotSigned, Message: err.Error()})
	}

	slices.SortStableFunc(r.Entries, func(a, b *Entry) int { return cmp.Compare(answers[a].rank, answers[b].rank) })
	for _, e := range r.Entries {
		e.Score = &answers[e].Score
	}
	return r, nil
}

// groupByPublisher returns a source for each publisher, and the results that name none.
func groupByPublisher(results []registry.Result) (outcomes []*Outcome, nameless []*hit) {
	byDomain := map[string]*wanted{}
	for rank, result := range results {
		h := &hit{Result: result, rank: rank}
		domain, err := catalog.Publisher(result.Identifier)
		if err != nil {
			nameless = append(nameless, h)
			continue
		}
		s := byDomain[domain]
		if s == nil {
			s = &wanted{domain: domain, byIdentifier: map[string][]*hit{}}
			byDomain[domain] = s
			outcomes = append(outcomes, &Outcome{Source: Source{Name: domain}, search: s})
		}
		s.hits = append(s.hits, h)
		s.byIdentifier[h.Identifier] = append(s.byIdentifier[h.Identifier], h)
		s.unmatched++
	}
	return outcomes, nameless
}

func whyAbsent(o *Outcome, h *hit) verify.Verdict {
	if o.Err != nil {
		return o.Roots[0].Snapshot.Verdict
	}
	what := "it"
	if h.Version != "" || h.Type != "" {
		what = "it with the version and type that the registry states"
	}
	if o.Incomplete() {
		message := "what could be read of the manifests of " + o.Domain + " does not list " + what
		return verify.Verdict{Status: verify.Inconclusive, Reason: ManifestUnavailable, Message: message}
	}
	message := "the manifest of " + o.Domain + " does not list " + what
	return verify.Verdict{Status: verify.Unsigned, Reason: NotPublished, Message: message}
}

func (r *Report) warnOfOtherURL(h *hit) {
	isSame := func(url string) bool { return origin.URL(url) == origin.URL(h.URL) }
	if h.URL != "" && h.urls != nil && !slices.ContainsFunc(h.urls, isSame) {
		r.warnf("%s: the registry's url %s differs from the publisher's (%s), and is not used",
			h.Identifier, h.URL, cmp.Or(h.urls[0], "inline data"))
	}
}
