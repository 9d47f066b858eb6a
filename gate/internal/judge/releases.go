package judge

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/tlog"
)

// A releaseIndex holds the releases of a log. It outlives a run, so that the
// next reads only the leaves that are new. It is safe for concurrent use.
type releaseIndex struct {
	mu         sync.Mutex
	checkpoint tlog.Checkpoint
	byHost     map[string][]*release // in the log's order
}

type release struct {
	index    uint64
	url      string // as state.Key spells it
	manifest catalog.Digest
	time     time.Time
	// withdrawn is read from the manifest when it is first needed.
	withdrawn []claims.Withdrawal
	isRead    bool
}

// update reads the leaves that the log has gained.
func (x *releaseIndex) update(ctx context.Context, log *tlog.Reader, trusted *tlog.Policy) error {
	c, err := log.Checkpoint(ctx, trusted)
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	switch old := x.checkpoint; {
	case c.Size < old.Size:
		return nil // a stale cache tells nothing that the index lacks
	case c.Size == old.Size && bytes.Equal(c.Root, old.Root):
		return nil
	case old.Size > 0:
		if err := log.Consistent(ctx, old, c); err != nil {
			return err
		}
	}

	added := map[string][]*release{}
	err = log.Leaves(ctx, c, x.checkpoint.Size, func(index uint64, data []byte) error {
		leaf, err := tlog.ParseLeaf(data)
		if err != nil {
			// It may be the release that withdraws something.
			return problem.Refused.Errorf("leaf %d: %w", index, err)
		}
		if leaf.Kind == tlog.Release {
			r := &release{index: index, url: state.MainKey(leaf.Host), manifest: leaf.Manifest, time: leaf.Time}
			if leaf.URL != "" {
				r.url = state.Key(leaf.URL)
			}
			added[leaf.Host] = append(added[leaf.Host], r)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if x.byHost == nil {
		x.byHost = map[string][]*release{}
	}
	for host, releases := range added {
		x.byHost[host] = append(x.byHost[host], releases...)
	}
	x.checkpoint = c
	return nil
}

// successor returns the first release that replaced a manifest: under its own
// name, or at a place where it is served.
func (x *releaseIndex) successor(s state.Sighting) (release, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	releases := x.byHost[s.Publisher]
	urls := append([]string{s.Name}, s.Places...)
	isLater := func(r *release) bool { return r.time.After(s.IssuedAt) }
	// Where the log has the manifest, its order counts, and not the clocks.
	if i := slices.IndexFunc(releases, func(r *release) bool { return r.manifest == s.Digest }); i >= 0 {
		own := releases[i]
		isLater = func(r *release) bool { return r.index > own.index && r.manifest != own.manifest }
	}
	for _, r := range releases {
		if isLater(r) && slices.Contains(urls, r.url) {
			return *r, true
		}
	}
	return release{}, false
}

// withdrawn returns what the newest release of each of a host's manifests
// withdraws. That the host signed them is the log's word, which can only refuse more.
func (x *releaseIndex) withdrawn(ctx context.Context, log *tlog.Reader, host string) ([]claims.Withdrawal, error) {
	var all []claims.Withdrawal
	for _, r := range x.newest(host) {
		list, err := x.read(ctx, log, host, r)
		if err != nil {
			return all, fmt.Errorf("release %d: %w", r.index, err)
		}
		all = append(all, list...)
	}
	return all, nil
}

func (x *releaseIndex) newest(host string) []*release {
	x.mu.Lock()
	defer x.mu.Unlock()
	byURL := map[string]*release{}
	for _, r := range x.byHost[host] {
		byURL[r.url] = r
	}
	var newest []*release
	for _, url := range slices.Sorted(maps.Keys(byURL)) {
		newest = append(newest, byURL[url])
	}
	return newest
}

func (x *releaseIndex) read(
	ctx context.Context, log *tlog.Reader, host string, r *release,
) ([]claims.Withdrawal, error) {
	x.mu.Lock()
	list, isRead := r.withdrawn, r.isRead
	x.mu.Unlock()
	if isRead {
		return list, nil
	}

	data, err := log.Blob(ctx, r.manifest)
	if err != nil {
		return nil, err
	}
	m, err := catalog.Parse(data)
	if err != nil {
		return nil, problem.Refused.Errorf("its manifest is unreadable: %w", err)
	}
	list = ownWithdrawals(m, host)

	x.mu.Lock()
	defer x.mu.Unlock()
	r.withdrawn, r.isRead = list, true
	return list, nil
}
