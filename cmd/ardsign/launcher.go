package main

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/clientconfig"
	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/credflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/gate"
)

// newLauncher returns the way to start connect with the trust that the flags of cmd describe.
func newLauncher(cmd *cobra.Command, sources []gate.Source) (clientconfig.Launcher, error) {
	program, err := ownPath()
	if err != nil {
		return clientconfig.Launcher{}, err
	}
	launcher := clientconfig.Launcher{Program: program, Files: map[string]string{}, Listed: config.Sources(cmd)}
	if len(launcher.Listed) > 0 {
		flags := credflags.Flags{Headers: config.Values(cmd, "header"), Clients: config.Values(cmd, "oauth-client")}
		given, err := flags.Parse()
		if err != nil {
			return clientconfig.Launcher{}, err
		}
		vars, err := trustflags.ParseVars(config.Values(cmd, "var"))
		if err != nil {
			return clientconfig.Launcher{}, err
		}
		launcher.SharesCredential = len(given.Headers[""])+len(vars[""]) > 0 || given.Clients[""].ID != ""
		launcher.Config, err = filepath.Abs(config.Path(cmd))
		if err != nil {
			return clientconfig.Launcher{}, err
		}
	}
	launcher.Flags, err = repeatFlags(cmd, append(trustFlagNames(), "proof"))
	if err != nil {
		return clientconfig.Launcher{}, err
	}
	launcher.ProtectFlags, err = repeatFlags(cmd, passedFlags)
	if err != nil {
		return clientconfig.Launcher{}, err
	}
	for _, src := range sources {
		if src.Manifest == nil {
			launcher.URLs = append(launcher.URLs, src.Name)
			continue
		}
		launcher.Files[src.Name], err = filepath.Abs(src.Name)
		if err != nil {
			return clientconfig.Launcher{}, err
		}
	}
	return launcher, nil
}

// repeatFlags returns the arguments that give connect the named flags of cmd.
func repeatFlags(cmd *cobra.Command, names []string) ([]string, error) {
	var all []string
	for _, name := range names {
		flag := cmd.Flags().Lookup(name)
		if flag == nil || name == "var" {
			continue // search has no --proof, and each server gets only its own variables
		}
		arguments, err := config.Arguments(flag)
		if err != nil {
			return nil, err
		}
		all = append(all, arguments...)
	}
	return all, nil
}

// trustFlagNames returns the flags that filter and connect share. They come from
// the packages that define them, so that a new one cannot be forgotten here.
func trustFlagNames() []string {
	shared := &pflag.FlagSet{}
	new(trustflags.Flags).RegisterPolicy(shared)
	new(trustflags.Flags).Register(shared)
	new(netflags.Flags).Register(shared, netflags.Signers|netflags.Log)

	var names []string
	shared.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// ownPath returns the absolute path of this program. It prefers the one that it
// was started by: a package manager keeps its link, and replaces the link's target.
func ownPath() (string, error) {
	executable, err := os.Executable()
	if err != nil {
		return "", err
	}
	started, err := exec.LookPath(os.Args[0])
	if err == nil && isSameFile(started, executable) {
		return filepath.Abs(started)
	}
	return executable, nil
}
