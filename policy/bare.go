package policy

import (
	"slices"

	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/card"
)

// A server that has no entry is judged as an unsigned MCP entry.

// standFor makes v the view of a server that its user typed, unless s is nil.
func (v *view) standFor(s *bare.Server) {
	if s != nil {
		v.bare, v.publisher, v.owners = s, s.Host, []string{s.Host}
	}
}

func (v *view) fitBare(identifiers []string) fit {
	isCalled := func(identifier string) bool { return v.bare.IsCalled(identifier, v.claimed.Version()) }
	mayBe := func(identifier string) bool { return v.bare.MayBe(identifier, v.claimed.Version()) }
	switch {
	case slices.ContainsFunc(identifiers, isCalled):
		return fitsAsWritten
	case slices.ContainsFunc(identifiers, mayBe):
		return fitsRespelled
	}
	return fitsNot
}

// destinationsOfBare counts the URLs among a command's arguments, since a bridge such as mcp-remote goes there.
func destinationsOfBare(s *bare.Server) *destinations {
	found := &destinations{isLocal: s.Command != nil}
	for _, address := range s.Addresses() {
		endpoint := card.Endpoint{Protocol: card.ProtocolMCP, Transport: card.StreamableHTTP, URL: address}
		found.all = append(found.all, destination{Endpoint: endpoint, host: hostOf(address)})
	}
	found.usable = len(found.all)
	return found
}
