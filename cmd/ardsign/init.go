package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/publish"
)

func initCommand(a *app) *cobra.Command {
	var (
		o    publish.InitOptions
		site string
	)
	cmd := &cobra.Command{
		Use:   "init DOMAIN --site DIR",
		Short: "Set up a site for signing: keys, DID document, log and settings",
		Long: `Make a signing key, a DID document and a transparency log for a site, and write
ardsign.yaml, ardsign.claims.yaml and log.vkey here. Commit those. The private
keys go in .ardsign/, which git ignores, and never in the site.

The entries and keys that the site has, in its folder or deployed, are adopted.
Nothing is overwritten. If the command is interrupted, run it again.`,
		Example: `  ardsign init acme.example --site site
  ardsign init acme.example --site public --key hashivault://release`,
		Args: exactArgs("DOMAIN"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.initSite(cmd.Context(), args[0], site, o) },
	}
	fs := cmd.Flags()
	fs.StringVar(&site, "site", "", siteUsage)
	fs.StringVar(&o.Key, "key", "", "sign with the key at `REF`, and make none")
	fs.StringVar(&o.Keys.SVID, "svid", "", svidUsage)
	fs.StringVar(&o.LogKey, "log-key", "", "continue the log whose private key is in this `FILE`, or env://NAME")
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.None)
	help.Essential(cmd, "site", "key", "svid", "log-key", "offline", "json")
	require(cmd, "site")
	return cmd
}

func (a *app) initSite(ctx context.Context, domain, site string, o publish.InitOptions) error {
	project, err := publish.Open(".", domain, site)
	if err != nil {
		return err
	}
	o.Keys.Password, o.Keys.Timeout = a.password, a.net.Timeout
	network, err := a.network()
	if err != nil {
		return err
	}
	steps, notes, err := project.Init(ctx, network, o)
	a.printNotes(notes)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(struct {
			Domain string         `json:"domain"`
			State  string         `json:"state"`
			Steps  []publish.Step `json:"steps"`
		}{domain, project.State, steps})
	}
	for _, step := range steps {
		a.printf("%s: %s", step.File, step.Did)
	}
	a.printf("back up the keys in %s; next, ardsign add FILE and ardsign release", project.State)
	return nil
}
