package discover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

const (
	dnsTimeout = 5 * time.Second
	// udpSize fits the smallest IPv6 packet, so that answers are not fragmented.
	udpSize = 1232
)

// A resolver asks each of its servers in turn, until one answers.
type resolver struct {
	servers []string
	timeout time.Duration
}

// resolvConf names the system's DNS servers. Only tests change it.
var resolvConf = "/etc/resolv.conf"

func newResolver(server string, timeout time.Duration) (*resolver, error) {
	r := &resolver{timeout: min(timeout, dnsTimeout)}
	if server != "" {
		if _, _, err := net.SplitHostPort(server); err != nil {
			server = net.JoinHostPort(strings.Trim(server, "[]"), "53")
		}
		r.servers = []string{server}
		return r, nil
	}
	config, err := dns.ClientConfigFromFile(resolvConf)
	if err != nil || len(config.Servers) == 0 {
		return nil, problem.Unavailable.Errorf("the system's DNS servers are not known").
			WithHint("name one with %s", option.DNSServer)
	}
	for _, host := range config.Servers {
		r.servers = append(r.servers, net.JoinHostPort(host, config.Port))
	}
	return r, nil
}

// lookup returns the records of one type at name, or at the end of its CNAMEs.
func lookup[T dns.RR](ctx context.Context, r *resolver, name string, recordType uint16) ([]T, error) {
	name = dns.Fqdn(name)
	question := new(dns.Msg).SetQuestion(name, recordType).SetEdns0(udpSize, false)
	packed, err := fetch.Kept(ctx, "dns:"+name+" "+dns.TypeToString[recordType], limit.Page, func() ([]byte, error) {
		answer, err := r.ask(ctx, question)
		if err != nil {
			return nil, err
		}
		return (&dns.Msg{Answer: answer.Answer}).Pack()
	})
	if err != nil {
		return nil, err
	}
	answer := new(dns.Msg)
	if err := answer.Unpack(packed); err != nil {
		return nil, err
	}
	var records []T
	for _, rr := range answer.Answer {
		if origin.Host(rr.Header().Name) != origin.Host(name) {
			continue
		}
		switch rr := rr.(type) {
		case *dns.CNAME:
			name = rr.Target
		case T:
			records = append(records, rr)
		}
	}
	return records, nil
}

func (r *resolver) ask(ctx context.Context, question *dns.Msg) (answer *dns.Msg, err error) {
	for _, server := range r.servers {
		answer, err = r.exchange(ctx, "udp", server, question)
		if answer != nil && answer.Truncated {
			answer, err = r.exchange(ctx, "tcp", server, question)
		}
		if err == nil && answer.Rcode != dns.RcodeSuccess && answer.Rcode != dns.RcodeNameError {
			err = errors.New(dns.RcodeToString[answer.Rcode])
		}
		if err == nil {
			return answer, nil
		}
		err = fmt.Errorf("DNS server %s: %w", server, err)
	}
	return nil, err
}

func (r *resolver) exchange(ctx context.Context, network, server string, question *dns.Msg) (*dns.Msg, error) {
	client := &dns.Client{Net: network, Timeout: r.timeout}
	conn, err := client.DialContext(ctx, server)
	if err != nil {
		return nil, err
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	// The library heeds a context's deadline, but not its cancellation.
	defer context.AfterFunc(ctx, hangUp)()
	answer, _, err := client.ExchangeWithConnContext(ctx, question, conn)
	return answer, err
}
