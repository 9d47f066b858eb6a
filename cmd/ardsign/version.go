package main

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by scripts/release.
var version string

// A build says what is running.
type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  ardsign version",
		Args:    exactArgs(),
		RunE: func(*cobra.Command, []string) error {
			b := build{toolVersion(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			if a.json {
				return a.printJSON(b)
			}
			a.printf("ardsign %s %s %s", b.Version, b.Go, b.Platform)
			return nil
		},
	}
	a.addJSONFlag(cmd)
	return cmd
}

func toolVersion() string { return cmp.Or(version, moduleVersion()) }

// moduleVersion returns the tag or commit that the go command recorded.
func moduleVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
