package audit

import (
	"context"
	"errors"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// ErrNoRecord is wrapped by the error for a [Query] that no record meets.
var ErrNoRecord = errors.New("the log holds nothing")

// A Query picks one of a host's records: the last release that meets it or, if
// there is none, the last observation. The zero Query is met by all.
type Query struct {
	// Index, if set, is that of the leaf in the current log.
	Index *uint64
	// Until, if set, is the latest time at which it was logged.
	Until *time.Time
	// URL, if set, is the one that it is logged under.
	URL string
}

func (q Query) isMetBy(l indexedLeaf) bool {
	return (q.Index == nil || l.Index == *q.Index) &&
		(q.Until == nil || !l.Leaf.Time.After(*q.Until)) &&
		(q.URL == "" || l.Leaf.URL == q.URL)
}

// A Record is one manifest out of a history.
type Record struct {
	// Release has the leaf and its verdict, and is compared with nothing.
	Release Release
	// Manifest has its signature. The log keeps the signed value, so the author's layout is gone.
	Manifest *catalog.Manifest
	// URLs counts the host's manifest URLs that could have been picked from.
	URLs int
}

// Find returns one record of a domain, and reads the blobs of no other. A
// record that is picked by its index costs a few requests in a log of any size.
func (a *Auditor) Find(ctx context.Context, host string, q Query) (Record, error) {
	if err := checkDomains(host); err != nil {
		return Record{}, err
	}
	ctx, _ = fetch.Begin(ctx)
	p, err := a.begin(ctx)
	if err != nil {
		return Record{}, err
	}
	h, err := p.candidates(ctx, host, q)
	if err != nil {
		return Record{}, err
	}
	var picked indexedLeaf
	urls := map[string]bool{}
	for _, l := range h.Leaves {
		if q.isMetBy(l) && (l.isRelease() || !picked.isRelease()) {
			picked = l
			urls[l.Leaf.URL] = true
		}
	}
	if len(urls) == 0 {
		return Record{}, problem.Refused.Errorf("%w of %s", ErrNoRecord, host)
	}

	r, source, err := a.loadFor(ctx, h, picked)
	if err != nil {
		return Record{}, err
	}
	release := newRelease(picked)
	release.setVerdict(r, r.verifier.Snapshot(ctx, r.manifest, source))
	if r.flaw != nil {
		release.markUnreadable(r.flaw)
	}
	p.commit()
	return Record{release, r.manifest, len(urls)}, nil
}

// candidates returns those of a host's leaves that a query needs.
func (p *pass) candidates(ctx context.Context, host string, q Query) (*hostState, error) {
	if q.Index != nil {
		if *q.Index >= p.checkpoint.Size {
			return new(hostState), nil
		}
		data, err := p.Log.Leaf(ctx, p.checkpoint, *q.Index)
		if err != nil {
			return nil, err
		}
		l, err := parseLeaf(*q.Index, data)
		if err != nil || !origin.SameSite(l.Leaf.Host, host) {
			return new(hostState), err
		}
		if l.isRelease() || !p.isSignedBySVID(ctx, l) {
			return &hostState{Leaves: []indexedLeaf{l}}, nil
		}
	}
	if err := p.scan(ctx, host); err != nil || q.Index != nil {
		return p.state.host(host), err
	}
	h, _, err := p.withFormer(ctx, host)
	return h, err
}

// isSignedBySVID reports whether the verdict on an observation may rest on the
// time of a release, which would have to be sought among all leaves.
func (p *pass) isSignedBySVID(ctx context.Context, l indexedLeaf) bool {
	r, err := p.load(ctx, l, nil)
	if err != nil {
		return false // the caller meets the same error
	}
	snapshot := claims.Snapshot(r.manifest)
	return snapshot != nil && identity.ProfileOf(snapshot.Signer).Certified()
}
