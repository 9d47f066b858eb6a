package gateway

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/index"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// keepIndexed builds a new index whenever the allowed entries change, until ctx ends.
func (g *Gateway) keepIndexed(ctx context.Context) {
	for ctx.Err() == nil {
		// These come before reading the entries, so that no change is missed.
		allTried := g.watcher.Ready()
		isComplete := isClosed(allTried)
		changed := g.watcher.Changed()
		start := time.Now()
		if err := g.reindex(ctx); err != nil {
			if ctx.Err() == nil {
				g.log.Error("the registry is out of date", errorAttr(err))
			}
			sleepUntil(ctx, time.Now().Add(time.Second))
			continue
		}
		if isComplete {
			g.becomeReady()
			allTried = nil // from now on, only a change calls for a new index
		}
		g.closeRelays(func(identifier string) bool { return !g.watcher.Verdict(identifier).Known })

		// With many sources, changes come one after another. Resting for as long
		// as it worked leaves at least half of a core to everything else.
		rested := time.Now().Add(time.Since(start))
		select {
		case <-changed:
		case <-allTried:
		case <-ctx.Done():
		}
		sleepUntil(ctx, rested)
	}
}

func (g *Gateway) becomeReady() {
	wasReady := g.ready.Swap(true)
	if !wasReady {
		g.warnOfUnusedCredentials()
		g.log.Info("ready")
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func sleepUntil(ctx context.Context, end time.Time) {
	select {
	case <-time.After(time.Until(end)):
	case <-ctx.Done():
	}
}

func (g *Gateway) reindex(ctx context.Context) error {
	entries := g.listing.update(&gate.Result{Allowed: g.watcher.Allowed()})
	next, err := index.New(ctx, entries)
	if err != nil {
		return err
	}
	g.metrics.entries.Set(float64(len(entries)))
	return g.index.Swap(next)
}

// A listing holds the registry's entries, each under a digest of all that it
// was made from. Most are the same from one index to the next, and are shared.
type listing map[[sha256.Size]byte]*index.Entry

// update returns what the registry shows of a result: the newest allowed
// version of each resource, which is the one that is relayed to.
func (l *listing) update(result *gate.Result) []*index.Entry {
	newest := result.Newest()
	entries := make([]*index.Entry, len(newest))
	updated := make(listing, len(newest))
	for i := range newest {
		e := &newest[i]
		key := listingKey(e)
		entries[i] = (*l)[key]
		if entries[i] == nil {
			entries[i] = indexEntry(e)
		}
		updated[key] = entries[i]
	}
	*l = updated
	return entries
}

func listingKey(e *gate.Entry) [sha256.Size]byte {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %t %q\n", e.Signer, e.Signed.Coverage(), e.Signed.Covers("url"), e.ReadAs)
	for _, a := range e.Attestations {
		fmt.Fprintf(hash, "%q %q %q %q\n", a.Type, a.Issuer, a.Digest, a.URI)
	}
	fmt.Fprint(hash, e.JSON)
	return [sha256.Size]byte(hash.Sum(nil))
}

func indexEntry(e *gate.Entry) *index.Entry {
	card, _ := jsondoc.Parse(e.Artifact) // an entry that has none is found by its own words
	return index.NewEntry(index.Facts{
		Identifier:   e.Identifier,
		Type:         e.Type,
		Version:      e.Version,
		JSON:         e.JSON,
		Vouched:      vouched(e),
		Card:         card.Root,
		Signer:       e.Signer,
		Attestations: e.Attestations,
	})
}

// vouched returns the members of an entry that its publisher signed, or that a person approved.
func vouched(e *gate.Entry) jsondoc.Value {
	if e.Signer == "" {
		return jsondoc.Value(e.Claimed)
	}
	return jsondoc.Value(e.Signed.JSON())
}
