package discover

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// errNoRecord is an answer. Any other error of a lookup is an outage.
var errNoRecord = errors.New("no usable record")

// Registry returns the base URL of the registry that a domain names at
// _search._agents, in an SVCB record or else an SRV record. Of opts it uses DNS,
// which must be set, and DNSServer. Nothing authenticates the answer.
func Registry(ctx context.Context, client *http.Client, domain string, opts Options) (string, error) {
	domain, err := checkDomain(domain)
	if err != nil {
		return "", err
	}
	name := "_search._agents." + domain
	if !opts.DNS {
		return "", problem.Unavailable.Errorf("%s: DNS is not asked when offline, except at a loopback server", name)
	}
	r, err := newResolver(opts.DNSServer, fetch.Timeout(client))
	if err != nil {
		return "", err
	}
	origins, err := r.services(ctx, name)
	if errors.Is(err, errNoRecord) {
		origins, err = r.locations(ctx, name)
	}
	if err != nil {
		return "", problem.Unavailable.Errorf("no registry found for %s: %s: %w", domain, name, err).
			WithHint("give the registry's URL")
	}
	return origins[0], nil
}

// inDNS returns the manifest URLs that read finds under a label of the domain.
func (s *search) inDNS(label string, read func(*resolver, context.Context, string) ([]string, error)) []string {
	name := label + "._agents." + s.domain
	var urls []string
	r, err := newResolver(s.DNSServer, fetch.Timeout(s.client))
	if err == nil {
		urls, err = read(r, s.ctx, name)
	}
	if err != nil {
		s.misses.add(name, err)
	}
	if err != nil && !errors.Is(err, errNoRecord) {
		s.warn(name, err)
	}
	return urls
}

// entryPoints reads records as the organization index of draft-jimenez-dawn-ard-initial-contact.
func (r *resolver) entryPoints(ctx context.Context, name string) ([]string, error) {
	origins, err := r.services(ctx, name)
	var urls []string
	for _, o := range origins {
		urls = append(urls, o+ARDPath)
	}
	return urls, err
}

// catalogs reads the name that ARD had before _entries. Most sites have a TXT
// record "url=…" there, and some an SVCB record for a host with either file.
func (r *resolver) catalogs(ctx context.Context, name string) ([]string, error) {
	records, textErr := lookup[*dns.TXT](ctx, r, name, dns.TypeTXT)
	var urls []string
	for _, record := range records {
		// A long value comes in pieces of 255 bytes.
		for field := range strings.FieldsSeq(strings.Join(record.Txt, "")) {
			if u, ok := strings.CutPrefix(field, "url="); ok {
				urls = append(urls, strings.TrimSuffix(u, ";"))
			}
		}
	}
	if len(urls) > 0 {
		slices.Sort(urls) // a server may give records in any order
		return urls, nil
	}
	origins, err := r.services(ctx, name)
	if err != nil {
		return nil, cmp.Or(textErr, err)
	}
	for _, o := range origins {
		urls = append(urls, o+ARDPath, o+AICatalogPath)
	}
	return urls, nil
}

// services returns the origins of the SVCB records at name, by priority.
func (r *resolver) services(ctx context.Context, name string) ([]string, error) {
	records, err := r.bindings(ctx, name)
	if err == nil && isAlias(records) && records[0].Target != "." {
		records, err = r.bindings(ctx, records[0].Target)
	}
	if err != nil {
		return nil, err
	}
	if isAlias(records) {
		return nil, problem.Unavailable.Errorf(`%w: an SVCB alias leads to "." or to another alias`, errNoRecord)
	}
	var origins []string
	for _, record := range records {
		if port, ok := portOf(record); ok {
			origins = appendOrigin(origins, record.Target, port)
		}
	}
	if len(origins) == 0 {
		return nil, errNoRecord
	}
	return origins, nil
}

func (r *resolver) bindings(ctx context.Context, name string) ([]*dns.SVCB, error) {
	records, err := lookup[*dns.SVCB](ctx, r, name, dns.TypeSVCB)
	slices.SortStableFunc(records, func(a, b *dns.SVCB) int { return cmp.Compare(a.Priority, b.Priority) })
	return records, err
}

// locations returns the origins of the SRV records at name, by priority and then weight.
func (r *resolver) locations(ctx context.Context, name string) ([]string, error) {
	records, err := lookup[*dns.SRV](ctx, r, name, dns.TypeSRV)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(records, func(a, b *dns.SRV) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Weight, a.Weight))
	})
	var origins []string
	for _, record := range records {
		origins = appendOrigin(origins, record.Target, record.Port)
	}
	if len(origins) == 0 {
		return nil, errNoRecord
	}
	return origins, nil
}

// isAlias reports whether sorted records are in AliasMode, which overrides any others.
func isAlias(records []*dns.SVCB) bool { return len(records) > 0 && records[0].Priority == 0 }

const httpsPort = 443

// honoured are the keys that a record may make mandatory. Address hints and
// ECH are not among them, because the HTTP client makes no use of them.
var honoured = []dns.SVCBKey{dns.SVCB_ALPN, dns.SVCB_NO_DEFAULT_ALPN, dns.SVCB_PORT}

// portOf returns a record's port, or false if the record demands what we cannot do.
func portOf(record *dns.SVCB) (port uint16, usable bool) {
	port = httpsPort
	for _, parameter := range record.Value {
		switch p := parameter.(type) {
		case *dns.SVCBPort:
			port = p.Port
		case *dns.SVCBMandatory:
			if slices.ContainsFunc(p.Code, func(key dns.SVCBKey) bool { return !slices.Contains(honoured, key) }) {
				return 0, false
			}
		}
	}
	return port, true
}

// appendOrigin adds the https origin of a record's target, if that is a domain.
func appendOrigin(origins []string, target string, port uint16) []string {
	host := origin.Host(target)
	if !identity.IsDomain(host) {
		return origins
	}
	if port != httpsPort {
		host += ":" + strconv.Itoa(int(port))
	}
	return append(origins, "https://"+host)
}
