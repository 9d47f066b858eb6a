package watch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// A Verdict is the decision in force on one identifier. It never changes.
type Verdict struct {
	Identifier string
	// Known says that a source lists the identifier, or has since the start.
	Known bool
	// Entries holds every allowed version and type, newest first.
	Entries []gate.Entry
	// Entry is the first of Entries, or nil.
	Entry *gate.Entry
	// Refusal says why Entry is nil. Rule is the policy's that refused it, if one
	// did, and Diff what has changed since a lock approved it.
	Refusal *relay.Refusal
	Rule    string
	Diff    []string
	// Outdated is done once a different verdict has taken over.
	Outdated context.Context

	// term is shared with the later verdicts that say the same.
	*term
}

// A term is the time during which a verdict says the same.
type term struct {
	outdate context.CancelFunc
	mcp     mcpAllowance
}

func (v *Verdict) isOutage() bool { return v.Refusal != nil && v.Refusal.Outage }

// Verdict returns the decision on an identifier. It checks no signature and
// fetches nothing, so it may lie on a call's path.
func (w *Watcher) Verdict(identifier string) *Verdict {
	w.expireIfDue()
	w.published.RLock()
	defer w.published.RUnlock()
	return cmp.Or(w.verdicts[identifier], w.unlisted)
}

// expireIfDue does not rely on the timer, which may be late.
func (w *Watcher) expireIfDue() {
	if now().UnixNano() >= w.nextLapse.Load() {
		w.expire()
	}
}

// Allowed returns every allowed entry, by identifier and then newest first.
func (w *Watcher) Allowed() []gate.Entry {
	w.expireIfDue()
	w.published.RLock()
	verdicts := slices.Collect(maps.Values(w.verdicts))
	w.published.RUnlock()

	slices.SortFunc(verdicts, func(a, b *Verdict) int { return cmp.Compare(a.Identifier, b.Identifier) })
	entries := make([]gate.Entry, 0, len(verdicts))
	for _, v := range verdicts {
		entries = append(entries, v.Entries...)
	}
	return entries
}

// Changed returns a channel that is closed at the next change of [Watcher.Allowed].
// Call it before Allowed, so that no change falls between the two.
func (w *Watcher) Changed() <-chan struct{} {
	w.published.RLock()
	defer w.published.RUnlock()
	return w.changed
}

// Hold returns a context that ends, with a [*relay.Refusal] as its cause, once no
// allowed version of an entry has an endpoint.
func (w *Watcher) Hold(ctx context.Context, identifier, endpoint string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	check := func() *Verdict {
		v := w.Verdict(identifier)
		hasEndpoint := func(e gate.Entry) bool { return slices.Contains(e.Endpoints, endpoint) }
		if !slices.ContainsFunc(v.Entries, hasEndpoint) {
			moved := &relay.Refusal{Reason: relay.ReasonMoved, Message: "a new release has moved " + identifier, Outage: true}
			cancel(cmp.Or(v.Refusal, moved))
		}
		return v
	}
	v := check()
	go func() {
		for ctx.Err() == nil {
			select {
			case <-v.Outdated.Done():
				v = check()
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// publish brings the verdicts on some identifiers up to date, and those that have
// lapsed. It runs with w.updating held.
func (w *Watcher) publish(identifiers []string) {
	lapsed, nextLapse := w.dropAllLapsed()
	identifiers = append(identifiers, lapsed...)
	allowedChanged, added := false, false
	for _, identifier := range identifiers {
		old := w.verdicts[identifier] // only publish writes it
		v := w.combine(identifier)
		added = added || old == nil
		if w.replace(identifier, old, v) {
			allowedChanged = allowedChanged || v != nil && v.Entry != nil || old != nil && old.Entry != nil
		}
	}
	w.publishUnlisted(added)
	w.nextLapse.Store(nextLapse.UnixNano())
	if allowedChanged {
		w.published.Lock()
		defer w.published.Unlock()
		close(w.changed)
		w.changed = make(chan struct{})
	}
}

// replace puts v, which may be nil, in the place of old. It reports whether they differ.
func (w *Watcher) replace(identifier string, old, v *Verdict) (differ bool) {
	differ = v == nil || old == nil || !v.equal(old)
	switch {
	case v == nil:
	case differ:
		w.begin(v, old)
	default:
		// The new entries take over, so that the old manifest's text can be freed.
		v.Outdated, v.term = old.Outdated, old.term
	}

	// Whoever binds credentials to an endpoint must hear of it before the first
	// call, but nothing may delay a cut-off.
	report := differ && v != nil && w.opts.OnChange != nil
	if report && v.Entry != nil {
		w.opts.OnChange(old, v)
	}
	w.published.Lock()
	if v == nil {
		delete(w.verdicts, identifier)
	} else {
		w.verdicts[identifier] = v
	}
	w.published.Unlock()
	if differ && old != nil {
		old.outdate()
	}
	if report && v.Entry == nil {
		w.opts.OnChange(old, v)
	}
	return differ
}

// begin starts the term of a verdict that says something new.
func (w *Watcher) begin(v, old *Verdict) {
	v.term = &term{mcp: mcpAllowance{watcher: w}}
	v.Outdated, v.outdate = context.WithCancel(context.Background())
	if old != nil {
		v.mcp.inherited = old.mcp.latestFilter()
	}
}

// combine joins what the sources say of an identifier. It returns nil if they say nothing.
func (w *Watcher) combine(identifier string) *Verdict {
	sources := slices.DeleteFunc(w.listedBy[identifier], func(s *source) bool { return s.listings[identifier] == nil })
	if len(sources) == 0 {
		delete(w.listedBy, identifier)
		return nil
	}
	w.listedBy[identifier] = sources

	v := &Verdict{Identifier: identifier, Known: true}
	var refused *refusal
	for _, s := range w.deciding(sources, identifier) {
		l := s.listings[identifier]
		refused = moreTelling(refused, l.refusal)
		for _, g := range l.grants {
			isCopy := slices.ContainsFunc(v.Entries, func(e gate.Entry) bool { return releaseOf(e) == releaseOf(g.entry) })
			if !isCopy {
				v.Entries = append(v.Entries, g.entry)
			}
		}
	}
	if len(v.Entries) == 0 {
		v.Refusal, v.Rule, v.Diff = refused.Refusal, refused.rule, refused.diff
		return v
	}
	if refused := w.disowned(sources, identifier); refused != nil {
		return &Verdict{Identifier: identifier, Known: true, Refusal: refused.Refusal}
	}
	slices.SortStableFunc(v.Entries, newestFirst)
	v.Entry = &v.Entries[0]
	return v
}

// deciding returns the sources whose word counts. Where the publisher's own site
// has listed an identifier, a third party's copy adds nothing: it may only be out
// of date. That holds while the site is down too, or an outage would bring the copy back.
func (w *Watcher) deciding(sources []*source, identifier string) []*source {
	if len(sources) == 1 {
		return sources
	}
	site := origin.Site(publisherOf(identifier))
	own := slices.DeleteFunc(slices.Clone(sources), func(s *source) bool { return s.site == "" || s.site != site })
	if len(own) > 0 {
		return own
	}
	if w.homes[site] != nil && slices.ContainsFunc(sources, (*source).isChosen) {
		return slices.DeleteFunc(slices.Clone(sources), func(s *source) bool { return !s.isChosen() })
	}
	return sources
}

// disowned refuses an identifier that only other sites list, although its
// publisher's domain is a source too. The publisher may have removed it before
// this process started, and a restart must not bring it back.
func (w *Watcher) disowned(sources []*source, identifier string) *refusal {
	home := w.homes[origin.Site(publisherOf(identifier))]
	if home == nil {
		return nil
	}
	// A file is the user's own choice.
	if slices.ContainsFunc(sources, func(s *source) bool { return s.site == home.site || s.site == "" }) {
		return nil
	}
	switch {
	case home.readWhole:
		return newRefusal(identifier, string(gate.NotPublished), home.Name+" itself does not list it", false)
	case !home.tried, !slices.ContainsFunc(sources, (*source).isChosen):
		return unreachable(identifier, home.Name+" is a source too, and has not said that it still offers it")
	}
	return nil
}

func newestFirst(a, b gate.Entry) int {
	switch {
	case card.Newer(a.Version, b.Version):
		return -1
	case card.Newer(b.Version, a.Version):
		return 1
	}
	return 0
}

// equal reports whether v and other say the same. A refusal's words may differ,
// since the message of an outage names ports and times.
func (v *Verdict) equal(other *Verdict) bool {
	if v.Refusal != nil && other.Refusal != nil {
		return v.Refusal.Reason == other.Refusal.Reason && v.Refusal.Outage == other.Refusal.Outage &&
			(v.Refusal.Outage || v.Refusal.Message == other.Refusal.Message)
	}
	return slices.EqualFunc(v.Entries, other.Entries, sameEntry)
}

func sameEntry(a, b gate.Entry) bool {
	sameAttestation := func(x, y verify.Attestation) bool { return x.Issuer == y.Issuer && x.Type == y.Type }
	return a.JSON == b.JSON && a.Source == b.Source && a.Digest == b.Digest && a.ReadAs == b.ReadAs &&
		a.Rule == b.Rule && a.Exception == b.Exception && a.Until.Equal(b.Until) &&
		slices.Equal(a.Interfaces, b.Interfaces) &&
		slices.EqualFunc(a.Attestations, b.Attestations, sameAttestation) &&
		slices.EqualFunc(a.ToolLists, b.ToolLists, bytes.Equal) && a.Tools.Equal(b.Tools)
}

// publishUnlisted renews the verdict on identifiers that no source lists. It is
// outdated if it differs, or if forced, as when one of them has got a verdict of its own.
func (w *Watcher) publishUnlisted(forced bool) {
	old := w.unlisted
	v := &Verdict{Identifier: w.opts.Only, Refusal: w.whyUnlisted().Refusal}
	differ := old == nil || !v.equal(old)
	if !differ && !forced {
		return
	}
	w.begin(v, nil)
	w.published.Lock()
	w.unlisted = v
	w.published.Unlock()
	if old != nil {
		old.outdate()
	}
}

func (w *Watcher) whyUnlisted() *refusal {
	name := cmp.Or(w.opts.Only, "the entry")
	if reason, ok := w.gates.opts.State.Withdrawn(w.opts.Only, w.opts.Version); ok {
		message := "its publisher withdrew it: " + cmp.Or(reason, "no reason given")
		return newRefusal(name, string(gate.Withdrawn), message, false)
	}
	for _, s := range w.sources {
		if s.gap != "" {
			return unreachable(name, s.gap)
		}
	}
	subject := "no source lists"
	if len(w.sources) == 1 {
		subject = w.sources[0].Name + " does not list"
	}
	object := "it"
	if w.opts.Version != "" {
		object = "its version " + w.opts.Version
	}
	return newRefusal(name, string(gate.NotPublished), fmt.Sprintf("%s %s", subject, object), false)
}
