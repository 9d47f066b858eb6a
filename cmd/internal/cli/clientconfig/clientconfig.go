// Package clientconfig turns the entries that a gate allowed into the
// configuration of an MCP client, or into cards for an SDK.
//
// A server is only ever an address, or ardsign itself. A card's packages,
// commands and header values are never copied, since they would run or leak
// something on the user's machine.
package clientconfig

import (
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Config is a document to print as JSON, and what its user should know about it.
type Config struct {
	Document any
	// Size is the number of servers, URLs or cards in it.
	Size int
	// Warnings quote the publishers, so escape them for display.
	Warnings []string
}

func (c *Config) warnf(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

func (c *Config) leaveOut(e gate.Entry, reason string) {
	c.warnf("%s is left out: %s", e.Identifier, reason)
}

// askForHeaders names the headers that e requires. advice says how to add one.
func (c *Config) askForHeaders(e gate.Entry, advice func(header string) string) {
	for _, header := range e.Headers {
		c.warnf("%s requires the header %s: %s", e.Identifier, header, advice(header))
	}
}

// A server is an allowed MCP server that has an endpoint or a command.
type server struct {
	gate.Entry
	name     string
	endpoint card.Endpoint // the preferred one
}

// servers returns the newest version of each MCP server, and says why any other
// card gives no endpoint. An older version never stands in for one that has none.
func (c *Config) servers(result *gate.Result) []server {
	var servers []server
	for _, e := range result.Newest() {
		endpoint, found := card.Preferred(watch.Endpoints(&e))
		switch {
		case found || e.Command != nil:
			servers = append(servers, server{Entry: e, endpoint: endpoint})
		case mediatype.Type(e.ReadAs).IsCard() && len(e.Interfaces) == 0:
			c.leaveOut(e, e.NoEndpoint)
		}
		if !found && len(e.Omitted) == 1 {
			continue // NoEndpoint is about that one
		}
		for _, reason := range e.Omitted {
			c.warnf("an endpoint of %s is left out: %s", e.Identifier, reason)
		}
	}
	nameServers(servers)
	return servers
}

// nameOtherEndpoints names those that a client does not get, since it takes one for each server.
func (c *Config) nameOtherEndpoints(s server) {
	for _, url := range s.Endpoints {
		if url != s.endpoint.URL {
			c.warnf("an endpoint of %s is left out: the card also lists %q, and %s uses %q",
				s.Identifier, url, s.name, s.endpoint.URL)
		}
	}
}

// directServers returns the servers that a client may connect to by itself.
func (c *Config) directServers(result *gate.Result) []server {
	leavesToRelay := c.leavesToRelay(result)
	return slices.DeleteFunc(c.servers(result), func(s server) bool {
		if s.Command != nil {
			c.leaveOut(s.Entry, s.NoEndpoint+": use --output connect")
			return true
		}
		return leavesToRelay(s.Entry)
	})
}

// leavesToRelay returns a test for a server that has a [restriction]. The test says what is left out.
func (c *Config) leavesToRelay(result *gate.Result) func(gate.Entry) bool {
	restrictionOf := restriction(result)
	return func(e gate.Entry) bool {
		reason := restrictionOf(e)
		if reason != "" {
			c.leaveOut(e, reason+": use --output connect")
		}
		return reason != ""
	}
}

// restriction returns a function that says why a server needs a relay, or "". It does if the policy restricts
// its tools, under its own entry or another at one of its addresses. A server may ignore a query, and case.
func restriction(result *gate.Result) func(gate.Entry) string {
	restricted := map[string][]string{}
	for _, e := range result.Allowed {
		if mediatype.Type(e.ReadAs) == mediatype.MCPCard && e.Tools.Restricts() {
			for _, url := range e.Endpoints {
				address := origin.FoldedAddress(url)
				restricted[address] = append(restricted[address], e.Identifier)
			}
		}
	}
	return func(e gate.Entry) string {
		isOther := func(identifier string) bool { return identifier != e.Identifier }
		isShared := func(url string) bool { return slices.ContainsFunc(restricted[origin.FoldedAddress(url)], isOther) }
		whose := "its tools"
		switch {
		case mediatype.Type(e.ReadAs) != mediatype.MCPCard:
			return ""
		case e.Tools.Restricts():
		case slices.ContainsFunc(e.Endpoints, isShared):
			whose = "the tools of another entry at its endpoint"
		default:
			return ""
		}
		return "the policy restricts " + whose + ", which a direct connection would not enforce"
	}
}

// A remote is a server that the client connects to by itself.
type remote struct {
	Type string `json:"type"`
	URL  string `json:"url"`
}

// clientTransports has the names by which clients know the transports.
var clientTransports = map[card.Transport]string{card.StreamableHTTP: "http", card.SSE: "sse"}

// MCP returns the "mcpServers" that most clients read.
func MCP(result *gate.Result) Config { return remotes(result, "mcpServers") }

// VSCode returns the same under "servers", for VS Code's mcp.json.
func VSCode(result *gate.Result) Config { return remotes(result, "servers") }

func remotes(result *gate.Result, member string) Config {
	var c Config
	byName := map[string]remote{}
	for _, s := range c.directServers(result) {
		byName[s.name] = remote{Type: clientTransports[s.endpoint.Transport], URL: s.endpoint.URL}
		c.nameOtherEndpoints(s)
		c.askForHeaders(s.Entry, func(string) string { return `add it under "headers" of ` + s.name })
	}
	c.Document = map[string]map[string]remote{member: byName}
	c.Size = len(byName)
	return c
}
