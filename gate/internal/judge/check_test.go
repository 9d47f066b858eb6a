package judge

import (
	"testing"
	"time"
)

func TestAFailureWinsThenAnUnknownThenTheFirstEnd(t *testing.T) {
	soon, later := check{result: pass, until: time.Unix(1, 0)}, check{result: pass, until: time.Unix(2, 0)}
	down, withdrawn := unavailable(HistoryUnavailable, "down"), invalid(Withdrawn, "gone")
	for _, c := range []struct{ got, want check }{
		{combine(passed, later, soon, passed), soon},
		{combine(soon, down, unavailable(ManifestUnavailable, "too"), later), down},
		{combine(down, withdrawn, check{}, passed), withdrawn},
		{combine(passed, check{}), check{}},
	} {
		if c.got != c.want {
			t.Errorf("got %+v, want %+v", c.got, c.want)
		}
	}
}

func TestAZeroValueAllowsNothing(t *testing.T) {
	for _, r := range []*Ruling{{}, {standing: passed}, {policy: passed}} {
		if _, isAllowed := r.Allowed(); isAllowed {
			t.Errorf("%+v is allowed", r)
		}
	}
}
