package series

import (
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
)

func TestSuccessor(t *testing.T) {
	digest := func(name string) catalog.Digest { return catalog.Sum([]byte(name)) }
	hour := func(n int) time.Time { return time.Date(2026, 1, 1, n, 0, 0, 0, time.UTC) }
	log := []Release{
		{"main", digest("a"), hour(5)},
		{"main", digest("a"), hour(5)},
		{"labs", digest("b"), hour(6)},
		{"main", digest("c"), hour(2)},
		{"main", digest("a"), hour(7)},
	}
	main, labs, both := []string{"main"}, []string{"labs"}, []string{"main", "labs"}
	for name, test := range map[string]struct {
		candidate Candidate
		want      int
	}{
		"the log's order outranks the dates":     {Candidate{main, digest("a"), hour(5)}, 3},
		"any of the series counts":               {Candidate{both, digest("a"), hour(5)}, 2},
		"another series does not count":          {Candidate{labs, digest("b"), hour(6)}, -1},
		"an unlogged manifest goes by its date":  {Candidate{main, digest("x"), hour(6)}, 4},
		"an equal date is not later":             {Candidate{main, digest("x"), hour(7)}, -1},
		"any release supersedes an unsigned one": {Candidate{Series: labs}, 2},
	} {
		if got := test.candidate.Successor(log); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}
