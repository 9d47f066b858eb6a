package main

import (
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// pinCredentials say how pin authenticates to servers. Unlike connect, it may meet many.
type pinCredentials struct {
	flags credentialFlags
	// These hold what was given for each identifier, and under "" what was given with none.
	headers          map[string]http.Header
	origins, issuers map[string][]string
	// unreadable says why a header has no value.
	unreadable map[string]error
}

func (f *pinCredentials) register(fs *pflag.FlagSet) {
	fs.StringArrayVar(&f.flags.headers, "header", nil,
		"send a server a header whose value is in the environment: `[ID=]NAME=VARIABLE`")
	fs.StringArrayVar(&f.flags.origins, "header-origin", nil, "send a --header only to this origin: `[ID=]URL`")
	fs.StringArrayVar(&f.flags.issuers, "oauth-issuer", nil, "use OAuth tokens only of this authorization server: `[ID=]URL`")
	netflags.NonEmptyVar(fs, &f.flags.signIn.Folder, "token-dir",
		"use the OAuth tokens in `DIR` (default ardsign/tokens in your configuration folder)")
}

// readCredentials reads the flags and the environment.
func (p *pinner) readCredentials() (err error) {
	f := &p.credentials
	f.headers, f.unreadable = map[string]http.Header{}, map[string]error{}
	for _, spec := range f.flags.headers {
		// An identifier may hold "=", and neither a header's name nor a variable's does.
		parts := strings.Split(spec, "=")
		split := max(len(parts)-2, 0)
		identifier := strings.Join(parts[:split], "=")
		if f.headers[identifier] == nil {
			f.headers[identifier] = http.Header{}
		}
		name, value, err := credential.ParseHeader(strings.Join(parts[split:], "="), os.LookupEnv)
		switch {
		case err == nil:
			f.headers[identifier].Add(name, value)
		case p.Tools:
			return err
		default:
			// A configuration may hold headers for other commands, whose variables are not set here.
			f.unreadable[identifier] = problem.Unavailable.Errorf("%w", err)
		}
	}
	f.flags.prepareSignIn(p.app)
	f.origins, f.issuers, err = f.flags.named()
	return err
}

// authenticate gives each server its client. One whose header cannot be sent is
// not asked, since it may show a stranger another list.
func (p *pinner) authenticate(base *http.Client, sources []gate.Source, servers []*gate.ToolServer) error {
	f := &p.credentials
	sharers, err := p.sharers(sources, servers)
	if err != nil && p.Tools {
		return err
	}
	if err != nil {
		p.warnOf(err)
	}
	for _, server := range servers {
		identifier := server.Identifier
		owner := credential.Owner{Domain: identity.Owner(identifier), Approved: server.Approved}
		secrets := credential.Secrets{
			Header:  f.headers[identifier],
			Origins: f.origins[identifier], Issuers: namedFor(identifier, f.issuers),
			Identifier: identifier, Warn: p.warnOf,
		}
		server.Err = f.unreadable[identifier]
		if slices.Contains(sharers, server) {
			secrets.Header, server.Err = f.headers[""], f.unreadable[""]
		}
		// An origin with no ID is for the header with none, or for the only header.
		if slices.Contains(sharers, server) || len(f.headers) == 1 {
			secrets.Origins = namedFor(identifier, f.origins)
		}
		if server.Err == nil {
			server.Err = secrets.Check(server.Endpoint, owner)
		}
		server.Client = secrets.HTTPClient(base, server.Endpoint, func() credential.Owner { return owner }, &f.flags.signIn)
	}
	return nil
}

// sharers returns the servers that a --header with no ID is meant for. The command line
// must say whose it is, since a vendor that is down would otherwise leave it to the next.
func (p *pinner) sharers(sources []gate.Source, servers []*gate.ToolServer) ([]*gate.ToolServer, error) {
	f := &p.credentials
	hasOwn := func(s *gate.ToolServer) bool { return f.headers[s.Identifier] != nil }
	servers = slices.DeleteFunc(slices.Clone(servers), hasOwn)
	if f.headers[""] == nil || len(servers) == 0 {
		return nil, nil
	}

	if named := f.origins[""]; len(named) > 0 {
		servers = slices.DeleteFunc(servers, func(s *gate.ToolServer) bool { return !origin.Among(s.Endpoint, named) })
		if len(servers) == 0 {
			p.warnf("--header is withheld, since no server that is asked has the origin of --header-origin")
		}
		return servers, nil
	}
	isUnclear := func(s *gate.ToolServer) bool {
		return !p.namesOneVendor(sources, s.Identifier) || !origin.Among(s.Endpoint, []string{servers[0].Endpoint})
	}
	if slices.ContainsFunc(servers, isUnclear) {
		return nil, problem.BadInput.Errorf("a --header with no ID is withheld, since it could be meant for several servers").
			WithHint("write it as ID=NAME=VARIABLE, or add --header-origin URL")
	}
	return servers, nil
}

// namesOneVendor reports whether the command line names an entry alone, or only its publisher or its file.
func (p *pinner) namesOneVendor(sources []gate.Source, identifier string) bool {
	if len(p.Entries) == 1 && !p.Cards {
		return true
	}
	first := sources[0]
	return len(sources) == 1 && (first.Manifest != nil || origin.SiteOf(first.Name) == identity.Owner(identifier))
}
