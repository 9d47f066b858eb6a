package gateway

import (
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/secret"
)

// Credentials are what the gate shows to the server of one entry.
type Credentials struct {
	credential.Secrets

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
	c.mu.Lock()
	defer c.mu.Unlock()
	if client := c.clients[endpoint]; client != nil {
		return client
	}
	identifier = strings.Clone(identifier) // and not the request that it is part of
	secrets := c.Secrets
	secrets.Warn = func(err error) { g.logWithheld(identifier, endpoint, err) }
	owner := func() secret.Owner { return g.watcher.Verdict(identifier).Owner() }
	client := secrets.HTTPClient(g.client, endpoint, owner, nil)
	// Those of past releases would otherwise pile up.
	if c.clients == nil || len(c.clients) > limit.Endpoints.Max {
		c.clients = map[string]*http.Client{}
	}
	c.clients[endpoint] = client
	return client
}

// warnOfWithheld logs each endpoint of an allowed entry that does not get its credentials.
func (g *Gateway) warnOfWithheld(v *watch.Verdict) {
	c := g.opts.Credentials[v.Identifier]
	if c == nil {
		return
	}
	for _, endpoint := range relayedEndpoints(v) {
		if err := c.Check(endpoint.URL, v.Owner()); err != nil {
			g.logWithheld(v.Identifier, endpoint.URL, err)
		}
	}
}

func (g *Gateway) logWithheld(identifier, endpoint string, err error) {
	g.log.Warn("credentials are withheld", "entry", identifier, "endpoint", endpoint, errorAttr(err))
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
	if agent := v.A2AEntry(); agent != nil {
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
