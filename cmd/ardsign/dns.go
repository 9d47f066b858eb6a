package main

import (
	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/cli/trustflags"
	"github.com/ardsign/ardsign/internal/net/discover"
)

func addDNSFlag(cmd *cobra.Command, value *string) { (*trustflags.DNS)(value).Register(cmd.Flags()) }

func (a *app) dnsOptions(value string) discover.Options {
	return trustflags.DNS(value).Options(a.net.Offline)
}
