package main

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/version"
)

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
			b := build{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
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
