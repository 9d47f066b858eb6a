package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/sign"
)

func withdrawCommand(a *app) *cobra.Command {
	var o sign.WithdrawOptions
	cmd := &cobra.Command{
		Use:   "withdraw MANIFEST --entry ID --reason TEXT",
		Short: "Take back a release, so that its copies stop counting too",
		Long: `Remove an entry, and record in the manifest that it is withdrawn. Once that is
signed and deployed, consumers who keep a state file or read your log refuse the
entry wherever a copy turns up. The entry need not be listed any more.`,
		Example: `  ardsign withdraw site/.well-known/ard.json --entry urn:air:acme.example:mcp:weather \
      --version 1.2.0 --reason compromised
  ardsign withdraw site/.well-known/ard.json --entry urn:air:acme.example:mcp:weather --undo`,
		Args: exactArgs("MANIFEST"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.withdraw(cmd.Context(), args[0], o) },
	}
	fs := cmd.Flags()
	fs.Var(&onlyOnce{value: &o.Entry}, "entry", "the entry's `ID`")
	fs.Var(&onlyOnce{value: &o.Version}, "version", "only this `VERSION` (default: every version, future ones too)")
	fs.StringVar(&o.Reason, "reason", "", "the `TEXT` that tells consumers why")
	fs.BoolVar(&o.Undo, "undo", false, "remove the withdrawal; the entry is not put back")
	a.addCommonFlags(cmd)
	require(cmd, "entry")
	return cmd
}

func (a *app) withdraw(ctx context.Context, path string, o sign.WithdrawOptions) error {
	s, err := findSite(path)
	if err != nil {
		return err
	}
	env, err := a.net.Open()
	if err != nil {
		return err
	}
	o.Signer, o.Now = s.did, env.Now
	result, next, err := editManifest(ctx, path, func(m *catalog.Manifest) (sign.Result, error) {
		result, err := sign.Withdraw(ctx, m, o)
		return result, publish.InFile(path, err)
	})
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
	return a.printEdit(path, result, fmt.Sprintf("%s; the manifest needs signing again, so now run %s", summary, next))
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
