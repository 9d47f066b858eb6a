package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/sign"
)

func withdrawCommand(a *app) *cobra.Command {
	var (
		o     sign.WithdrawOptions
		force bool
	)
	cmd := &cobra.Command{
		Use:   "withdraw [MANIFEST] --entry ID --reason TEXT",
		Short: "Take back a release, so that its copies stop counting too",
		Long: `Record that an entry is withdrawn: in a project's ardsign.claims.yaml, or else in
MANIFEST. Once that is released, consumers who have seen it or read your log
refuse the entry wherever a copy turns up. The entry need not be listed any more.

A project's deployed log is read only for --undo, for a release that the checkout
does not show, and to upgrade a project that has no claims file yet.`,
		Example: `  ardsign withdraw --entry urn:air:acme.example:weather --version 1.2.0 --reason compromised
  ardsign withdraw --entry urn:air:acme.example:weather --undo`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.withdraw(cmd, args, o, force) },
	}
	fs := cmd.Flags()
	fs.Var(&onlyOnce{value: &o.Entry}, "entry", "the entry's `ID`")
	fs.Var(&onlyOnce{value: &o.Version}, "version", "only this `VERSION` (default: every version, future ones too)")
	fs.StringVar(&o.Reason, "reason", "", "the `TEXT` that tells consumers why")
	fs.BoolVar(&o.Undo, "undo", false, "end the withdrawal")
	fs.BoolVar(&force, "force", false, "in a project, withdraw a release that its log does not show")
	a.addJSONFlag(cmd)
	a.net.Register(cmd.Flags(), netflags.At)
	config.Skip(cmd, "entry", "version") // a file names those that are in use
	help.Essential(cmd, "entry", "version", "reason", "undo", "force", "json")
	require(cmd, "entry")
	return cmd
}

func (a *app) withdraw(cmd *cobra.Command, args []string, o sign.WithdrawOptions, force bool) error {
	project, err := projectFor(cmd, args)
	if err != nil {
		return err
	}
	env, err := a.net.Open()
	if err != nil {
		return err
	}
	o.Now = env.Now
	var result sign.Result
	var path, next string
	if project != nil {
		path, next = project.ClaimsPath(), "ardsign release"
		result, err = project.Withdraw(cmd.Context(), a.deployed(env), o, force)
	} else {
		path, next = args[0], "ardsign sign"
		result, err = a.withdrawIn(cmd.Context(), path, o)
	}
	if err != nil {
		return err
	}

	release := strings.TrimSpace(o.Entry + " " + o.Version)
	summary := "withdrew " + release
	if o.Undo {
		summary = "undid the withdrawal of " + release
	} else if o.Version == "" {
		summary = "withdrew every version of " + release
	}
	return a.printEdit(path, result, summary+"; now run "+next)
}

func (a *app) withdrawIn(ctx context.Context, path string, o sign.WithdrawOptions) (sign.Result, error) {
	s, err := findSite(path)
	if err != nil {
		return sign.Result{}, err
	}
	o.Signer = s.did
	return a.editManifest(ctx, path, func(m *catalog.Manifest) (sign.Result, error) { return sign.Withdraw(ctx, m, o) })
}

// An onlyOnce is a flag whose second value would silently replace its first,
// and whose empty value would silently mean all.
type onlyOnce struct{ value *string }

func (f *onlyOnce) Set(value string) error {
	switch {
	case value == "":
		return errors.New("it is empty")
	case *f.value != "":
		return errors.New("it can be given only once")
	}
	*f.value = value
	return nil
}

func (f *onlyOnce) String() string { return *f.value }
func (*onlyOnce) Type() string     { return "string" }
