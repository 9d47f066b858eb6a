package main

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/npm"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/secret"
	"github.com/ardsign/ardsign/policy"
)

// namesServer reports whether the arguments of pin are a server that has no entry, and not sources.
func (p *pinner) namesServer(cmd *cobra.Command, args []string) bool {
	if isCommand(cmd, cmd.Flags().Args()) {
		return true
	}
	if p.AllSources || len(args) > 1 || !bare.IsURL(args[0]) || p.picksEntries() {
		return false
	}
	// A configuration's name is meant for another command.
	if p.name != "" && config.Values(cmd, "name") == nil {
		return true
	}
	return !strings.HasSuffix(origin.WithoutQuery(args[0]), ".json") && p.speaksMCP(cmd, args)
}

func (p *pinner) picksEntries() bool { return p.Exact || p.Cards || p.Prune || len(p.Entries) > 0 }

// speaksMCP asks a URL for its tools with no credential, since it may yet be a manifest's.
func (p *pinner) speaksMCP(cmd *cobra.Command, args []string) bool {
	trial := &app{stderr: io.Discard, net: p.net}
	b, err := trial.readBare(cmd, args, "")
	if err != nil {
		return false
	}
	if old, err := lock.Read(p.Path); err == nil && old.ToolsOf(nil, b.Server) != nil {
		return true
	}
	env, err := trial.net.Open()
	if err != nil {
		return false
	}
	_, err = toolfetch.List(cmd.Context(), env.Client, card.Endpoint{Protocol: card.ProtocolMCP, URL: b.URL})
	refusal, isRefused := errors.AsType[*upstream.StatusError](err)
	return err == nil || isRefused && refusal.Status == http.StatusUnauthorized
}

// pinServer approves a URL or a command as it is now.
func (p *pinner) pinServer(cmd *cobra.Command, args []string) error {
	if p.Prune {
		return problem.BadInput.Errorf("--prune is for a source").
			WithHint("to drop a command, give its identifier to ardsign forget, with the --lock")
	}
	// A damaged file should not cost a start of the server first.
	old, err := lock.Read(p.Path)
	if err != nil {
		return err
	}
	b, err := p.readBare(cmd, args, p.name)
	if err != nil {
		return err
	}
	newest := b.Version
	if b.View != nil {
		if newest, err = npm.Newest(cmd.Context(), b.View, "."); err != nil {
			return err
		}
	}
	started := newest
	if p.Check {
		started = cmp.Or(old.VersionOf(b.Server), newest) // a check runs no newer code than was approved
	}
	list, err := p.listServer(cmd, b, started)
	if err != nil {
		return err
	}

	var change lock.EntryChange
	propose := func(old *lock.Lock) (next *lock.Lock, err error) {
		next, change, err = lock.ProposeServer(old, b.Server, newest, list.JSON(), p.Note)
		return next, err
	}
	if p.Check {
		_, err = propose(old)
	} else {
		err = lock.Edit(cmd.Context(), p.Path, old, propose)
	}
	if err != nil {
		return err
	}
	if b.Package.Name != "" && b.Package.Floats() && !b.Package.CanBeHeld() {
		p.warnf("%s is not held at a version, since the command names none", b.Package)
	}
	changes := policy.Changes{Entries: []policy.EntryChange{change}}
	return p.present(&gate.PinResult{Sources: []gate.PinnedSource{{Name: b.Identifier, Changes: changes}}})
}

func (p *pinner) listServer(cmd *cobra.Command, b *watch.Bare, version string) (*toollist.List, error) {
	if b.Command != nil {
		return p.listLocal(cmd, b.Identifier, b.CommandAt(version))
	}
	env, err := p.net.Open()
	if err != nil {
		return nil, err
	}
	credentials := &p.credentials.flags
	credentials.signIn.Name = p.name
	if err := credentials.open(p.app, env.Client, b.Identifier); err != nil {
		return nil, err
	}
	endpoint := card.Endpoint{Protocol: card.ProtocolMCP, URL: b.URL}
	return credentials.listRemote(upstream.Unattended(cmd.Context()), endpoint, secret.Owner{Approved: []string{b.URL}})
}
