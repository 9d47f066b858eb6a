package audit

import (
	"context"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// needsObservation reports whether a served manifest, or what was fetched of its
// artifacts, differs from the log's last record of its series.
func (v *visit) needsObservation(s *served, fetched map[string][]byte) bool {
	if v.opts.Record == nil {
		return false
	}
	// Twins share their series, so only the bare name is recorded where both are watched.
	if site := origin.Site(v.host); site != v.host && slices.Contains(v.hosts, site) {
		return false
	}
	// A release is not recorded while its successor may be on the way to the site.
	if next, replaced := v.hostPass.successor(s, v.site); replaced && v.withinGrace(next.Leaf.Time) {
		return false
	}
	for _, l := range slices.Backward(v.hostPass.Leaves) {
		switch {
		case l.isRelease() && slices.Contains(s.series(v.host), l.series()):
			return l.Leaf.Manifest != s.digest
		case !l.isRelease() && l.series() == seriesOf(v.host, s.url):
			return l.Leaf.Manifest != s.digest || !keepsAll(v.hostPass.known().Manifests[l.series()], fetched)
		}
	}
	return true
}

// keepsAll reports whether an observation, which may be nil, kept all that was fetched now.
func keepsAll(observed *manifestFacts, fetched map[string][]byte) bool {
	for url, data := range fetched {
		if observed == nil {
			return false
		}
		digest := catalog.Sum(data)
		_, kept := slices.BinarySearch(observed.Artifacts, digest)
		// For an unpinned artifact the URL counts too, since the observation may have these bytes from another.
		if served, unpinned := observed.Served[shorten(url)]; unpinned {
			kept = served == digest
		}
		if !kept {
			return false
		}
	}
	return true
}

func (v *visit) observe(ctx context.Context, s *served, m *catalog.Manifest, fetched map[string][]byte) error {
	// Each observation is read back and reported, so those of a pass are bounded together.
	size := min(int64(len(m.Text())+entryWeight*s.entries), limit.ObservedPerPass.Max)
	if !v.observed.TryAcquire(size) {
		return problem.Unavailable.Errorf("%w", limit.ObservedPerPass.Exceeded()).WithHint("a later run records it")
	}
	return v.opts.Record(ctx, v.host, s.url, m, fetched)
}
