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

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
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

// refusePrivate returns the error for a host or address that the user may allow.
func refusePrivate(format string, host any) error {
	return refusal(format, host).WithHint("if it is your own server, name it with %s", option.AllowPrivate)
}

func newGuard(allow []string) *guard {
	g := &guard{public: ssrf.New(ssrf.WithAnyPort(), ssrf.WithDeniedV4Prefixes(azureHost))}
	for _, s := range allow {
		if prefix, err := netip.ParsePrefix(s); err == nil {
			g.ranges = append(g.ranges, prefix)
		} else if addr, err := netip.ParseAddr(s); err == nil {
			g.ranges = append(g.ranges, netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()))
		} else {
			g.hosts = append(g.hosts, origin.Host(s))
		}
	}
	return g
}

func (g *guard) exempts(host string) bool {
	return slices.Contains(g.hosts, origin.Host(host)) || slices.Contains(g.hosts, "*")
}

func (g *guard) check(addr netip.Addr) error {
	addr = addr.Unmap()
	if slices.ContainsFunc(g.ranges, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		return nil
	}
	if g.public.Safe("tcp4", netip.AddrPortFrom(addr, 443).String(), nil) != nil {
		return refusePrivate("%s is a private, loopback or reserved address, and is refused", addr)
	}
	return nil
}

func (g *guard) coversLoopback() bool {
	return g.check(netip.AddrFrom4([4]byte{127, 0, 0, 1})) == nil || g.check(netip.IPv6Loopback()) == nil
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
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", dialledName(host))
	if err != nil {
		return problem.Unavailable.Errorf("its address cannot be checked before the proxy is asked: %w", err).
			WithHint("if only the proxy can resolve names, and it guards your network, use %s '*'", option.AllowPrivate)
	}
	for _, addr := range addrs {
		if err := g.check(addr); err != nil {
			return err
		}
	}
	return nil
}

// dialledName is host as a resolver gets it. A final dot stays, since without it
// the resolver may try the system's search domains and find another host.
func dialledName(host string) string {
	if strings.HasSuffix(host, ".") {
		return origin.Host(host) + "."
	}
	return origin.Host(host)
}

// MayExempt reports whether the host of a server that a user typed needs no flag to be
// private. Any name may be, and an address that is loopback or private, but none that is link-local.
func MayExempt(host string) bool {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return !origin.EndsInNumber(host)
	}
	return addr.IsLoopback() || addr.IsPrivate() || addr.IsUnspecified()
}

func isLoopback(host string) bool {
	host = origin.Host(host)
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
