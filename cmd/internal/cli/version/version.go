// Package version says which build of a command is running.
package version

import "runtime/debug"

// release is set by scripts/release.
var release string

// String returns the release's version, or else the tag or commit that the go command recorded.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
