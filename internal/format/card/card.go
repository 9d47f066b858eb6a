// Package card reads MCP Server Cards and A2A Agent Cards, as the
// specifications define them and as sites write them. It fetches nothing, and
// proves nothing: its caller hands it only bytes that were verified or approved.
//
// An MCP card's endpoints come from the first of these that holds an address: remotes;
// transport; a root endpoint, serverUrl or url; transports. With no transport named, an
// endpoint speaks streamable HTTP.
//
// An A2A card's endpoints are all of url (A2A 0.3), supportedInterfaces (1.0) and
// additionalInterfaces (0.3), in that order. With no transport named, one speaks JSON-RPC.
//
// A relative URL is resolved against the card's signed or approved URL, and never against
// the target of a redirect. An inline card has no such URL.
package card

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// A Protocol is what an endpoint speaks.
type Protocol string

// The protocols.
const (
	ProtocolMCP Protocol = "mcp"
	ProtocolA2A Protocol = "a2a"
)

// A Transport is how a protocol's messages travel.
type Transport string

// The transports. The first two are MCP's, and the others A2A's.
const (
	StreamableHTTP Transport = "streamable-http"
	SSE            Transport = "sse"
	JSONRPC        Transport = "jsonrpc"
	HTTPJSON       Transport = "http+json"
	GRPC           Transport = "grpc"
)

// An Endpoint is a place to connect to. Its URL has passed [URL], so it may
// still be on localhost or a private address.
type Endpoint struct {
	Protocol  Protocol  `json:"protocol"`
	Transport Transport `json:"transport"`
	URL       string    `json:"url"`
}

// A Card is what a consumer needs of a card. All its text is the publisher's,
// so escape it for display.
type Card struct {
	// Endpoints are in the card's order of preference, each once.
	Endpoints []Endpoint
	// Problem says why there are no endpoints, and is "" if there are some.
	Problem string
	// Omitted holds the addresses in the card that are no endpoints. A program
	// that reads the card for itself might connect to them all the same.
	Omitted []Omitted
	// Headers names the HTTP headers that an MCP server requires.
	Headers []string
	// Command starts the package of an MCP card that names no endpoint, at exactly the card's
	// version. It is nil for any other card, and if Problem says why no package can be started.
	Command []string
	// Environment names the variables that the Command requires.
	Environment []string
	// Version is the server's or the agent's own, or "".
	Version string
	// Packages holds the digest of each package in the card, and "" for one that has none.
	Packages []catalog.Digest
	// Interfaces has the details of an A2A card's endpoints. One endpoint may
	// stand in several places, or be offered in several versions.
	Interfaces []Interface

	// chosen holds the URLs of the Endpoints whose origin has the user's own text in it.
	chosen []string
}

// Approvable returns an endpoint's URL if to approve the card is to approve that
// origin, and "" if the card leaves the origin to its user.
func (c Card) Approvable(url string) string {
	if slices.Contains(c.chosen, url) {
		return ""
	}
	return url
}

// An Omitted is an address that is no endpoint.
type Omitted struct {
	URL    string // as the card spells it
	Reason string // a whole clause, which quotes the URL
	// Link says that the address is a page for people, which no client would
	// connect to. A card that has such an Omitted has no endpoints.
	Link bool
	// Unfilled says that the address is a template which waits for the user's value.
	Unfilled bool
}

// Read reads a card of type t. Relative URLs are resolved against base, which
// is the card's signed or approved URL, or "" if it has none.
//
// A card that names no usable endpoint is no error: see [Card.Problem]. It is an
// error if the artifact is no JSON object, or is over one of a card's limits.
// If t is not the type of a card, the artifact is not read.
func Read(t mediatype.Type, artifact []byte, base string) (Card, error) {
	return readBytes(t, artifact, base, user{})
}

func readBytes(t mediatype.Type, artifact []byte, base string, u user) (Card, error) {
	if !t.IsCard() {
		return notACard(t), nil
	}
	root, err := parse(artifact)
	if err != nil {
		return Card{}, err
	}
	return readObject(t, root, base, u)
}

// readInline is [Read] for an entry's data, which was parsed with its manifest.
func readInline(t mediatype.Type, data jsondoc.Value, u user) (Card, error) {
	if t.IsCard() && data.IsObject() && int64(len(data)) <= limit.Card.Max {
		return readObject(t, data, "", u)
	}
	return Read(t, []byte(data), "") // which says what is wrong
}

func readObject(t mediatype.Type, root jsondoc.Value, base string, u user) (Card, error) {
	if t == mediatype.A2ACard {
		return readA2A(root, base)
	}
	return readMCP(root, base, u)
}

// Live returns the card of an unpinned entry, whose signed url is the server
// itself. The transport is the protocol's default.
func Live(t mediatype.Type, url string) Card {
	var endpoint Endpoint
	switch t {
	case mediatype.MCPCard:
		endpoint = Endpoint{Protocol: ProtocolMCP, Transport: StreamableHTTP}
	case mediatype.A2ACard:
		endpoint = Endpoint{Protocol: ProtocolA2A, Transport: JSONRPC}
	default:
		return notACard(t)
	}

	var c Card
	var err error
	endpoint.URL, err = URL(url, "")
	if err != nil {
		c.omit(url, err)
		c.explain("")
		return c
	}
	c.add(endpoint)
	return c
}

// Preferred returns the endpoint that an MCP client should be given. A card's
// endpoints all offer the same tools, and SSE is the deprecated transport.
func Preferred(endpoints []Endpoint) (Endpoint, bool) {
	for _, transport := range []Transport{StreamableHTTP, SSE} {
		for _, endpoint := range endpoints {
			if endpoint.Transport == transport {
				return endpoint, true
			}
		}
	}
	return Endpoint{}, false
}

func notACard(t mediatype.Type) Card {
	return Card{Problem: fmt.Sprintf("its type %s is not that of an MCP or A2A card", quote(string(t)))}
}

func parse(artifact []byte) (jsondoc.Value, error) {
	if int64(len(artifact)) > limit.Card.Max {
		return jsondoc.Absent, limit.Card.Exceeded()
	}
	doc, err := jsondoc.Parse(artifact)
	if err != nil {
		return jsondoc.Absent, fmt.Errorf("the card is not JSON: %w", err)
	}
	if !doc.Root.IsObject() {
		return jsondoc.Absent, problem.BadInput.Errorf("the card is %s, not a JSON object", doc.Root.Kind())
	}
	return doc.Root, nil
}

func (c *Card) add(endpoint Endpoint) {
	if !slices.Contains(c.Endpoints, endpoint) {
		c.Endpoints = append(c.Endpoints, endpoint)
	}
}

func (c *Card) omit(url string, reason error) {
	unfilled, lacksValue := errors.AsType[unfilledError](reason)
	isFillable := lacksValue && IsVariableName(unfilled.name) && !unfilled.secret
	c.Omitted = append(c.Omitted, Omitted{URL: url, Reason: reason.Error(), Unfilled: isFillable})
}

// explain sets the Problem of a card without endpoints: why its first address
// was omitted or, if it has none, the given reason.
func (c *Card) explain(withoutAddress string) {
	switch {
	case len(c.Endpoints) > 0:
	case len(c.Omitted) > 0:
		c.Problem = c.Omitted[0].Reason
	default:
		c.Problem = withoutAddress
	}
}

const namesNoEndpoint = "the card names no endpoint"

func unknownTransport(url, name string) error {
	return errors.New(quote(url) + " has the unknown transport " + quote(name))
}

// quote makes a card's text fit for a message.
func quote(s string) string { return fmt.Sprintf("%q", text.Shorten(s, 120)) }

// firstText returns the first of the named members that holds a string with something in it.
func firstText(v jsondoc.Value, names ...string) string {
	for _, name := range names {
		if s := v.Get(name).Text(); s != "" {
			return s
		}
	}
	return ""
}
