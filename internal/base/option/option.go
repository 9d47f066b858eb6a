// Package option names, in a message or a hint, a setting that the reader can change.
//
// A Go program's user reads "option AllowUnpinned", and a command's user reads
// "--allow-unpinned". A [Name] is spelled as it is formatted, so no finished
// message is searched, and a publisher's text in it stays as it was signed.
package option

// A Name is the Go field of a setting. Format it with %s.
type Name string

var spell = func(n Name) string { return "option " + string(n) }

// String returns the name as this program's user knows the setting.
func (n Name) String() string { return spell(n) }

// SpellWith sets how this program names settings. Call it before any message is made.
func SpellWith(f func(Name) string) { spell = f }
