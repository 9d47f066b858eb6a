package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/publish"
)

// projectFlags name the project of add and release. They come from ardsign.yaml.
type projectFlags struct{ domain, site string }

func (f *projectFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.domain, "domain", "", "the `DOMAIN` that serves the site")
	cmd.Flags().StringVar(&f.site, "site", "", siteUsage)
	config.ReadByDefault(cmd, publish.ConfigFile)
}

const siteUsage = "the `DIR` that you deploy"

func (f *projectFlags) open(cmd *cobra.Command) (*publish.Project, error) {
	return publish.Open(filepath.Dir(config.Path(cmd)), f.domain, f.site)
}
