package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A comparison holds one record against all that its publisher showed before.
type comparison struct {
	*view
	alertList
	// baselines are asked in order, until one knows of the thing in question.
	baselines []*baseline
	// served is [hostState.Endpoints].
	served map[string][]string

	// previous is the last record of the same series, or is empty.
	previous *manifestFacts
	pasts    map[string]*past
	// carried holds what previous pinned each version to.
	carried map[pin]bool

	keyChanges []KeyChange
}

type pin struct {
	version string
	content catalog.Digest
}

func newComparison(v *view, p *publisher, served map[string][]string) *comparison {
	c := &comparison{
		view:      v,
		alertList: alertList{host: v.Leaf.Host},
		baselines: p.against(v.indexedLeaf),
		served:    served,
		pasts:     map[string]*past{},
		carried:   map[pin]bool{},
	}
	c.previous = cmp.Or(c.baselines[0].Manifests[v.series()], new(manifestFacts))
	for identifier, entries := range c.previous.Entries {
		for _, e := range entries {
			c.carried[pin{versionKey(identifier, e.Version), e.Content}] = true
		}
	}
	return c
}

// run raises the record's alerts, and returns its facts. Those are of use even
// if a card turns out to be edited.
func (c *comparison) run(ctx context.Context) (*manifestFacts, error) {
	entries := make([]entryFacts, len(c.entries))
	predecessors := make([]*entryFacts, len(c.entries))
	successions := map[*entryFacts]*succession{}
	for i, e := range c.entries {
		entries[i] = e.facts()
		if e.IsNested() && e.Digest() == "" {
			entries[i].Served = c.blobOf(e.Entry.Entry)
		}
		listings := c.past(e).predecessors(entries[i].Type, entries[i].Version)
		if len(listings) == 0 {
			continue
		}
		old := listings[len(listings)-1]
		predecessors[i] = old
		if successions[old] == nil {
			successions[old] = &succession{old: listings}
		}
		successions[old].add(e, &entries[i])
	}
	errs := make([]error, len(entries))
	parallel.Each(len(entries), blobWorkers, func(i int) {
		errs[i] = c.readCard(ctx, c.entries[i], &entries[i], predecessors[i])
	})

	m := c.facts(c.previous)
	c.compareSnapshot()
	c.compareKeys()
	m.ContributorKeys = c.compareContributorKeys()
	c.compareForgeries(entries)
	for i, e := range c.entries {
		identifier := shorten(name(e.Entry))
		m.Entries[identifier] = append(m.Entries[identifier], entries[i])
		c.compareEntry(e, &entries[i], predecessors[i], successions[predecessors[i]])
	}
	return m, c.worst(errs)
}

// worst returns an outage before a flaw, since only the first stops the state.
func (c *comparison) worst(errs []error) error {
	var flaw error
	for _, err := range errs {
		if err != nil && !isRecordError(err) {
			return c.fail(problem.KindOf(err), err)
		}
		flaw = cmp.Or(flaw, err)
	}
	return flaw
}

func (c *comparison) past(e *entry) *past {
	identifier := shorten(name(e.Entry))
	if p := c.pasts[identifier]; p != nil {
		return p
	}
	p := new(past)
	for _, b := range c.baselines {
		shown := b.past(c.series(), identifier)
		switch {
		case len(p.entries) == 0:
			p = shown
		case p.endpoints == nil:
			p.endpoints = shown.endpoints // only an observation has had its card
		}
	}
	// Where the log has held no card, the monitor may have seen one served.
	if origins, ok := c.served[identifier]; ok && p.endpoints == nil {
		p.addEndpoints(origins)
	}
	c.pasts[identifier] = p
	return p
}

// readCard sets an entry's endpoints: from its card or, failing that, as they were.
func (c *comparison) readCard(ctx context.Context, e *entry, now, old *entryFacts) error {
	if old != nil {
		now.Card, now.Endpoints = old.Card, old.Endpoints
	}
	if cardTypes(e.Entry.Entry) == nil {
		return nil
	}
	data := []byte(e.Data())
	if len(data) == 0 {
		// Ask the log for no card that is known, nor again for one that it lacked.
		blob := c.blobOf(e.Entry.Entry)
		// Under another type, the same bytes may have other endpoints.
		if old != nil && now.Type == old.Type && (blob == old.Card || blob == old.Digest && !c.lists(blob)) {
			return nil
		}
		var err error
		data, err = c.artifact(ctx, e.Entry.Entry)
		if data == nil {
			return err
		}
	}
	if origins, isCard := endpointOrigins(e.Entry.Entry, data); isCard {
		now.Card, now.Endpoints = catalog.Sum(data), origins
	}
	return nil
}

// last returns the previous record or, if the series is new, the host's newest.
func (c *comparison) last() *manifestFacts {
	for _, b := range c.baselines {
		if m := cmp.Or(b.Manifests[c.series()], b.newest()); m != nil {
			return m
		}
	}
	return new(manifestFacts)
}

func (c *comparison) compareSnapshot() {
	if !mayBeValid(c.snapshot.Verdict) && (c.isRelease() || c.last().Signed) {
		c.raise(SignatureRemoved, "the snapshot signature does not verify: %s", c.snapshot.Message)
	}
}

func (c *comparison) compareKeys() {
	known := map[string][]Key{}
	for _, b := range slices.Backward(c.baselines) {
		maps.Copy(known, byPublisher(b.Keys))
	}
	for _, k := range c.keys {
		former := known[siteOf(k.Signer)]
		if len(former) > 0 && !slices.Contains(former, k) {
			c.raise(KeyChanged, "signed by %s, and before by %s", k.String(), former[len(former)-1].String())
			c.keyChanges = append(c.keyChanges, KeyChange{former[len(former)-1], k})
		}
	}

	// Or naming a signer that nobody can look up would shed a signature unseen.
	alreadyUnproven := setOf(c.last().Unproven)
	for _, signer := range slices.Sorted(maps.Keys(c.unproven)) {
		former := known[siteOf(signer)]
		isSigner := func(k Key) bool { return k.Signer == signer }
		if len(former) > 0 && !alreadyUnproven[signer] && !slices.ContainsFunc(former, isSigner) {
			c.raise(KeyChanged, "said to be signed by %s, whose keys the log lacks, and before by %s",
				signer, former[len(former)-1].String())
		}
	}
}

// compareEntry raises the alerts about one entry. old and s are nil if its identifier is new.
func (c *comparison) compareEntry(e *entry, now, old *entryFacts, s *succession) {
	if old != nil {
		c.compareURL(e, now, old)
	}
	if s != nil && s.entries[0] == e {
		c.compareSignatures(s)
	}
	c.compareContent(e, now)
	c.compareEndpoints(name(e.Entry), now.Endpoints, c.past(e).endpoints)
	unchanged := old != nil && now.URL == old.URL && now.Digest == old.Digest &&
		(now.Served == "" || now.Served == old.Served)
	if e.isUnopened() && !unchanged {
		c.raise(NotCompared, "%s: this nested manifest is new or has changed, and its entries are not known: %s",
			name(e.Entry), e.Unopened.Error())
	}
}

func (c *comparison) compareURL(e *entry, now, old *entryFacts) {
	past := c.past(e)
	// Inline data was served by the host itself.
	isOnSite := func(host string) bool { return originOf(now.URL) == "https://"+host }
	leftManifest := past.urls[""] && slices.ContainsFunc(origin.SiteNames(c.Leaf.Host), isOnSite)
	onNewOrigin := now.URL != "" && !past.origins[originOf(now.URL)] && !leftManifest
	// A new version may lie anywhere on a known origin, but a version stays where it is.
	// Where none is stated, another artifact is a new version.
	sameVersion := now.Version == old.Version && (now.Version != "" || now.Digest == old.Digest)
	sameRelease := past.inSeries && now.Type == old.Type && sameVersion
	if onNewOrigin || sameRelease && !past.urls[now.URL] {
		c.raise(URLChanged, "%s: moved from %s to %s",
			name(e.Entry), cmp.Or(old.URL, "inline data"), cmp.Or(now.URL, "inline data"))
	}
}

// compareContent raises a swap once for each manifest that makes it.
func (c *comparison) compareContent(e *entry, now *entryFacts) {
	key := versionKey(shorten(name(e.Entry)), now.Version)
	var known []catalog.Digest
	for _, b := range c.baselines {
		if len(known) == 0 {
			known = b.Contents[key]
		}
	}
	// Nothing follows from a nested manifest that was not opened, then or now.
	if now.Content == unopenedContent || now.Opened && slices.Contains(known, unopenedContent) {
		return
	}
	_, same := slices.BinarySearch(known, now.Content)
	if len(known) > 0 && !same && !c.carried[pin{key, now.Content}] {
		c.raise(ArtifactChanged, "%s: version %s was %s, and is now %s",
			name(e.Entry), now.Version, known[0], cmp.Or(now.Content, "not pinned"))
	}
}

// compareEndpoints raises each origin that is not known. With no earlier card, known is nil.
func (l *alertList) compareEndpoints(identifier string, origins []string, known map[string]bool) {
	for _, o := range origins {
		if known != nil && !known[o] {
			l.raise(EndpointChanged, "%s: its card has an endpoint on %s, where it had none before", identifier, o)
		}
	}
}
