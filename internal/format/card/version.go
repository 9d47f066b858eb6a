package card

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/verify"
)

// A Version places a release among the others of its entry.
type Version struct {
	Name string
	// UpdatedAt is zero if it does not count, as for a numbered version.
	UpdatedAt time.Time
}

// VersionOf returns that of an entry. Its updatedAt does not count if the publisher's signature
// leaves it out. An entry with no such signature is either approved as a whole, or refused.
func VersionOf(entry *verify.Entry) Version {
	e, isLeftOut := entry.Claimed(), entry.Authentic() && !entry.Signed().Covers("updatedAt")
	v := Version{Name: e.Version()}
	if e.UpdatedAt() == "" || isLeftOut || IsNumbered(v.Name) && !digitsOfCommit().MatchString(v.Name) {
		return v
	}
	updatedAt := strings.Replace(strings.ToUpper(e.UpdatedAt()), " ", "T", 1)
	// A time with no zone is in UTC.
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateOnly} {
		if at, err := time.Parse(layout, updatedAt); err == nil {
			v.UpdatedAt = at
		}
	}
	return v
}

// Compare is the one order in which releases are served: it is positive if v is the later.
// Numbered versions go by [Newer]. All others are older than those, and go by UpdatedAt first.
// No pair goes by its dates if one is numbered, since three releases could then form a circle.
func (v Version) Compare(other Version) int {
	order := cmp.Or(cmp.Compare(v.rank(), other.rank()), v.UpdatedAt.Compare(other.UpdatedAt))
	switch {
	case order != 0:
		return order
	case Newer(v.Name, other.Name):
		return 1
	case Newer(other.Name, v.Name):
		return -1
	}
	return 0
}

// After reports whether v is later than other.
func (v Version) After(other Version) bool { return v.Compare(other) > 0 }

func (v Version) rank() int {
	switch {
	case v.Name == "":
		return 0
	case IsNumbered(v.Name) && v.UpdatedAt.IsZero():
		return 2
	}
	return 1
}

// IsNumbered reports whether a version has an order of its own: it is like
// a semantic version, or is a date with its year first.
func IsNumbered(version string) bool {
	return numbered().MatchString(version) && !yearLast().MatchString(version)
}

// Newer reports whether version a comes after version b. It orders semantic
// versions as SemVer does, except that rc10 follows rc9, and has a place for
// all else that publishers write: v2, 1.2.3.4, 2026-01-31. A version that starts
// with no number is older than any that does, and "" is the oldest.
func Newer(a, b string) bool {
	if a == "" || b == "" {
		return a != ""
	}
	releaseA, suffixA := splitVersion(a)
	releaseB, suffixB := splitVersion(b)
	if order := slices.CompareFunc(releaseA, releaseB, compareField); order != 0 {
		return order > 0
	}
	if len(suffixA) == 0 || len(suffixB) == 0 {
		return len(suffixB) > 0 // a release follows its pre-releases
	}
	return slices.CompareFunc(suffixA, suffixB, compareField) > 0
}

var (
	numbered = lazy.Regexp(`^[vV]?(\d+(\.\d|\+|$)|\d{4}-\d\d?\b)`)
	yearLast = lazy.Regexp(`^\d\d\.\d\d\.20\d\d$`)
	// About one short hash in 27 has no letter.
	digitsOfCommit = lazy.Regexp(`^\d{7,}$`)
	releaseNumbers = lazy.Regexp(`^[vV]?([0-9]+(\.[0-9]+)*)`)
	versionField   = lazy.Regexp(`[0-9]+|[^0-9._-]+`)
)

// splitVersion returns a version's leading numbers, and the fields that follow.
func splitVersion(version string) (release, suffix []string) {
	version, _, _ = strings.Cut(version, "+") // build metadata has no order
	if match := releaseNumbers().FindStringSubmatch(version); match != nil {
		release = strings.Split(match[1], ".")
		version = version[len(match[0]):]
	}
	// 1.2 is 1.2.0.
	for len(release) > 1 && strings.Trim(release[len(release)-1], "0") == "" {
		release = release[:len(release)-1]
	}
	return release, versionField().FindAllString(version, -1)
}

// compareField orders numbers of any length by value, and before words.
func compareField(a, b string) int {
	switch {
	case isNumber(a) && isNumber(b):
		a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
		return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
	case isNumber(a):
		return -1
	case isNumber(b):
		return 1
	}
	return strings.Compare(a, b)
}

func isNumber(field string) bool { return '0' <= field[0] && field[0] <= '9' }
