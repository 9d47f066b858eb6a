package lint

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// endpointFixes say how the current specifications name an endpoint.
var endpointFixes = map[mediatype.Type]string{
	mediatype.MCPCard: `if the server is remote, give the card "remotes": ` +
		`[{"type": "streamable-http", "url": "https://DOMAIN/mcp"}]`,
	mediatype.A2ACard: `give the card "supportedInterfaces": ` +
		`[{"url": "https://DOMAIN/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]`,
}

// card reports what a consumer makes of e's card: c, or else err.
func (l *list) card(at string, e *catalog.Entry, c card.Card, err error) {
	if err != nil {
		l.add(cardInvalid.withFix(problem.HintOf(err)), at, "%v", err)
		return
	}

	// A template is in order, since its user fills it.
	unusable := slices.DeleteFunc(slices.Clone(c.Omitted), func(o card.Omitted) bool { return o.Unfilled })
	switch {
	case c.Command != nil:
	case len(c.Endpoints) == 0 && len(unusable) == len(c.Omitted):
		fix := endpointFixes[mediatype.Parse(e.Type())]
		l.add(endpointMissing.withFix(fix), at, "no client can connect: %s", c.Problem)
	case len(unusable) > 0:
		l.add(endpointInvalid, at, "one of the card's addresses is no endpoint: %s", unusable[0].Reason)
	}
	for _, endpoint := range c.Endpoints {
		// Consumers have the default guard, whatever this run is allowed to reach.
		if err := fetch.CheckEndpoint(nil, endpoint.URL); err != nil {
			l.add(endpointLocal, at, "consumers leave out the endpoint %s: %v", endpoint.URL, err)
		}
	}

	bothHaveOne := c.Version != "" && e.Version() != ""
	if bothHaveOne && (card.Newer(c.Version, e.Version()) || card.Newer(e.Version(), c.Version)) {
		l.add(cardVersion, at, "the card's version is %q, but the entry's is %q", c.Version, e.Version())
	}
}
