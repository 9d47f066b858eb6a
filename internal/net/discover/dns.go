package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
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

func newResolver(server string, timeout time.Duration) (*resolver, error) {
	r := &resolver{timeout: min(timeout, dnsTimeout)}
	if server != "" {
		if _, _, err := net.SplitHostPort(server); err != nil {
			server = net.JoinHostPort(strings.Trim(server, "[]"), "53")
		}
		r.servers = []string{server}
		return r, nil
	}
	config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
	if err != nil || len(config.Servers) == 0 {
		return nil, problem.Unavailable.Errorf("the system's DNS servers are not known").WithHint("name one with --dns=SERVER")
	}
	for _, host := range config.Servers {
		r.servers = append(r.servers, net.JoinHostPort(host, config.Port))
	}
	return r, nil
}

// services returns the manifest URLs that the SVCB records at name stand for.
func (s *search) services(server, name string) []string {
	var urls []string
	r, err := newResolver(server, fetch.Timeout(s.client))
	if err == nil {
		urls, err = r.entryPoints(s.ctx, name)
	}
	if err != nil {
		s.misses.add(name, err)
	}
	return urls
}

// entryPoints reads records as the organization index of draft-jimenez-dawn-ard-initial-contact.
func (r *resolver) entryPoints(ctx context.Context, name string) ([]string, error) {
	records, err := r.lookup(ctx, dns.Fqdn(name))
	if err == nil && isAlias(records) && records[0].Target != "." {
		records, err = r.lookup(ctx, records[0].Target)
	}
	if err != nil {
		return nil, err
	}
	if isAlias(records) {
		return nil, errors.New(`an SVCB alias leads to "." or to another alias`)
	}
	var urls []string
	for _, record := range records {
		if u, ok := entryPoint(record); ok {
			urls = append(urls, u)
		}
	}
	if len(urls) == 0 {
		return nil, errors.New("no usable SVCB record")
	}
	return urls, nil
}

// isAlias reports whether sorted records are in AliasMode, which overrides any others.
func isAlias(records []*dns.SVCB) bool { return len(records) > 0 && records[0].Priority == 0 }

// honoured are the keys that a record may make mandatory. Address hints and
// ECH are not among them, because the HTTP client makes no use of them.
var honoured = []dns.SVCBKey{dns.SVCB_ALPN, dns.SVCB_NO_DEFAULT_ALPN, dns.SVCB_PORT}

func entryPoint(record *dns.SVCB) (string, bool) {
	host := strings.ToLower(strings.TrimSuffix(record.Target, "."))
	if !identity.IsDomain(host) {
		return "", false
	}
	for _, parameter := range record.Value {
		switch p := parameter.(type) {
		case *dns.SVCBPort:
			if p.Port != 443 {
				host += ":" + strconv.Itoa(int(p.Port))
			}
		case *dns.SVCBMandatory:
			if slices.ContainsFunc(p.Code, func(key dns.SVCBKey) bool { return !slices.Contains(honoured, key) }) {
				return "", false
			}
		}
	}
	return "https://" + host + ARDPath, true
}

// lookup returns the SVCB records at name, or at the end of its CNAMEs, by priority.
func (r *resolver) lookup(ctx context.Context, name string) ([]*dns.SVCB, error) {
	answer, err := r.ask(ctx, new(dns.Msg).SetQuestion(name, dns.TypeSVCB).SetEdns0(udpSize, false))
	if err != nil {
		return nil, err
	}
	var records []*dns.SVCB
	for _, rr := range answer.Answer {
		if !strings.EqualFold(rr.Header().Name, name) {
			continue
		}
		switch rr := rr.(type) {
		case *dns.CNAME:
			name = rr.Target
		case *dns.SVCB:
			records = append(records, rr)
		}
	}
	slices.SortStableFunc(records, func(a, b *dns.SVCB) int { return cmp.Compare(a.Priority, b.Priority) })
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
