package gateway

import (
	"net/http"
	"slices"
	"sync"

	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// Credentials are what the gate shows to the server of one entry.
type Credentials struct {
	Header http.Header
	// OAuth, if set, gets tokens by the client credentials grant.
	OAuth *credential.Client
	// Origin is the only one that is sent them. Unless it is bound beforehand,
	// that is the origin of the entry's endpoint when the entry is first allowed.
	Origin origin.Binding

	mu sync.Mutex
	// clients keeps each endpoint's OAuth token from one call to the next.
	clients map[string]*http.Client
}

// clientFor returns the client for one of an entry's endpoints.
func (g *Gateway) clientFor(identifier, endpoint string) *http.Client {
	c := g.opts.Credentials[identifier]
	if c == nil {
		return g.client
	}
	bound, isThere := c.Origin.Bind(endpoint)
	if !isThere {
		return g.client
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if client := c.clients[endpoint]; client != nil {
		return client
	}
	client := credential.WithHeaders(g.client, bound, c.Header)
	if c.OAuth != nil {
		client = credential.WithClientCredentials(client, endpoint, *c.OAuth)
	}
	// Those of past releases would otherwise pile up.
	if c.clients == nil || len(c.clients) > limit.Endpoints.Max {
		c.clients = map[string]*http.Client{}
	}
	c.clients[endpoint] = client
	return client
}

// bindCredentials ties an allowed entry's credentials to where its server is
// now, so that a release which moves it before the first call gains nothing.
func (g *Gateway) bindCredentials(v *watch.Verdict) {
	c := g.opts.Credentials[v.Identifier]
	if c == nil {
		return
	}
	for _, endpoint := range relayedEndpoints(v) {
		bound, isThere := c.Origin.Bind(endpoint.URL)
		if !isThere {
			g.log.Warn("credentials are withheld from an endpoint on another origin",
				"entry", v.Identifier, "endpoint", endpoint.URL, "origin", bound.String())
		}
	}
}

// relayedEndpoints returns those of a verdict that calls go to.
func relayedEndpoints(v *watch.Verdict) []card.Endpoint {
	var endpoints []card.Endpoint
	if server := v.MCPEntry(); server != nil {
		preferred, found := card.Preferred(watch.Endpoints(server))
		if found {
			endpoints = append(endpoints, preferred)
		}
	}
	if agent := agentOf(v); agent != nil {
		endpoints = append(endpoints, watch.Endpoints(agent)...)
	}
	return slices.DeleteFunc(endpoints, func(e card.Endpoint) bool { return e.Transport == card.GRPC })
}

// warnOfUnusedCredentials points out what is probably a misspelt identifier.
func (g *Gateway) warnOfUnusedCredentials() {
	for identifier := range g.opts.Credentials {
		if !g.watcher.Verdict(identifier).Known {
			g.log.Warn("no source lists an entry that has credentials", "entry", identifier)
		}
	}
}
