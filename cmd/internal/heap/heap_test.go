package heap

import (
	"runtime/debug"
	"testing"
)

func TestPercent(t *testing.T) {
	for live, want := range map[uint64]int{0: 100, 100: 100, 200: 50, 400: 25, 10_000: 20} {
		if got := percent(live, 100); got != want {
			t.Errorf("a heap of %d may grow by %d%%, want %d%%", live, got, want)
		}
	}
}

func TestTheUsersGOGCIsKept(t *testing.T) {
	t.Setenv("GOGC", "50")
	before := debug.SetGCPercent(50)
	Pace(1)
	if got := debug.SetGCPercent(before); got != 50 {
		t.Errorf("GOGC went from 50 to %d", got)
	}
}
