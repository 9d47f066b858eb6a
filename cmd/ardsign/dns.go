package main

import (
	"net"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/net/discover"
)

// systemDNS is the value of --dns when it names no server.
const systemDNS = "system"

// addDNSFlag adds --dns[=SERVER], for a command that resolves domains.
func addDNSFlag(cmd *cobra.Command, value *string) {
	cmd.Flags().StringVar(value, "dns", "", "also look for SVCB records, at a `SERVER` if one is named with =")
	cmd.Flags().Lookup("dns").NoOptDefVal = systemDNS
}

// dnsOptions reads --dns. Offline, only a server named on loopback is asked.
func (a *app) dnsOptions(value string) discover.Options {
	host, _, err := net.SplitHostPort(value)
	if err != nil {
		host = value
	}
	switch {
	case value == "" || a.net.Offline && !net.ParseIP(host).IsLoopback():
		return discover.Options{}
	case value == systemDNS:
		return discover.Options{DNS: true}
	}
	return discover.Options{DNS: true, DNSServer: value}
}
