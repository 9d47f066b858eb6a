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
	return sameVersion && h.matchesType(e)
}

func (h *hit) matchesType(e *catalog.Entry) bool {
	return h.Type == "" || mediatype.Parse(h.Type) == mediatype.Parse(e.Type())
}

// A search is what a registry's results ask of one publisher.
type search struct {
	judge        *Judge
	domain       string
	byIdentifier map[string][]*hit
	hits         []*hit
	// unmatched counts the hits for which no entry has been seen.
	unmatched int
}

// hitFor returns the result that an entry of d answers, or nil. Another
// publisher's entry never does, since only its own manifest says what it offers today.
func (s *search) hitFor(d *Document, e *catalog.Entry) *hit {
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

// hitsLeftToCard returns the results that e answers if its card has their version, since e states none itself.
func (s *search) hitsLeftToCard(e *catalog.Entry) []*hit {
	var hits []*hit
	for _, h := range s.byIdentifier[e.Identifier()] {
		if h.Version != "" && e.Version() == "" && h.matchesType(e) && s.judge.typeOf(e).IsCard() {
			hits = append(hits, h)
		}
	}
	return hits
}

// selects reports whether an entry of d may answer a result.
func (s *search) selects(d *Document, e *catalog.Entry) bool {
	return s.hitFor(d, e) != nil || len(s.hitsLeftToCard(e)) > 0
}

// answeredBy returns the result that a ruling answers, or nil, and marks the results that its card answers.
// An entry that was refused with no card to tell its version answers with that refusal.
func (s *search) answeredBy(r *Ruling) *hit {
	best := s.hitFor(r.Document, r.Claimed())
	version := r.ReportedCard().Version
	_, isAllowed := r.Allowed()
	isRefusedUnread := !isAllowed && version == ""
	for _, h := range s.hitsLeftToCard(r.Claimed()) {
		if h.Version != version && !isRefusedUnread {
			continue
		}
		h.urls = append(h.urls, r.Claimed().URL())
		if best == nil || h.rank < best.rank {
			best = h
		}
	}
	return best
}

// note marks the results that e answers, whatever its card says. s may be nil.
func (s *search) note(e *Entry) {
	if s == nil || e.Document.partnerOf(s.domain) != nil {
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
func (s *search) isComplete() bool { return s.unmatched == 0 }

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
	if _, err := j.Vars.scopeOf("", nil); err != nil {
		return nil, err // a registry chooses the publishers
	}
	queries, nameless := j.groupByPublisher(results)
	r, err := j.judge(ctx, queries)
	if err != nil {
		return nil, err
	}

	answers := map[*Ruling]*hit{}
	addAbsent := func(h *hit, d *Document, why check) {
		why.denial = new(denial(policy.NotVerified, why.message(), why.result == unknown))
		e := &Entry{Identifier: h.Identifier, Type: h.Type, Version: h.Version, Document: d}
		ruling := &Ruling{Entry: e, judge: j, standing: why, policy: why}
		r.Rulings, answers[ruling] = append(r.Rulings, ruling), h
	}
	for _, ev := range r.Sources {
		r.list(ev, func(ruling *Ruling) bool {
			answers[ruling] = ev.search.answeredBy(ruling)
			return answers[ruling] != nil
		})
		for _, h := range ev.search.hits {
			if h.urls == nil {
				addAbsent(h, ev.Roots[0], r.whyAbsent(ev, h))
			}
			r.warnOfOtherURL(h)
		}
	}
	for _, h := range nameless {
		_, err := catalog.Publisher(h.Identifier)
		unsigned := verify.Verdict{Status: verify.Unsigned, Reason: verify.NotSigned, Message: err.Error()}
		addAbsent(h, nil, check{reason: unsigned})
	}

	slices.SortStableFunc(r.Rulings, func(a, b *Ruling) int { return cmp.Compare(answers[a].rank, answers[b].rank) })
	for _, ruling := range r.Rulings {
		ruling.Score = &answers[ruling].Score
	}
	r.warnOfUnknownTools()
	return r, nil
}

// groupByPublisher returns a query for each publisher, and the results that name none.
func (j *Judge) groupByPublisher(results []registry.Result) (queries []query, nameless []*hit) {
	byDomain := map[string]*search{}
	for rank, result := range results {
		h := &hit{Result: result, rank: rank}
		domain := publisherOf(result.Identifier)
		if domain == "" {
			nameless = append(nameless, h)
			continue
		}
		s := byDomain[domain]
		if s == nil {
			s = &search{judge: j, domain: domain, byIdentifier: map[string][]*hit{}}
			byDomain[domain] = s
			queries = append(queries, query{Source: Source{Name: domain}, search: s, selects: s.selects})
		}
		s.hits = append(s.hits, h)
		s.byIdentifier[h.Identifier] = append(s.byIdentifier[h.Identifier], h)
		s.unmatched++
	}
	return queries, nameless
}

func (r *Report) whyAbsent(ev *Evidence, h *hit) check {
	what := "it"
	if h.Version != "" || h.Type != "" {
		what = "it with the version and type that the registry states"
	}
	switch complete := r.decider.completeness(ev); {
	case ev.Err != nil:
		return complete
	case complete.result != pass:
		return unavailable(ManifestUnavailable, "what could be read of the manifests of %s does not list %s", ev.Domain, what)
	}
	return notPublished("the manifest of %s does not list %s", ev.Domain, what)
}

func (r *Report) warnOfOtherURL(h *hit) {
	isSame := func(url string) bool { return origin.URL(url) == origin.URL(h.URL) }
	if h.URL != "" && h.urls != nil && !slices.ContainsFunc(h.urls, isSame) {
		r.warnf("%s: the registry's url %s differs from the publisher's (%s), and is not used",
			h.Identifier, h.URL, cmp.Or(h.urls[0], "inline data"))
	}
}
