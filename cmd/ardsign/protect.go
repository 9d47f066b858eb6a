package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/cmd/internal/protect"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// passedFlags are the flags that protect hands to each connect.
var passedFlags = []string{"policy", "lock", "state", "grace"}

type protector struct {
	*app
	check, undo bool
}

func protectCommand(a *app) *cobra.Command {
	p := &protector{app: a}
	cmd := &cobra.Command{
		Use:   "protect [FILE...]",
		Short: "Have each server of your MCP clients run through connect",
		Long: `Rewrite the configurations of MCP clients so that each server runs through
ardsign connect. With no FILE, those of Claude Desktop, Claude Code, Cursor,
VS Code, Gemini CLI, Codex and opencode, for this user and this folder.

Comments, layout and other settings stay. Nothing is started or contacted.
A server that connect cannot stand in for is left as it is, and named.
Each connect gets the --policy, --lock, --state and --grace that are given here.`,
		Example: `  ardsign protect
  ardsign protect .mcp.json --policy policy.yaml
  ardsign protect --policy urn:air:corp.example:policy --lock urn:air:corp.example:lock
  ardsign protect --check --json
  ardsign protect --undo`,
		Args: cobra.ArbitraryArgs,
		RunE: p.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&p.check, "check", false, "change nothing, and exit with 1 if a server is not protected")
	flags.BoolVar(&p.undo, "undo", false, "put each server back as it was")
	a.addJSONFlag(cmd)
	new(trustflags.Flags).RegisterRules(flags)
	trustflags.RegisterState(flags, new(string))
	trustflags.RegisterGrace(flags, new(time.Duration))
	cmd.MarkFlagsMutuallyExclusive("check", "undo")
	return cmd
}

func (p *protector) run(cmd *cobra.Command, files []string) error {
	work, err := p.work(cmd)
	if err != nil {
		return err
	}
	isNamed := len(files) > 0
	if !isNamed {
		files = protect.Find()
	}
	servers := []protect.Server{}
	var status problem.Kind
	for _, file := range files {
		found, err := work(file)
		servers = append(servers, found...)
		p.printServers(file, found)
		if err != nil {
			p.report(err)
			status = max(status, problem.KindOf(err))
		} else if isNamed && len(found) == 0 {
			p.warnf("%s has no server in the shape of a known client", file)
		}
	}
	if p.json {
		if err := p.printJSON(map[string][]protect.Server{"servers": servers}); err != nil {
			return err
		}
	}
	if len(servers) == 0 && status == 0 && !isNamed {
		p.notef("found no MCP server of this user or this folder")
	}
	p.advise(servers)
	if slices.ContainsFunc(servers, p.hasFailed) {
		status = max(status, problem.Refused)
	}
	if status != 0 {
		return exitStatus(status)
	}
	return nil
}

// work returns what is to be done to each file.
func (p *protector) work(cmd *cobra.Command) (func(file string) ([]protect.Server, error), error) {
	if p.undo {
		return protect.Undo, nil
	}
	var flags []protect.Flag
	for _, name := range passedFlags {
		arguments, err := config.Arguments(cmd.Flags().Lookup(name))
		if err != nil {
			return nil, err
		}
		if len(arguments) > 0 {
			flags = append(flags, protect.Flag{Name: arguments[0], Value: arguments[1], IsPersonal: name == "state"})
		}
	}
	if p.check {
		return func(file string) ([]protect.Server, error) { return protect.Check(file, flags...) }, nil
	}

	for _, flag := range flags {
		if err := p.prepare(flag); err != nil {
			return nil, err
		}
	}
	program, err := ownPath()
	opts := protect.Options{Program: program, Flags: flags, Defaults: movedPlaces()}
	return func(file string) ([]protect.Server, error) { return protect.Protect(file, opts) }, err
}

// prepare checks, with no request, that connect could use the value of a flag.
func (p *protector) prepare(flag protect.Flag) error {
	if flag.IsPersonal {
		return makeFolderOf(flag.Value)
	}
	if identity.IsURN(flag.Value) {
		_, err := trustflags.PublisherOf(flag.Value)
		return err
	}
	if _, err := os.Stat(flag.Value); filepath.IsAbs(flag.Value) && errors.Is(err, os.ErrNotExist) {
		p.warnf("%s does not exist, and no server starts until it does", flag.Value)
	}
	return nil
}

// movedPlaces names what XDG_CONFIG_HOME has moved. A client may not pass that variable on,
// and connect would then keep its state where review does not look.
func movedPlaces() []protect.Flag {
	home, _ := os.UserHomeDir()
	folder, err := os.UserConfigDir()
	if err != nil || folder != os.Getenv("XDG_CONFIG_HOME") || filepath.Clean(folder) == filepath.Join(home, ".config") {
		return nil
	}
	state, _ := trustflags.StatePath("") // it fails only without that folder
	if makeFolderOf(state) != nil {
		return nil // connect bears with a default that cannot be written, and not with a named file
	}
	return []protect.Flag{
		{Name: "--state", Value: state},
		{Name: "--token-dir", Value: tokenFolder(folder), IsForURL: true},
	}
}

// makeFolderOf makes the folder of a state, which connect does not do for a named one.
func makeFolderOf(state string) error { return os.MkdirAll(filepath.Dir(state), 0o700) }

func (p *protector) hasFailed(s protect.Server) bool {
	return s.Reason != "" || p.check && !s.Protected
}

func (p *protector) printServers(file string, servers []protect.Server) {
	if p.json || len(servers) == 0 {
		return
	}
	p.printf("%s", file)
	for _, s := range servers {
		state := "unprotected"
		switch {
		case s.Changed && p.undo:
			state = "put back"
		case s.Protected:
			state = "protected"
		}
		line := s.Name
		if s.Reason != "" {
			line += ": " + s.Reason
		}
		if s.Floats != "" && !p.undo {
			line += ": " + s.Floats + " floats, so name an exact version"
		}
		p.printf("  %-11s  %-7s  %s", state, s.Kind, line)
	}
}

// advise says what is left for the user to do.
func (p *protector) advise(servers []protect.Server) {
	for _, s := range servers {
		if s.Note != "" {
			p.notef("%s: %s: %s", s.File, s.Name, s.Note)
		}
	}
	isWanted := func(s protect.Server) bool { return !s.Protected && s.Reason == "" }
	if p.check && slices.ContainsFunc(servers, isWanted) {
		p.say("hint", "run the same command without --check")
	}
	needsPath := func(s protect.Server) bool { return s.Changed && protect.IsShared(s.File) }
	if _, err := exec.LookPath("ardsign"); err != nil && !p.undo && slices.ContainsFunc(servers, needsPath) {
		p.warnf("a project's file starts ardsign by its name, so put it on your PATH")
	}
	if slices.ContainsFunc(servers, func(s protect.Server) bool { return s.Changed }) {
		p.notef("restart your clients")
	}
}
