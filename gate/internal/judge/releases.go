package judge

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/log/series"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// A releaseIndex holds the releases of a log. It outlives a run, so that the
// next reads only the leaves that are new. It is safe for concurrent use.
type releaseIndex struct {
	// updating guards checkpoint and its leaves, and is held while leaves are fetched.
	updating   sync.Mutex
	checkpoint tlog.Checkpoint
	leaves     tlog.Prefix

	// mu guards byHost, and is never held across a request.
	mu     sync.Mutex
	byHost map[string]hostReleases
}

// hostReleases are those of one publisher.
type hostReleases struct {
	// releases are in the log's order, and indexes are their places in the log.
	releases []series.Release
	indexes  []uint64
	// withdrawn holds, by series, the list of the newest release whose manifest has been read.
	withdrawn map[string]loggedWithdrawals
}

type loggedWithdrawals struct {
	index uint64
	list  []claims.Withdrawal
}

// update reads the leaves that the log has gained. The first update begins with those that st has.
func (x *releaseIndex) update(ctx context.Context, log *tlog.Reader, trusted *tlog.Policy, st *state.State) error {
	c, err := log.Checkpoint(ctx, trusted)
	if err != nil {
		return err
	}
	x.updating.Lock()
	defer x.updating.Unlock()
	switch old := x.checkpoint; {
	case c.Size < old.Size:
		// A stale cache tells nothing that the index lacks, but a shorter fork may.
		return log.Consistent(ctx, x.leaves[:c.Size].Checkpoint(), c)
	case c.Size == old.Size && bytes.Equal(c.Root, old.Root):
		return nil
	case old.Size > 0:
		if err := log.Consistent(ctx, old, c); err != nil {
			return err
		}
	}

	var added []tlog.Leaf
	leaves := x.leaves
	visit := func(index uint64, data []byte) error {
		leaf, err := tlog.ParseLeaf(data)
		if err != nil {
			// The leaf may be the release that withdraws something.
			return problem.Refused.Errorf("leaf %d: %w", index, err)
		}
		added, leaves = append(added, leaf), leaves.Append(data)
		return nil
	}
	// Evidence must hold every leaf, since its replay has no state's folder.
	if len(leaves) > 0 || fetch.IsWhole(ctx) {
		err = log.Leaves(ctx, c, x.checkpoint.Size, visit)
	} else {
		err = readAllLeaves(ctx, log, c, st.LeafFile(c.Origin), visit)
	}
	if err != nil {
		return err
	}
	x.add(x.checkpoint.Size, added)
	x.checkpoint, x.leaves = c, leaves
	return nil
}

func (x *releaseIndex) add(first uint64, leaves []tlog.Leaf) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byHost == nil {
		x.byHost = map[string]hostReleases{}
	}
	for i, leaf := range leaves {
		if leaf.Kind != tlog.Release {
			continue
		}
		r := series.Release{Series: state.MainKey(leaf.Host), Manifest: leaf.Manifest, Time: leaf.Time}
		if leaf.URL != "" {
			r.Series = state.Key(leaf.URL)
		}
		host, isKnown := x.byHost[leaf.Host]
		if !isKnown {
			host.withdrawn = map[string]loggedWithdrawals{}
		}
		host.releases, host.indexes = append(host.releases, r), append(host.indexes, first+uint64(i))
		x.byHost[leaf.Host] = host
	}
}

// successor returns the first release that superseded a manifest, under either of
// its site's names, and its index in the log.
func (x *releaseIndex) successor(o state.Observation) (first series.Release, index uint64, found bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, name := range origin.SiteNames(o.Publisher) {
		host := x.byHost[name]
		i := o.Candidate().Successor(host.releases)
		counts := name == o.Publisher || !o.IgnoresTwin
		if i >= 0 && counts && (!found || host.indexes[i] < index) {
			first, index, found = host.releases[i], host.indexes[i], true
		}
	}
	return first, index, found
}

// readWithdrawals reads the manifest of the newest release in each of a host's series.
// That the host signed them is the log's word, which can only refuse more.
func (x *releaseIndex) readWithdrawals(ctx context.Context, log *tlog.Reader, name string) error {
	host, unread := x.unread(name)
	for _, i := range unread {
		release, index := host.releases[i], host.indexes[i]
		data, err := log.Blob(ctx, release.Manifest)
		if err != nil {
			return fmt.Errorf("release %d: %w", index, err)
		}
		m, err := catalog.Parse(data)
		if err != nil {
			return problem.Refused.Errorf("release %d: its manifest is unreadable: %w", index, err)
		}
		x.mu.Lock()
		if host.withdrawn[release.Series].index <= index {
			host.withdrawn[release.Series] = loggedWithdrawals{index, ownWithdrawals(m, name)}
		}
		x.mu.Unlock()
	}
	return nil
}

// unread returns a host's releases, and the positions of the newest whose manifests have not been read.
func (x *releaseIndex) unread(name string) (hostReleases, []int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	host := x.byHost[name]
	newest := map[string]int{}
	for i, r := range host.releases {
		newest[r.Series] = i
	}
	maps.DeleteFunc(newest, func(name string, i int) bool {
		read, isRead := host.withdrawn[name]
		return isRead && read.index == host.indexes[i]
	})
	return host, slices.Sorted(maps.Values(newest))
}

// withdrawn returns what the log is known to withdraw for a host. It makes no request.
func (x *releaseIndex) withdrawn(name string) []claims.Withdrawal {
	x.mu.Lock()
	defer x.mu.Unlock()
	lists := x.byHost[name].withdrawn
	var all []claims.Withdrawal
	for _, key := range slices.Sorted(maps.Keys(lists)) {
		all = append(all, lists[key].list...)
	}
	return all
}
