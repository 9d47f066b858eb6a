package series

import (
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
)

// A Release is a manifest that its publisher is known to have issued: a log's
// leaf, or a verified snapshot that a consumer remembers.
type Release struct {
	Series   string
	Manifest catalog.Digest
	Time     time.Time
}

// A Candidate is a manifest that may have been superseded.
type Candidate struct {
	// Series lists every series that the manifest stands for: that of the URL
	// that it names, and those of the URLs that serve it.
	Series []string
	// Manifest and IssuedAt are zero for a manifest without a verified
	// snapshot, which every release in one of its series supersedes.
	Manifest catalog.Digest
	IssuedAt time.Time
}

// SupersededBy reports whether r is in one of c's series and is dated after c.
// It is the rule for releases that have no order but their dates.
func (c Candidate) SupersededBy(r Release) bool {
	return slices.Contains(c.Series, r.Series) && r.Time.After(c.IssuedAt)
}

// Successor returns the position of the first release that supersedes c, or -1.
// The releases are those of c's publisher, in a log's order. If they include c,
// that order decides. Otherwise [Candidate.SupersededBy] does.
func (c Candidate) Successor(releases []Release) int {
	// The first position counts, so that logging an old release again does not make it new.
	own := slices.IndexFunc(releases, func(r Release) bool { return r.Manifest == c.Manifest })
	if own < 0 {
		return slices.IndexFunc(releases, c.SupersededBy)
	}
	for i := own + 1; i < len(releases); i++ {
		r := releases[i]
		if r.Manifest != c.Manifest && slices.Contains(c.Series, r.Series) {
			return i
		}
	}
	return -1
}
