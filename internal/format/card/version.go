package card

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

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
	releaseNumbers = regexp.MustCompile(`^[vV]?([0-9]+(\.[0-9]+)*)`)
	versionField   = regexp.MustCompile(`[0-9]+|[^0-9._-]+`)
)

// splitVersion returns a version's leading numbers, and the fields that follow.
func splitVersion(version string) (release, suffix []string) {
	version, _, _ = strings.Cut(version, "+") // build metadata has no order
	if match := releaseNumbers.FindStringSubmatch(version); match != nil {
		release = strings.Split(match[1], ".")
		version = version[len(match[0]):]
	}
	// 1.2 is 1.2.0.
	for len(release) > 1 && strings.Trim(release[len(release)-1], "0") == "" {
		release = release[:len(release)-1]
	}
	return release, versionField.FindAllString(version, -1)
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
