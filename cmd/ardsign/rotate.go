package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/publish"
)

func rotateCommand(a *app) *cobra.Command {
	var o publish.RotateOptions
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Make or adopt the project's next signing key",
		Long: `Make the next signing key, or adopt one that exists, and list it in
ardsign.claims.yaml. The next release signs with it. The old key stays listed for
a week, so that a cached manifest still verifies.`,
		Example: `  ardsign rotate
  ardsign rotate --key hashivault://release
  ardsign rotate --stolen`,
		Args: exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			project, err := projectOf(cmd)
			if err != nil {
				return err
			}
			return a.rotate(cmd.Context(), project, o)
		},
	}
	cmd.Flags().StringVar(&o.Key, "key", "", "sign with the key at `REF` from now on, and make none")
	cmd.Flags().BoolVar(&o.Stolen, "stolen", false, "remove the old key at once")
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.None)
	config.Skip(cmd, "key") // a file names the key that is to be replaced
	help.Essential(cmd, "key", "stolen", "json")
	return cmd
}

func (a *app) rotate(ctx context.Context, project *publish.Project, o publish.RotateOptions) error {
	network, err := a.network()
	if err != nil {
		return err
	}
	o.Keys.Password, o.Keys.Timeout = a.password, a.net.Timeout
	rotation, err := project.Rotate(ctx, network, o)
	if err != nil {
		return err
	}
	a.printNotes(rotation.Notes)
	if a.json {
		return a.printJSON(rotation)
	}
	a.printf("%s: signs from now on, as %s", rotation.Key, rotation.KeyID)
	if replaced := strings.Join(rotation.Replaced, ", "); replaced != "" && o.Stolen {
		a.printf("removed %s", replaced)
	} else if replaced != "" {
		a.printf("%s stays listed until %s", replaced, rotation.Until.Format(time.DateOnly))
	}
	a.printf("give your pipeline the new key and commit %s; now run ardsign release", project.ClaimsPath())
	return nil
}
