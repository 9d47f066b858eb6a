package gateway

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/cmd/internal/gateway/caller"
	"github.com/ardsign/ardsign/cmd/internal/gateway/registryapi"
	"github.com/ardsign/ardsign/cmd/internal/relay/a2a"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// The reasons for which a caller is turned away.
const (
	reasonUnauthenticated   = "unauthenticated"
	reasonIssuerUnavailable = "issuer_unavailable"
)

// metadataPath is where RFC 9728 has a protected resource describe itself.
const metadataPath = "/.well-known/oauth-protected-resource"

// refuseCaller answers a request whose credential is missing or bad, or cannot be checked.
func (g *Gateway) refuseCaller(w http.ResponseWriter, r *http.Request, to route, err error) {
	if _, isOutage := errors.AsType[caller.OutageError](err); isOutage {
		// Status 401 would have a client drop a good token.
		const message = "the credential cannot be checked now: see the gate's log"
		refusal := registryapi.Refuse(http.StatusServiceUnavailable, reasonIssuerUnavailable, message)
		g.turnAway(w, r, to, refusal, errorAttr(err))
		return
	}
	challenge := `Bearer realm="ardgate"`
	if g.opts.Callers.Issuer != nil {
		challenge += fmt.Sprintf(", resource_metadata=%q", g.address.baseURL(r)+metadataPath)
	}
	if !errors.Is(err, caller.ErrMissing) {
		challenge += `, error="invalid_token"`
	}
	needs := "an X.509-SVID, as the client's TLS certificate"
	if g.opts.Callers.TakesBearer() {
		needs = "a token, as Authorization: Bearer TOKEN"
		w.Header().Set("WWW-Authenticate", challenge)
	}
	message := fmt.Sprintf("%v; the gate needs %s", err, needs)
	g.turnAway(w, r, to, registryapi.Refuse(http.StatusUnauthorized, reasonUnauthenticated, message), errorAttr(err))
}

type resourceMetadata struct {
	Resource string   `json:"resource"`
	Issuers  []string `json:"authorization_servers"`
	Scopes   []string `json:"scopes_supported"`
	Methods  []string `json:"bearer_methods_supported"`
}

// serveMetadata tells an MCP client where to sign in. The whole gate is one
// resource, so that one sign-in serves for every entry, and the issuer needs one audience.
func (g *Gateway) serveMetadata(w http.ResponseWriter, r *http.Request) {
	issuer := g.opts.Callers.Issuer
	if issuer == nil {
		registryapi.Errorf(http.StatusNotFound, "the gate has no issuer to sign in at").Write(w)
		return
	}
	metadata := resourceMetadata{
		Resource: g.address.baseURL(r), Issuers: []string{issuer.URL}, Scopes: g.opts.Scopes, Methods: []string{"header"},
	}
	w.Header().Set("Content-Type", string(mediatype.JSON))
	_ = json.MarshalWrite(w, metadata) // if the client has gone, there is nobody to tell
}

// security returns what an agent's card asks of its clients.
func (g *Gateway) security() a2a.Security {
	callers := g.opts.Callers
	security := a2a.Security{Bearer: callers.TakesBearer(), MutualTLS: callers.Bundles != nil}
	if callers.Issuer != nil {
		security.OpenIDConnect = callers.Issuer.MetadataURL()
	}
	return security
}
