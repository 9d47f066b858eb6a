package fetch

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"code.dny.dev/ssrf"

	"github.com/ardsign/ardsign/internal/base/problem"
)

// A guard refuses private, loopback, link-local and metadata addresses. It
// judges the address being dialled, so a DNS answer that changes gains nothing.
type guard struct {
	public *ssrf.Guardian
	hosts  []string
	ranges []netip.Prefix
}

// azureHost is the one metadata service that has a public address.
var azureHost = netip.MustParsePrefix("168.63.129.16/32")

func newGuard(allow []string) *guard {
	g := &guard{public: ssrf.New(ssrf.WithAnyPort(), ssrf.WithDeniedV4Prefixes(azureHost))}
	for _, s := range allow {
		if prefix, err := netip.ParsePrefix(s); err == nil {
			g.ranges = append(g.ranges, prefix)
		} else if addr, err := netip.ParseAddr(s); err == nil {
			g.ranges = append(g.ranges, netip.PrefixFrom(addr, addr.BitLen()))
		} else {
			g.hosts = append(g.hosts, strings.ToLower(s))
		}
	}
	return g
}

func (g *guard) exempts(host string) bool {
	return slices.Contains(g.hosts, strings.ToLower(host)) || slices.Contains(g.hosts, "*")
}

func (g *guard) check(addr netip.Addr) error {
	addr = addr.Unmap()
	if slices.ContainsFunc(g.ranges, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		return nil
	}
	if g.public.Safe("tcp4", netip.AddrPortFrom(addr, 443).String(), nil) != nil {
		return problem.Unavailable.Errorf("%s is a private, loopback or reserved address, and is refused", addr).
			WithHint("if it is your own server, name it with --allow-private")
	}
	return nil
}

func (g *guard) control(_, address string, _ syscall.RawConn) error {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return g.check(target.Addr())
}

// checkHost judges a host that a proxy is about to dial for us.
func (g *guard) checkHost(ctx context.Context, host string) error {
	if g.exempts(host) {
		return nil
	}
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return problem.Unavailable.Errorf("its address cannot be checked before the proxy is asked: %w", err).
			WithHint("if only the proxy can resolve names, and it guards your network, use --allow-private '*'")
	}
	for _, addr := range addrs {
		if err := g.check(addr); err != nil {
			return err
		}
	}
	return nil
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && addr.IsLoopback()
}

func dialLoopback(ctx context.Context, network, addr string) (net.Conn, error) {
	d := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if host, _, _ := net.SplitHostPort(address); !isLoopback(host) {
			return fmt.Errorf("%s is not a loopback address", host)
		}
		return nil
	}}
	return d.DialContext(ctx, network, addr)
}
