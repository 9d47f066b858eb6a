// Package option names, in a message or a hint, a setting that the reader can change.
//
// A Go program's user reads "option AllowUnpinned", and a command's user reads
// "--allow-unpinned". A [Name] is spelled as it is formatted, so no finished
// message is searched, and a publisher's text in it stays as it was signed.
package option

import "sync/atomic"

// A Name is the Go field of a setting. Format it with %s.
type Name string

var spelling atomic.Pointer[func(Name) string]

// String returns the name as this program's user knows the setting.
func (n Name) String() string {
	if spell := spelling.Load(); spell != nil {
		return (*spell)(n)
	}
	return "option " + string(n)
}

// SpellWith sets how this program names settings, in the messages that are made from now on.
func SpellWith(spell func(Name) string) { spelling.Store(&spell) }
