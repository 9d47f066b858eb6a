package watch

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/publicsuffix"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/policy"
)

// A listing follows the entry with which a publisher has named the URL of a server
// that has none of its own. The user's policy judges the URL, and only its `deny` the entry.
type listing struct {
	// changing is held while another entry is taken up.
	changing sync.Mutex
	running  sync.WaitGroup
	// watcher is nil until the entry has been judged once.
	watcher atomic.Pointer[Watcher]
	stop    context.CancelFunc
	// searched is closed once a URL that was never looked for has been, and is nil for any other.
	searched chan struct{}
}

// wait returns once nothing is followed any more. The context that it was followed under has ended.
func (l *listing) wait() {
	l.changing.Lock()
	defer l.changing.Unlock()
	l.running.Wait()
}

// listingRecord returns what the state holds of the entry that names the one server's URL.
func (w *Watcher) listingRecord() firstuse.Record {
	return w.state.Server(firstuse.OfListing(w.opts.Bare.Server))
}

func listingRules(rules gate.Options) gate.Options {
	rules.Policy = rules.Policy.DenialsOnly()
	return rules
}

// followListing has the entry followed that the state has for the URL, and waits for the first verdict on it.
func (w *Watcher) followListing(ctx context.Context) {
	l := &w.listing
	l.changing.Lock()
	defer l.changing.Unlock()
	identifier, followed := w.listingRecord().Entry, ""
	if old := l.watcher.Load(); old != nil {
		followed = old.opts.Identifier
	}
	if identifier == followed || ctx.Err() != nil {
		return
	}

	ctx, stop := context.WithCancel(ctx)
	var next *Watcher
	if identifier != "" {
		next = w.watchListing(ctx, identifier)
	}
	if l.stop != nil {
		l.stop()
	}
	l.stop = stop
	l.watcher.Store(next)
	w.renew()
}

// briefWait is how long a start waits for a publisher's site before that counts as an outage.
const briefWait = 2 * time.Second

func (w *Watcher) watchListing(ctx context.Context, identifier string) *Watcher {
	publisher, _ := catalog.Publisher(identifier) // it was verified
	rules := w.inForce()
	next, err := New(Options{
		Gate: listingRules(*rules), Sources: []gate.Source{{Name: publisher}},
		Tracking: gate.Tracking{Identifier: identifier, Refresh: w.opts.Refresh}, OnRefresh: w.opts.OnRefresh,
	})
	if err != nil {
		panic(err) // the same options have made w
	}
	// A site that hangs must not delay the start, if the last good evidence can stand in.
	brief, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	next.tracker.Refresh(brief, publisher)
	next.update()
	w.listing.running.Go(func() { next.Run(ctx) })
	if next.Verdict(identifier).Entry == nil {
		select {
		case <-next.Ready():
		case <-ctx.Done():
		}
	}
	w.listing.running.Go(func() {
		for v := next.Verdict(identifier); ctx.Err() == nil; v = next.Verdict(identifier) {
			w.renew()
			select {
			case <-v.Outdated.Done():
			case <-ctx.Done():
			}
		}
	})
	return next
}

// listed returns the newest allowed release that names the URL, or says why there is none.
// Both are nil while no entry has named it.
func (w *Watcher) listed() (*gate.Entry, *relay.Refusal) {
	l := w.listing.watcher.Load()
	if l == nil {
		return nil, nil
	}
	v := l.Verdict(l.opts.Identifier)
	if i := slices.IndexFunc(v.Entries, w.isNamedBy); i >= 0 {
		return &v.Entries[i], nil
	}
	refusal := relay.Refusal{Reason: string(gate.NotPublished), Message: v.Identifier + " no longer names it"}
	if v.Refusal != nil {
		refusal = *v.Refusal
	}
	refusal.Message = fmt.Sprintf("%s has a publisher's entry, and %s", w.opts.Identifier, refusal.Message)
	if refusal.Reason == string(gate.NotPublished) {
		refusal.Message += "; to use it with no entry, run ardsign forget " + w.opts.Bare.key.Site
	}
	return nil, &refusal
}

// isNamedBy reports whether an entry has the URL as an endpoint, and is signed by a domain that the URL lies under.
func (w *Watcher) isNamedBy(e gate.Entry) bool {
	b := w.opts.Bare
	isURL := func(endpoint string) bool { return origin.Address(endpoint) == origin.Address(b.URL) }
	isOwners := e.Signer != "" && origin.Within(b.Host, identity.Owner(e.Identifier))
	return isOwners && e.ReadAs == string(mediatype.MCPCard) && slices.ContainsFunc(e.Endpoints, isURL)
}

// slowestSearch bounds the wait between two searches, as a multiple of Options.Refresh. Most sites have no manifest.
const slowestSearch = 12

// searchListing looks for an entry that names the URL, for as long as none does, until ctx ends.
// wasUsed says that an earlier process has held the server's tools.
func (w *Watcher) searchListing(ctx context.Context, wasUsed bool) {
	noteSearched := sync.OnceFunc(func() {
		if w.listing.searched != nil {
			close(w.listing.searched)
		}
	})
	for wait := w.opts.Refresh; ctx.Err() == nil; wait = min(wait+w.opts.Refresh/2, slowestSearch*w.opts.Refresh) {
		entry, refusal := w.listed()
		isSearched := entry == nil && (refusal == nil || refusal.Reason == string(gate.NotPublished))
		if isSearched && w.Verdict(w.opts.Identifier).Entry != nil {
			if err := w.search(ctx, wasUsed); err != nil {
				w.warn("the entry that names the URL cannot be remembered: " + problem.Describe(err))
			}
		}
		w.followListing(ctx)
		noteSearched()
		sleepUntil(ctx, ctx, now().Add(wait))
	}
}

// AwaitFirstSearch waits briefly for the very first search, if the policy may deny the entry that it finds.
func (w *Watcher) AwaitFirstSearch(ctx context.Context) {
	if w.listing.searched == nil || !w.inForce().Policy.HasDenials() {
		return
	}
	select {
	case <-w.listing.searched:
	case <-time.After(briefWait):
	case <-ctx.Done():
	}
}

// signedCards is the policy of a search, which so fetches nothing for an unsigned site.
const signedCards = `{version: 1, rules: [{match: {type: [` + mediatype.MCPCard + `]}, require: {covers: release}}]}`

// firstSearchTime is how long the very first search may outlast a client, since what it finds counts for more.
const firstSearchTime = time.Second

func (w *Watcher) search(client context.Context, wasUsed bool) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(client))
	defer cancel()
	var overtime time.Duration
	if w.listingRecord().Since.IsZero() {
		overtime = firstSearchTime
	}
	defer context.AfterFunc(client, func() { time.AfterFunc(overtime, cancel) })()

	sources := domainsOf(w.opts.Bare.Host)
	if len(sources) == 0 {
		return nil
	}
	rules := *w.inForce()
	rules.Policy, _ = policy.Parse([]byte(signedCards)) // a test has it parsed
	rules.Keep = func(*catalog.Entry) bool { return false }
	g, err := gate.New(rules)
	if err != nil {
		return err
	}
	var found []gate.Entry
	if result, err := g.Decide(ctx, sources...); err == nil {
		found = slices.DeleteFunc(result.Allowed, func(e gate.Entry) bool { return !w.isNamedBy(e) })
	}
	return w.state.EditServer(ctx, firstuse.OfListing(w.opts.Bare.Server), func(r *firstuse.Record) error {
		r.WasUnlisted = r.WasUnlisted || r.Entry == "" && (wasUsed || len(found) == 0)
		if len(found) > 0 {
			r.Entry = strings.Clone(found[0].Identifier)
		}
		return nil
	})
}

// domainsOf returns a host and each domain above it, up to the one that was registered.
func domainsOf(host string) (sources []gate.Source) {
	registered, err := publicsuffix.EffectiveTLDPlusOne(host)
	if err != nil || origin.IsLoopback(host) || origin.EndsInNumber(host) {
		return nil
	}
	for ; origin.Within(host, registered); _, host, _ = strings.Cut(host, ".") {
		sources = append(sources, gate.Source{Name: host})
	}
	return sources
}
