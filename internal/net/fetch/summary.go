package fetch

import (
	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
)

// A summary is all that a call which wants only a digest learns of a body. A whole archive
// keeps it in place of a large one, since the reports of a thousand vendors would not fit.
type summary struct {
	Size int64 `json:"size"`
	// Digest is empty for a body that is past the call's limit.
	Digest catalog.Digest `json:"digest,omitempty"`
	HTML   bool           `json:"html,omitzero"`
}

// isSummed reports whether only the summary is kept of a body of some size. s is nil if the body itself is wanted.
func (s *summary) isSummed(size int64) bool { return s != nil && size > limit.EvidenceSummed.Max }

// useSummary fills in a from the summary that a replay has given to c.
func (c *call) useSummary(a *answer) error {
	s := c.summary
	a.size, a.digest, a.HTML, a.complete = s.Size, s.Digest, s.HTML, s.Digest != ""
	if a.size <= c.Limit.Max && !c.takesDigest(a) {
		return errNotArchived // it was read under a lower limit, or with another algorithm
	}
	return nil
}
