package main

import (
	"context"
	"net"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/lock"
)

type forgetter struct {
	*app
	state, lock string
}

func forgetCommand(a *app) *cobra.Command {
	f := &forgetter{app: a}
	cmd := &cobra.Command{
		Use:   "forget DOMAIN",
		Short: "Drop all that is remembered of a publisher",
		Long: `Drop a publisher's keys, snapshots, withdrawals, held tool lists and last good
answers from the state, and print them. The next visit is then a first one, which
believes whoever runs the site. So first ask the publisher what happened, by
another channel.

A local server is forgotten by its identifier, such as pkg:npm/docs or cmd:node.
With no DOMAIN, set aside a state that is damaged.`,
		Example: `  ardsign forget acme.example
  ardsign forget acme.example --lock ard.lock`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := trustflags.CheckLockIsFile(f.lock); err != nil {
				return err
			}
			if len(args) == 0 {
				return f.setAside(cmd.Context())
			}
			return f.forget(cmd.Context(), args[0])
		},
	}
	trustflags.RegisterState(cmd.Flags(), &f.state)
	netflags.NonEmptyVar(cmd.Flags(), &f.lock, "lock", "also drop its approvals from this lock `FILE`")
	config.Skip(cmd, "lock") // a team's lock is no request to edit it
	return cmd
}

func (f *forgetter) setAside(ctx context.Context) error {
	path, err := trustflags.StatePath(f.state)
	if err != nil {
		return err
	}
	aside, err := gate.SetStateAside(ctx, path)
	if err != nil {
		return err
	}
	if aside == "" {
		return problem.BadInput.Errorf("DOMAIN is missing, and the state is not damaged")
	}
	f.printf("moved the damaged state to %s; every publisher is a first visit again", aside)
	return nil
}

func (f *forgetter) forget(ctx context.Context, arg string) error {
	domain, err := domainArg(arg)
	// A server with no entry may be at an address, or be a command.
	if bare.IsCommand(arg) || net.ParseIP(arg) != nil {
		domain, err = arg, nil
	}
	if err != nil {
		return err
	}
	// A lock that cannot be edited leaves the state as it is too.
	approvals, err := f.forgetApprovals(ctx, domain)
	if err != nil {
		return err
	}
	memories, err := f.forgetState(ctx, domain)
	for _, line := range append(approvals, memories...) {
		f.printf("forgot  %s", line)
	}
	if err == nil && len(approvals)+len(memories) == 0 {
		f.notef("nothing was remembered of %s", domain)
	}
	return err
}

func (f *forgetter) forgetState(ctx context.Context, domain string) ([]string, error) {
	state, err := trustflags.OpenStored(f.state)
	if state == nil || err != nil {
		return nil, err
	}
	return state.Forget(ctx, domain)
}

func (f *forgetter) forgetApprovals(ctx context.Context, domain string) ([]string, error) {
	if f.lock == "" {
		return nil, nil
	}
	old, err := limit.ParseFile(limit.Lock, f.lock, lock.Parse)
	if err != nil {
		return nil, err
	}
	var lines []string
	err = lock.Edit(ctx, f.lock, old, func(old *lock.Lock) (next *lock.Lock, _ error) {
		next, lines = old.Forget(domain)
		return next, nil
	})
	return lines, err
}
