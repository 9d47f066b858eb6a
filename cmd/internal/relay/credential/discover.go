package credential

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// NoResource is the [SignIn.Resource] that leaves the resource out of every request.
const NoResource = "none"

// A provider is an endpoint's authorization server, and what to ask it for.
type provider struct {
	// address is the issuer as the server or the user spells it.
	address string
	// metadata is that of RFC 8414.
	metadata jsondoc.Value
	// isNamed says that the user vouches for the provider, whatever its metadata says.
	isNamed bool
	// isListed says that the server's metadata names a provider.
	isListed bool
	// isGuessed says that the provider publishes no metadata, so the paths are those of MCP 2025-03-26.
	isGuessed bool

	resource string
	scopes   []string
}

func (p provider) text(name string) string { return p.metadata.Get(name).Text() }

func (p provider) lists(name, value string) bool {
	return slices.Contains(p.metadata.Get(name).Texts(), value)
}

// discover finds the provider that meets a challenge. resource is the user's choice, if any.
func (f *flow) discover(ctx context.Context, c challenge, resource string) (provider, error) {
	described, unread := f.readResource(ctx, c, resource != "")
	if unread != nil && c.metadataURL != "" {
		return provider{}, unread
	}
	p, err := f.findProvider(ctx, described.Get("authorization_servers").Texts())
	// A server that is its own provider needs no metadata as a resource.
	if unread != nil && (err != nil || p.isGuessed) {
		return provider{}, unread
	}
	if err != nil {
		return provider{}, err
	}

	// The endpoint's query may hold a token, and the metadata may repeat it.
	p.resource = cmp.Or(resource, origin.WithoutQuery(cmp.Or(described.Get("resource").Text(), f.plainEndpoint())))
	if resource == NoResource {
		p.resource = ""
	}
	p.scopes = c.scopes
	if len(p.scopes) == 0 {
		p.scopes = described.Get("scopes_supported").Texts()
	}
	return p, nil
}

// plainEndpoint returns the endpoint or, if the user wrote it with variables,
// the part above the first. A variable may hold a key.
func (f *flow) plainEndpoint() string {
	if o := f.owner(); o.Identifier == "" && len(o.Approved) > 0 {
		if above, _, hasVariable := strings.Cut(o.Approved[0], "{"); hasVariable {
			return above[:max(strings.LastIndex(above, "/"), 0)]
		}
	}
	return f.endpoint
}

// readResource returns the endpoint's metadata (RFC 9728), or the absent value.
func (f *flow) readResource(ctx context.Context, c challenge, isChosen bool) (jsondoc.Value, error) {
	site, path := splitURL(f.endpoint)
	root := site + "/.well-known/oauth-protected-resource"
	places := []string{c.metadataURL, root + path, root + strings.TrimSuffix(path, "/"), root}

	var first error
	for i, place := range places {
		if place == "" || slices.Contains(places[:i], place) {
			continue
		}
		doc, err := f.get(ctx, place)
		resource := doc.Get("resource").Text()
		switch {
		case resource == "" && !doc.Get("authorization_servers").IsArray():
			first = cmp.Or(first, err)
		case resource == "" || isChosen || covers(resource, f.endpoint):
			return doc, nil
		case first == nil:
			// A server that names another's resource would get that one's token.
			first = problem.Refused.Errorf("its metadata is for the resource %s", shownURL(resource)).
				WithHint("if you know that this server is that resource, name it with %s", option.OAuthResource)
		}
	}
	return jsondoc.Absent, first
}

// covers reports whether an endpoint is a resource, or lies below it on the same origin.
func covers(resource, endpoint string) bool {
	return origin.Among(resource, []string{endpoint}) &&
		strings.HasPrefix(origin.Address(endpoint)+"/", origin.Address(resource)+"/")
}

// findProvider chooses among the issuers that the server lists, and reads its metadata.
func (f *flow) findProvider(ctx context.Context, listed []string) (provider, error) {
	if len(f.Issuers) > 0 {
		p, err := f.findNamed(ctx, f.Issuers[0], listed)
		p.isNamed, p.isListed = true, len(listed) > 0
		return p, err
	}
	address, _ := splitURL(f.endpoint)
	if len(listed) > 0 {
		address = listed[0]
	}
	p, err := f.readProvider(ctx, address)
	p.isListed = len(listed) > 0
	issuer := p.text("issuer")
	if err != nil || sameIssuer(issuer, address) {
		return p, err
	}

	// Metadata that speaks for another origin is no word of that origin's, so the hint leads there.
	suggested := address
	if issuer != "" && !origin.Among(issuer, []string{address}) {
		suggested = issuer
	}
	return p, problem.Refused.Errorf("the metadata of %s names the issuer %q", shownURL(address), shownURL(issuer)).
		WithHint("if you trust that provider, add %s %s", option.OAuthIssuer, asArgument(suggested))
}

// findNamed returns the user's issuer, unless the server wants another's tokens.
// Only metadata from the named origin is used.
func (f *flow) findNamed(ctx context.Context, named string, listed []string) (provider, error) {
	if len(listed) == 0 || slices.ContainsFunc(listed, func(issuer string) bool { return sameIssuer(issuer, named) }) {
		return f.readProvider(ctx, named)
	}
	p, err := f.readProvider(ctx, listed[0])
	if err != nil {
		return p, err
	}
	// A bare origin stands for each of its issuers, unless a client belongs to one of them.
	_, path := splitURL(named)
	isOnOrigin := origin.Among(p.address, []string{named})
	isCovered := isOnOrigin && path == "" && f.Client.ID == ""
	if !sameIssuer(p.text("issuer"), named) && !isCovered {
		return p, problem.Refused.Errorf("its issuer %s does not match %s", shownURL(listed[0]), named).
			WithHint("if you trust that provider, name it with %s instead", option.OAuthIssuer)
	}
	if isOnOrigin {
		return p, nil
	}
	return f.readProvider(ctx, named)
}

// readProvider returns the metadata that names an issuer or, failing that, the first that its places hold.
func (f *flow) readProvider(ctx context.Context, address string) (provider, error) {
	const oauth, openID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
	site, path := splitURL(address)
	path = strings.TrimSuffix(path, "/")
	places := []string{site + oauth + path, site + openID + path}
	if path != "" {
		places = append(places, site+path+openID, site+path+oauth, site+oauth)
	}

	p := provider{address: address}
	for _, place := range places {
		doc, err := f.get(ctx, place)
		if err != nil {
			return p, err
		}
		if doc.Get("token_endpoint").Text() == "" {
			continue
		}
		if sameIssuer(doc.Get("issuer").Text(), address) {
			p.metadata = doc
			break
		}
		p.metadata = cmp.Or(p.metadata, doc)
	}
	if p.metadata == jsondoc.Absent {
		p.isGuessed = true
		p.metadata = p.metadata.SetText("issuer", address).
			SetText("authorization_endpoint", site+path+"/authorize").
			SetText("token_endpoint", site+path+"/token").
			SetText("registration_endpoint", site+path+"/register")
	}
	return p, nil
}

// checkPKCE refuses a provider that might redeem a stolen code. PKCE is sent to every provider.
func (p provider) checkPKCE() error {
	if p.isNamed || p.isGuessed || p.lists("code_challenge_methods_supported", "S256") {
		return nil
	}
	return problem.Refused.Errorf("the metadata of %s does not list PKCE with S256", shownURL(p.address)).
		WithHint("if you trust that provider, add %s %s", option.OAuthIssuer, asArgument(p.address))
}

// checkAnswerer judges the iss that came with a code (RFC 9207). Many providers send one and do not say so.
func (p provider) checkAnswerer(iss string) error {
	isPromised := p.metadata.Get("authorization_response_iss_parameter_supported").IsTrue()
	if iss == "" && !isPromised || iss != "" && (iss == p.text("issuer") || p.isNamed && iss == p.address) {
		return nil
	}
	return problem.Refused.Errorf("the answer to the sign-in names the issuer %q, not %q",
		shownURL(iss), shownURL(p.text("issuer"))).WithHint("it may be another provider's, so tell whoever runs the server")
}

func sameIssuer(a, b string) bool { return origin.Address(a) == origin.Address(b) }

// splitURL returns a URL's origin and its path, which is "" for the root.
func splitURL(address string) (site, path string) {
	at, _ := origin.Parse(address) // the address guard refuses what is no URL
	path = strings.TrimPrefix(origin.WithoutQuery(origin.URL(address)), at.String())
	if path == "/" {
		path = ""
	}
	return at.String(), path
}

// union returns the scopes of both lists, each once, in their order.
func union(a, b []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Concat(a, b), func(scope string) bool {
		isRepeated := seen[scope]
		seen[scope] = true
		return isRepeated
	})
}
