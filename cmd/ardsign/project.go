package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/problem"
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

// projectOf returns the project of a command that takes none of its flags from ardsign.yaml unasked.
func projectOf(cmd *cobra.Command) (*publish.Project, error) {
	return publish.OpenIn(filepath.Dir(config.Path(cmd)))
}

// projectFor returns the project that attest or withdraw edits. It is nil if args name a manifest that is no project's.
func projectFor(cmd *cobra.Command, args []string) (*publish.Project, error) {
	if len(args) == 0 {
		return projectOf(cmd)
	}
	project := publish.Owning(filepath.Dir(config.Path(cmd)), args[0])
	if elsewhere := publish.Bypassed(args[0]); project == nil && elsewhere != "" {
		return nil, problem.BadInput.Errorf("the project of %s keeps its claims in a file of its own, and not in %s",
			elsewhere, args[0]).
			WithHint("run this in that folder, and see that the file names a valid domain and site")
	}
	return project, nil
}

// network returns how a project's commands reach its deployed site.
func (a *app) network() (publish.Network, error) {
	env, err := a.net.Open()
	if err != nil {
		return publish.Network{}, err
	}
	return a.deployed(env), nil
}

func (a *app) deployed(env *netflags.Env) publish.Network {
	return publish.Network{Live: env.Client, Offline: a.net.Offline}
}

// editing runs an edit of the file at path under its lock. If the file is a project's, its claims follow.
func (a *app) editing(ctx context.Context, path string, edit func() error) error {
	if project := publish.Owning(".", path); project != nil {
		network, err := a.network()
		if err != nil {
			return err
		}
		notes, err := project.Record(ctx, network, edit)
		a.printNotes(notes)
		return err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return &fs.PathError{Op: "open", Path: path, Err: errors.Unwrap(err)}
	}
	unlock, err := atomicfile.Lock(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()
	return edit()
}
