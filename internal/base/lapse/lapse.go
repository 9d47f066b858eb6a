// Package lapse holds the rules for the end of a signature, an attestation or an exception. The zero time is no end.
package lapse

import "time"

// Notice is how long before it an end is announced.
const Notice = 14 * 24 * time.Hour

// Outlasts reports whether the end a comes after b.
func Outlasts(a, b time.Time) bool { return !Earliest(a, b).Equal(a) }

// Earliest returns the earlier of two ends.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
