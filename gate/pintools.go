package gate

import (
	"context"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// A toolReader asks the MCP servers that are being approved for their tools.
type toolReader struct {
	PinOptions
	client *http.Client
	result *PinResult
}

// A toolServer is one endpoint to ask. The versions of an entry often share it.
type toolServer struct {
	identifier string
	endpoint   card.Endpoint
}

// read gives each MCP candidate its Tools, or an Err.
func (r *toolReader) read(ctx context.Context, old *lock.Lock, listings []lock.Listing) error {
	// A trial shows which sources will be refused, and their servers are not contacted.
	_, trial := lock.Propose(old, r.PinOptions.PinOptions, listings...)
	var servers []toolServer
	candidates := map[toolServer][]*lock.Candidate{}
	for i, changes := range trial {
		if changes.Err != nil {
			continue
		}
		for k := range listings[i].Candidates {
			c := &listings[i].Candidates[k]
			server, ok := r.serverOf(c, changes.Entries[k].Unpinned)
			if !ok {
				continue
			}
			c.ToolsEndpoint = server.endpoint.URL
			c.Err = r.checkMove(server, old.ToolsEndpoint(c.Entry.Claimed()))
			if c.Err != nil {
				continue
			}
			if candidates[server] == nil {
				servers = append(servers, server)
			}
			candidates[server] = append(candidates[server], c)
		}
	}
	if err := r.checkSharedCredential(servers); err != nil {
		return err
	}

	// Each list is held until the lock is written, so they share a budget.
	ctx, run := fetch.Begin(ctx)
	parallel.Each(len(servers), parallel.Network, func(i int) {
		list, err := r.fetch(ctx, run, servers[i])
		for _, c := range candidates[servers[i]] {
			c.Tools, c.Err = list, err
		}
	})
	return nil
}

// serverOf returns the MCP server of a candidate, if it has one that may be contacted.
func (r *toolReader) serverOf(c *lock.Candidate, unpinned bool) (toolServer, bool) {
	e := c.Entry.Claimed()
	// A policy may read plain JSON as a card. None is at hand, so naming the entry says the same.
	t := mediatype.Parse(e.Type())
	if t != mediatype.MCPCard && (t != mediatype.JSON || !c.Named) {
		return toolServer{}, false
	}

	read := cardToApprove(c, unpinned)
	why := read.Problem
	var reachable []card.Endpoint
	for _, endpoint := range read.Endpoints {
		if err := fetch.CheckEndpoint(r.client, endpoint.URL); err != nil {
			why = problem.Describe(err)
			continue
		}
		reachable = append(reachable, endpoint)
	}
	endpoint, ok := card.Preferred(reachable)
	if !ok {
		r.result.Warnings = append(r.result.Warnings, e.Identifier()+": its tools are not pinned: "+why)
	}
	return toolServer{e.Identifier(), endpoint}, ok
}

// cardToApprove reads a candidate's card as a gate will, once it is approved.
func cardToApprove(c *lock.Candidate, unpinned bool) card.Card {
	vouched := card.Vouched{
		URL:      c.Entry.Verdict().Status == verify.Unsigned || c.Entry.Signed().Covers("url"),
		Unpinned: unpinned || c.Artifact == nil,
	}
	if c.Artifact != nil {
		vouched.Artifact = c.Artifact.Content
	}
	read, err := card.Of(mediatype.MCPCard, c.Entry.Claimed(), vouched)
	if err != nil {
		return card.Card{Problem: problem.Describe(err)}
	}
	return read
}

// credentialKey returns the key of the credential for a server, if there is one.
func (r *toolReader) credentialKey(server toolServer) (key string, found bool) {
	keys := []string{server.origin()}
	// An identifier is the publisher's text, and must not pass for an origin.
	if !strings.Contains(server.identifier, "://") {
		keys = append(keys, server.identifier)
	}
	for _, key := range append(keys, "") {
		if r.Credentials[key] != nil {
			return key, true
		}
	}
	return "", false
}

func (s toolServer) origin() string {
	o, _ := origin.Parse(s.endpoint.URL) // an endpoint is an absolute URL
	return o.String()
}

// checkMove keeps an edit of a card, which nobody has reviewed yet, from
// redirecting a secret. approved is the endpoint in the lock, or "".
func (r *toolReader) checkMove(server toolServer, approved string) error {
	key, found := r.credentialKey(server)
	if !found || r.Force || approved == "" || key == server.origin() {
		return nil
	}
	var binding origin.Binding
	binding.Bind(server.endpoint.URL)
	if _, isThere := binding.Bind(approved); isThere {
		return nil
	}
	return problem.Refused.
		Errorf("the endpoint moved from %s to %s, so the credential was not sent", approved, server.endpoint.URL).
		WithHint("if the new server is to have it, use %s", option.Force)
}

// checkSharedCredential keeps one vendor's secret from going to all.
func (r *toolReader) checkSharedCredential(servers []toolServer) error {
	var shared origin.Binding
	for _, server := range servers {
		if key, found := r.credentialKey(server); !found || key != "" {
			continue
		}
		if first, isThere := shared.Bind(server.endpoint.URL); !isThere {
			return problem.BadInput.Errorf("one credential would go to both %s and %s", first, server.origin()).
				WithHint("give it for one identifier or origin, or pin only that server with %s", option.Entries)
		}
	}
	return nil
}

func (r *toolReader) fetch(ctx context.Context, run *fetch.Run, server toolServer) ([]byte, error) {
	client := r.client
	key, found := r.credentialKey(server)
	if found {
		client = r.Credentials[key](server.endpoint.URL)
	} else if r.ToolsClient != nil {
		client = r.ToolsClient(server.endpoint.URL)
	}
	list, err := toolfetch.List(ctx, client, server.endpoint)
	if err != nil {
		return nil, err
	}
	data := list.JSON()
	if err := run.Hold(int64(len(data))); err != nil {
		return nil, problem.Unavailable.Errorf("the tools of %s: %w", server.endpoint.URL, err)
	}
	return data, nil
}
