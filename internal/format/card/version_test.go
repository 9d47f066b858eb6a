package card

import (
	"cmp"
	"testing"
	"time"
)

func TestNewer(t *testing.T) {
	// Oldest first. Those on one line are equal.
	order := [][]string{
		{""},
		{"latest"},
		{"0.9", "0.9.0"},
		{"1.0.0-1"},
		{"1.0.0-alpha"},
		{"1.0.0-alpha.1"},
		{"1.0.0-alpha.beta"},
		{"1.0.0-rc9", "1.0.0rc9"},
		{"1.0.0-rc.10"},
		{"1.0.0", "v1", "1.0.0+build.5"},
		{"1.9.0"},
		{"1.10.0"},
		{"1.10.0.1"},
		{"2026-01-31"},
		{"2026-02-01"},
		{"99999999999999999999.0"},
	}
	for i, line := range order {
		for j, otherLine := range order {
			for _, a := range line {
				for _, b := range otherLine {
					if got := Newer(a, b); got != (i > j) {
						t.Errorf("Newer(%q, %q) = %v", a, b, got)
					}
				}
			}
		}
	}
}

func TestCompare(t *testing.T) {
	day := func(n int) time.Time { return time.Date(2026, 1, n, 0, 0, 0, 0, time.UTC) }
	oldestFirst := []Version{
		{"", day(9)}, {Name: "latest"}, {Name: "9f31c07"},
		{"9e00000", day(1)}, {"8123456", day(2)}, {"spring", day(3)}, {"2b8e4d1", day(3)},
		{Name: "0.9.0"}, {Name: "v1.10"}, {Name: "2026-01-31"}, {Name: "20260131"},
	}
	for i, a := range oldestFirst {
		for j, b := range oldestFirst {
			if got := a.Compare(b); got != cmp.Compare(i, j) {
				t.Errorf("%v against %v: got %d", a, b, got)
			}
		}
	}
}
