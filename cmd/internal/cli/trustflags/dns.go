package trustflags

import (
	"net"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/internal/net/discover"
)

// A DNS is the value of --dns[=SERVER].
type DNS string

// systemDNS is the value when no server is named.
const systemDNS = "system"

// Register adds the flag, for a command that resolves domains.
func (d *DNS) Register(fs *pflag.FlagSet) {
	fs.StringVar((*string)(d), "dns", "", "also look for manifests in DNS records, at a `SERVER` if one follows =")
	fs.Lookup("dns").NoOptDefVal = systemDNS
}

// Options returns what the flag asks for. Offline, only a server named on loopback is asked.
func (d DNS) Options(offline bool) discover.Options {
	server := string(d)
	host, _, err := net.SplitHostPort(server)
	if err != nil {
		host = server
	}
	switch {
	case server == "" || offline && !net.ParseIP(host).IsLoopback():
		return discover.Options{}
	case server == systemDNS:
		return discover.Options{DNS: true}
	}
	return discover.Options{DNS: true, DNSServer: server}
}
