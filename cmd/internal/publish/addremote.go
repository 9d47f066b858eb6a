package publish

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/mcp/toolfetch"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/secret"
)

// readRemote reads a live MCP server, or a file that stays where it is served.
func (p *Project) readRemote(ctx context.Context, o AddOptions) (artifact, error) {
	u, err := parseSource(o.Source)
	if err != nil {
		return artifact{}, err
	}
	isFile := typesByExtension[strings.ToLower(path.Ext(u.Path))] != ""
	if isFile || (o.Type != "" && mediatype.Parse(o.Type) != mediatype.MCPCard) {
		return readServedFile(ctx, o, u)
	}

	// A server is asked first, since its answer to a GET may never end.
	live, liveErr := readServer(ctx, o, u)
	if liveErr == nil {
		return live, nil
	}
	data, err := fetchFile(ctx, o, u)
	if err != nil {
		return artifact{}, liveErr
	}
	served, err := describeServed(o, u, data)
	if err == nil && served.kind == kindFile {
		return artifact{}, liveErr
	}
	return served, err
}

// parseSource refuses the parts of a URL in which people pass secrets. Its errors do not repeat the URL.
func parseSource(source string) (*url.URL, error) {
	if strings.ContainsAny(source, "?#") {
		return nil, problem.BadInput.Errorf("the URL has a query or a fragment, which would be published").
			WithHint("leave it out, and send a server its key with %s NAME=VARIABLE; "+
				"download a file that needs it, and add the copy", option.Header)
	}
	u, err := url.Parse(source)
	if err != nil || u.Hostname() == "" {
		return nil, problem.BadInput.Errorf("what was given is not a URL").WithHint("write it as https://HOST/PATH")
	}
	if u.User != nil {
		return nil, problem.BadInput.Errorf("the URL holds a user name, which would be published").
			WithHint("send a credential with %s NAME=VARIABLE", option.Header)
	}
	return u, nil
}

func readServedFile(ctx context.Context, o AddOptions, u *url.URL) (artifact, error) {
	data, err := fetchFile(ctx, o, u)
	if err != nil {
		return artifact{}, err
	}
	return describeServed(o, u, data)
}

func fetchFile(ctx context.Context, o AddOptions, u *url.URL) ([]byte, error) {
	wantsPage := mediatype.Parse(cmp.Or(o.Type, typesByExtension[strings.ToLower(path.Ext(u.Path))])) == mediatype.HTML
	request := fetch.Request{URL: o.Source, Accept: o.Type, Limit: limit.Artifact, RefuseHTML: !wantsPage}
	data, _, err := fetch.Get(ctx, o.HTTPClient, request)
	return data, err
}

func describeServed(o AddOptions, u *url.URL, data []byte) (artifact, error) {
	d, err := describe(o.Source, data, path.Base(u.Path), o.Type)
	art := artifact{description: d, data: data, source: o.Source, url: o.Source}
	art.warnOfLinks("add the skill's folder, or an archive of it")
	return art, err
}

// readServer asks a live server for its tools, and for what its card will say.
func readServer(ctx context.Context, o AddOptions, u *url.URL) (artifact, error) {
	address, err := card.URL(o.Source, "")
	if err != nil {
		return artifact{}, problem.BadInput.Errorf("%w", err)
	}
	endpoint := card.Endpoint{Protocol: card.ProtocolMCP, URL: address}
	owner := secret.Owner{Approved: []string{address}}
	if err := o.Secrets.Check(address, owner); err != nil {
		return artifact{}, err // the card would name a header that the server never got
	}
	client := o.Secrets.HTTPClient(o.HTTPClient, address, func() secret.Owner { return owner }, o.SignIn)
	// A pipeline must not wait for a browser, so only stored tokens are used.
	server, err := toolfetch.Describe(upstream.Unattended(ctx), client, endpoint)
	if refusal, ok := errors.AsType[*upstream.StatusError](err); ok && refusal.Status == http.StatusUnauthorized {
		return artifact{}, problem.Unavailable.Errorf("%v", err).
			WithHint("send a credential with %s NAME=VARIABLE, or sign in first with ardsign tools %s", option.Header, address)
	}
	if err != nil {
		return artifact{}, err
	}

	info := func(name string) string { return server.Info.Get(name).Text() }
	d := description{
		mediaType: cmp.Or(o.Type, string(mediatype.MCPCard)),
		kind:      kindMCP,
		name:      cmp.Or(slug(path.Base("/"+info("name"))), slug(u.Hostname())),
		title:     cmp.Or(info("title"), info("name")),
		summary:   cmp.Or(o.Description, info("description")),
		version:   cmp.Or(o.Version, info("version")),
	}
	for _, tool := range server.List.Tools {
		d.queries = append(d.queries, tool.JSON.Get("description").Text())
	}

	remote := jsondoc.Absent.SetText("type", string(server.Transport)).SetText("url", address)
	var headers []jsondoc.Value
	for _, name := range slices.Sorted(maps.Keys(o.Secrets.Header)) {
		headers = append(headers, jsondoc.Absent.SetText("name", name).Set("isRequired", "true").Set("isSecret", "true"))
	}
	remote = remote.Set("headers", jsondoc.Array(headers...).OrAbsent())
	return artifact{description: d, extension: ".json", remote: remote, tools: server.List}, nil
}
