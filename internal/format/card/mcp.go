package card

import (
	"errors"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A remote is one address in an MCP card, before any check.
type remote struct {
	url       string
	transport string        // as the card spells it, or ""
	details   jsondoc.Value // the object that holds its variables and headers
	atRoot    bool          // whether url is a member of the card's root
}

// readMCP reads a Server Card of any draft, or a registry's server.json.
func readMCP(root jsondoc.Value, base string, u user) (Card, error) {
	remotes := findRemotes(root)
	if len(remotes) > limit.Endpoints.Max {
		// To drop the rest would hide them from a policy.
		return Card{}, limit.Endpoints.Exceeded()
	}

	c := Card{Version: mcpVersion(root), Packages: packageDigests(root)}
	var headers []string
	for _, r := range remotes {
		if reason := r.whyLink(root, base); reason != "" {
			c.Omitted = append(c.Omitted, Omitted{URL: r.url, Reason: reason, Link: true})
			continue
		}
		if err := c.addRemote(r, base, u); err != nil {
			c.omit(r.url, err)
			continue
		}
		headers = append(headers, requiredHeaders(r.details)...)
	}
	if len(c.Endpoints) > 0 {
		c.Headers = headerNames(append(headers, authenticationHeaders(root)...))
		return c, nil
	}
	c.explain(whyNoRemote(root))

	// A remote that cannot be used must not turn into a program on the user's machine.
	namesAddress := slices.ContainsFunc(c.Omitted, func(o Omitted) bool { return !o.Link })
	hasRemotes := !root.Get("remotes").IsEmpty() && root.Get("remotes") != "null"
	if !namesAddress && !hasRemotes {
		c.readPackages(root.Get("packages"), u)
	}
	return c, nil
}

// findRemotes returns the addresses in the first place that has any. It does
// not look further if they are unusable: a card with remotes may well keep its
// home page in url.
func findRemotes(root jsondoc.Value) []remote {
	if remotes := remotesIn(root.Get("remotes"), "url", "endpoint"); len(remotes) > 0 {
		return remotes
	}
	if remotes := remotesIn(root.Get("transport"), "endpoint", "url"); len(remotes) > 0 {
		return remotes
	}
	if url := firstText(root, "endpoint", "serverUrl", "url"); url != "" {
		return []remote{{url: url, transport: rootTransport(root), details: root, atRoot: true}}
	}
	return remotesIn(root.Get("transports"), "endpoint", "url")
}

// remotesIn returns the addresses in an object, or in an array of them.
func remotesIn(v jsondoc.Value, urlMembers ...string) []remote {
	if v.IsObject() {
		v = jsondoc.Array(v)
	}
	var remotes []remote
	for element := range v.Elements() {
		if url := firstText(element, urlMembers...); url != "" {
			remotes = append(remotes, remote{url: url, transport: transportName(element), details: element})
		}
	}
	return remotes
}

// transportName returns the transport that a word or an object names, or "".
func transportName(v jsondoc.Value) string {
	if v.IsString() {
		return v.Text()
	}
	if name := firstText(v, "type", "transport", "transportType", "transport_type"); name != "" {
		return name
	}
	// Sites put anything in protocol, "mcp" and "JSON-RPC 2.0" too.
	if name := v.Get("protocol").Text(); mcpTransports[foldTransport(name)] != "" {
		return name
	}
	return ""
}

// rootTransport returns the transport of an address in the card's root. Of a
// list, such as ["stdio", "sse"], that is the first which has an address.
func rootTransport(root jsondoc.Value) string {
	transport := root.Get("transport")
	if !transport.IsArray() {
		return transportName(transport)
	}
	name := ""
	for element := range transport.Elements() {
		name = transportName(element)
		if mcpTransports[foldTransport(name)] != "" {
			break
		}
	}
	return name
}

var mcpTransports = map[string]Transport{
	"streamablehttp": StreamableHTTP,
	"httpstreamable": StreamableHTTP,
	"streamable":     StreamableHTTP,
	"httpstream":     StreamableHTTP,
	"http":           StreamableHTTP,
	"https":          StreamableHTTP,
	"sse":            SSE,
	"httpsse":        SSE,
}

var transportPunctuation = strings.NewReplacer("-", "", "_", "", "+", "", " ", "", "/", "")

// foldTransport gives "Streamable HTTP" and "streamable_http" one spelling.
func foldTransport(name string) string {
	return strings.ToLower(transportPunctuation.Replace(name))
}

// addRemote adds the endpoint of r, or says why it is none.
func (c *Card) addRemote(r remote, base string, u user) error {
	transport := StreamableHTTP
	folded := foldTransport(r.transport)
	if r.transport != "" {
		transport = mcpTransports[folded]
	}
	if folded == "stdio" {
		return errors.New(quote(r.url) + " is not used, since " + runsLocally)
	}
	if transport == "" {
		return unknownTransport(r.url, r.transport)
	}

	address, choseOrigin, err := u.fillURL(r)
	if err != nil {
		return err
	}
	url, err := URL(address, base)
	if err != nil {
		return err
	}
	c.add(Endpoint{Protocol: ProtocolMCP, Transport: transport, URL: url})
	if choseOrigin {
		c.chosen = append(c.chosen, url)
	}
	return nil
}

// linkMembers are where cards keep the pages that are meant for people.
var linkMembers = []string{
	"websiteUrl", "website", "homepage", "homepageUrl", "documentationUrl", "documentation", "docsUrl", "docs",
	"repository",
}

// whyLink says why r is a link to a page, or returns "" if it is none.
func (r remote) whyLink(root jsondoc.Value, base string) string {
	if !r.atRoot {
		return ""
	}
	if foldTransport(r.transport) == "stdio" {
		return runsLocally
	}
	url, err := URL(r.url, base)
	if err == nil && isLink(root, url, base) {
		return quote(r.url) + " is a link to a website or to documentation"
	}
	return ""
}

// isLink reports whether url, from the root of the card at base, is no server's
// address but a page's: the card says so, or it is the site's bare home page in
// a member as vague as url, with no transport to say otherwise.
func isLink(root jsondoc.Value, url, base string) bool {
	links := []string{base, root.Get("repository", "url").Text()}
	for _, name := range linkMembers {
		links = append(links, root.Get(name).Text(), root.Get("serverInfo", name).Text())
	}
	if firstText(root, "endpoint", "serverUrl") == "" && rootTransport(root) == "" {
		if site, err := origin.Parse(base); err == nil {
			host := origin.Site(site.Host())
			links = append(links, "https://"+host, "https://www."+host)
		}
	}
	return slices.ContainsFunc(links, func(link string) bool { return origin.URL(link) == origin.URL(url) })
}

const runsLocally = "the server's transport is stdio: it runs as a local program, and has no endpoint"

func whyNoRemote(root jsondoc.Value) string {
	transport := rootTransport(root)
	switch {
	case foldTransport(transport) == "stdio":
		return runsLocally
	case root.Get("packages").Len() > 0:
		return namesNoEndpoint + ", only packages to install and run locally"
	case transport != "" && mcpTransports[foldTransport(transport)] == "":
		return namesNoEndpoint + ", and has the unknown transport " + quote(transport)
	}
	return namesNoEndpoint
}

// mcpVersion returns the server's version. In the draft that has serverInfo,
// the root's version is that of the card's format.
func mcpVersion(root jsondoc.Value) string {
	own, info := root.Get("version").Text(), root.Get("serverInfo", "version").Text()
	if info == "" || own != "" && root.Get("remotes").IsArray() {
		return own
	}
	return info
}

// packageDigests returns what pins each file or container image of a server.json, or "".
func packageDigests(root jsondoc.Value) []catalog.Digest {
	var digests []catalog.Digest
	for p := range root.Get("packages").Elements() {
		// Only a bundle is fetched as a file. All else is installed by its name, whatever digest stands beside that.
		var pin string
		switch strings.ToLower(firstText(p, "registryType", "registry_type")) {
		case "mcpb":
			pin = "sha256:" + strings.ToLower(firstText(p, "fileSha256", "file_sha256"))
		case "oci":
			_, pin, _ = strings.Cut(p.Get("identifier").Text(), "@")
		}
		digest, _ := catalog.ParseDigest(pin) // "" if it is none
		digests = append(digests, digest)
	}
	return digests
}
