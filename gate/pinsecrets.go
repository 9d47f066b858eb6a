package gate

import (
	"maps"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// authenticate gives each server the client that bears its credential. A server from
// which that is withheld is not asked, since it may show a stranger another list.
func (r *toolReader) authenticate(servers []*toolServer, sources []Source) error {
	var sharers []*toolServer
	unused := maps.Clone(r.Credentials)
	for _, server := range servers {
		at, _ := origin.Parse(server.endpoint.URL) // an endpoint is an absolute URL
		switch {
		// An identifier is the publisher's text, and must not pass for an origin.
		case r.Credentials[server.Identifier] != nil && !isOriginKey(server.Identifier):
			r.lend(server.Identifier, server)
		case r.Credentials[at.String()] != nil:
			server.client = r.Credentials[at.String()](server.endpoint.URL)
			delete(unused, at.String())
		case r.Credentials[""] != nil:
			sharers = append(sharers, server)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(unused)) {
		if isOriginKey(key) && len(servers) > 0 {
			r.warn("the credentials for " + key + " are withheld, since no server that is asked has that origin")
		}
	}

	isUnclear := func(s *toolServer) bool {
		return !r.namesOneVendor(sources, s.Identifier) || !origin.Among(s.endpoint.URL, []string{sharers[0].endpoint.URL})
	}
	if !slices.ContainsFunc(sharers, isUnclear) {
		for _, server := range sharers {
			r.lend("", server)
		}
		return nil
	}
	err := problem.BadInput.
		Errorf("a credential with no identifier is withheld, since it could be meant for several servers").
		WithHint("give it with its entry's identifier, or name its origin with %s", option.Origins)
	if r.Tools {
		return err
	}
	r.warn(problem.Describe(err))
	return nil
}

func isOriginKey(key string) bool { return strings.Contains(key, "://") }

// lend gives a server the credential under a key, if the rule for secrets admits its endpoint.
func (r *toolReader) lend(key string, server *toolServer) {
	server.err = server.Check(server.endpoint.URL, r.Origins[server.Identifier])
	if server.err == nil {
		server.client = r.Credentials[key](server.endpoint.URL)
	}
}

// namesOneVendor reports whether the caller named one entry, or else only its publisher or
// its file. What the sources list cannot tell: a vendor that is down would leave its secret to the next.
func (r *toolReader) namesOneVendor(sources []Source, identifier string) bool {
	if len(r.Entries) == 1 && !r.Cards {
		return true
	}
	first := sources[0]
	return len(sources) == 1 && (first.Manifest != nil || origin.SiteOf(first.Name) == identity.Owner(identifier))
}
