package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A hostPattern is one item of `endpoints`: a host as [origin.Host] spells it,
// "*." and a domain for the hosts below that, or one of these words.
type hostPattern string

const (
	anyHost       hostPattern = "*"
	publisherHost hostPattern = "publisher"
)

func (p hostPattern) matches(host, publisher string) bool {
	switch p {
	case anyHost:
		return true
	case publisherHost:
		return origin.Within(host, publisher)
	}
	domain, below := strings.CutPrefix(string(p), "*.")
	if below {
		return host != domain && origin.Within(host, domain)
	}
	return host == domain
}

func matchesAny(patterns []hostPattern, host, publisher string) bool {
	return slices.ContainsFunc(patterns, func(p hostPattern) bool { return p.matches(host, publisher) })
}

func (c *check) requireEndpoints() *Decision {
	if len(c.rule.endpoints) == 0 {
		return nil
	}
	found, d := c.readDestinations()
	if d != nil {
		return d
	}
	if found.err != nil {
		return c.deny(EndpointNotAllowed, "its endpoints are not known: %s", problem.Describe(found.err))
	}
	if found.isLocal {
		return c.deny(EndpointNotAllowed, "%s", runsLocally)
	}
	for _, to := range found.all {
		if !matchesAny(c.rule.endpoints, to.host, c.view.publisher) {
			return c.deny(EndpointNotAllowed, "its endpoint %s is on a host that the rule does not list", to)
		}
	}
	return nil
}

// checkDeniedEndpoints applies the `endpoints` of a deny whose match holds.
func (ev *evaluation) checkDeniedEndpoints(r *rule) *Decision {
	found, d := ev.readDestinations()
	if d != nil {
		return d
	}
	if found.err != nil {
		return r.deny(Denied, "a deny rule may match, since its endpoints are not known: %s",
			problem.Describe(found.err))
	}
	for _, owner := range append([]string{ev.claimed.Publisher()}, ev.view.owners...) {
		for _, to := range found.all {
			if matchesAny(r.endpoints, to.host, owner) {
				return r.deny(Denied, "a deny rule matches its endpoint %s", to)
			}
		}
	}
	return nil
}

// A destination is an address that an entry gives a client to connect to.
type destination struct {
	card.Endpoint
	host string
}

func (d destination) String() string { return fmt.Sprintf("%q", text.Shorten(d.URL, 200)) }

// destinations holds what is known of where an entry leads.
type destinations struct {
	// all starts with the card's endpoints. The rest are addresses that this
	// module would not use, such as a template. A client that is handed the card
	// might, so rules hold for them too.
	all    []destination
	usable int
	// isLocal says that the server is a program on this machine. It meets no requirement on endpoints.
	isLocal bool
	// err says why all may be incomplete.
	err error
}

const runsLocally = "it runs on this machine, and may connect anywhere"

// readDestinations returns where the entry leads. If that needs an artifact
// which is not in, it returns the request for it, or the denial.
func (ev *evaluation) readDestinations() (*destinations, *Decision) {
	if ev.destinations != nil {
		return ev.destinations, nil
	}
	if ev.Bare != nil {
		return destinationsOfBare(ev.Bare), nil
	}
	vouched := card.Vouched{URL: ev.view.covers("url"), Unpinned: ev.unpinned(), Vars: ev.Vars}
	if ev.view.readAs.IsCard() && !vouched.Unpinned {
		content, d := ev.readArtifact()
		if d != nil {
			return nil, d
		}
		if content.err != nil {
			return &destinations{err: content.err}, nil
		}
		vouched.Artifact = content.bytes
	}

	c, err := card.Of(ev.view.readAs, ev.claimed, vouched)
	if err != nil {
		ev.destinations = &destinations{err: err}
	} else {
		ev.destinations = destinationsOf(c, vouched.Base(ev.claimed))
	}
	return ev.destinations, nil
}

func destinationsOf(c card.Card, base string) *destinations {
	found := &destinations{usable: len(c.Endpoints), isLocal: c.Command != nil}
	for _, endpoint := range c.Endpoints {
		found.all = append(found.all, destination{Endpoint: endpoint, host: hostOf(endpoint.URL)})
	}
	for _, omitted := range c.Omitted {
		if omitted.Link {
			continue // a website, which no client takes for a server
		}
		to := destination{Endpoint: card.Endpoint{URL: omitted.URL}, host: hostOfOmitted(omitted.URL, base)}
		if to.host == "" && omitted.Unfilled {
			return &destinations{err: errors.New(omitted.Reason)}
		}
		found.all = append(found.all, to)
	}
	for _, to := range found.all {
		if to.host == "" {
			return &destinations{err: fmt.Errorf("the host of %s cannot be told", to)}
		}
	}
	return found
}

// hostOf returns the host of an absolute URL, or "".
func hostOf(url string) string {
	o, err := origin.Parse(url)
	if err != nil {
		return ""
	}
	return o.Host()
}

var templateVariable = lazy.Regexp(`\$?\{[^{}]*\}|<[^<>]*>`)

// hostOfOmitted returns the host that a less careful client would connect to,
// or "" if that cannot be told. A template's host is judged by its fixed end.
func hostOfOmitted(address, base string) string {
	const standIn = "1" // fits in a label, a port and a path, and is no top-level domain
	address = strings.TrimSpace(address)
	filled := templateVariable().ReplaceAllString(address, standIn)
	templated := filled != address

	firstSegment, rest, _ := strings.Cut(filled, "/")
	switch {
	case strings.HasSuffix(firstSegment, ":") && strings.HasPrefix(rest, "/"):
		filled = "https:/" + rest // whatever the scheme is, the host is the same
	case strings.Index(firstSegment, ".") > 0:
		filled = "https://" + filled // as in "acme.example/mcp"
	case templated && firstSegment != "":
		return "" // the variable may be the scheme and host, as in "{base}/mcp"
	}
	url, err := card.URL(filled, base)
	if err != nil {
		return ""
	}
	host := hostOf(url)
	if templated && strings.HasSuffix(host, standIn) && !strings.Contains(address, host) {
		return "" // a variable ends the host, as in "https://acme.example{path}"
	}
	return host
}

// isHost reports whether s, as [origin.Host] spells it, is a domain or an IP
// address. "0x7f.1" is neither, since only some clients take it for an address.
func isHost(s string) bool {
	if _, err := netip.ParseAddr(s); err == nil {
		return true
	}
	// Resolvers take an underscore, though no publisher's domain may have one.
	return identity.IsDomain(strings.ReplaceAll(s, "_", "x"))
}

// unpinned reports whether nothing vouches for the bytes at the entry's url.
func (ev *evaluation) unpinned() bool {
	if ev.claimed.Data() != "" {
		return false
	}
	if ev.approved != nil {
		return ev.approved.Artifact == ""
	}
	return ev.claimed.Digest() == ""
}

// content is an artifact that was verified or approved, or why its bytes are not at hand.
type content struct {
	bytes []byte
	err   error
}

// readArtifact returns the entry's artifact. If it is not in, it returns the
// request for it, or the denial.
func (ev *evaluation) readArtifact() (content, *Decision) {
	if ev.unpinned() {
		// Its url is a live server, and a request there could only fail the entry.
		return content{err: errors.New("the entry is not pinned, so no bytes of it are verified")}, nil
	}
	if inline := ev.claimed.Data(); inline != "" {
		// Every signature and approval of such an entry covers its data.
		return content{bytes: []byte(inline)}, nil
	}
	if d := ev.checkArtifact(); d != nil {
		return content{}, d
	}
	if ev.Artifact == nil {
		return content{}, &Decision{CheckArtifact: true}
	}

	// The verdict is about what the verifier read, and these bytes come from the caller.
	want := ev.claimed.Digest()
	if ev.approved != nil {
		want = ev.approved.Artifact
	}
	if !want.Matches(ev.Artifact.Content) {
		err := fmt.Errorf("the artifact's bytes were not kept, as when it is %w", limit.Card.Exceeded())
		return content{err: err}, nil
	}
	return content{bytes: ev.Artifact.Content}, nil
}
