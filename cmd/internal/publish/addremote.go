package publish

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/secret"
)

// readRemote reads a live MCP server, or a file that stays where it is served.
func (p *Project) readRemote(ctx context.Context, o AddOptions) (artifact, error) {
	u, err := url.Parse(o.Source)
	if err != nil || u.Hostname() == "" {
		return artifact{}, problem.BadInput.Errorf("%q is not a URL", o.Source)
	}
	if u.User != nil {
		return artifact{}, problem.BadInput.Errorf("%s holds a user name, which would be published", u.Redacted()).
			WithHint("send a credential with %s", option.Header)
	}
	isFile := typesByExtension[path.Ext(u.Path)] != ""
	if isFile || (o.Type != "" && mediatype.Parse(o.Type) != mediatype.MCPCard) {
		return readServedFile(ctx, o, u)
	}

	// A server is asked first, since its answer to a GET may never end.
	live, liveErr := p.readServer(ctx, o, u)
	if liveErr == nil {
		return live, nil
	}
	served, err := readServedFile(ctx, o, u)
	if err != nil || served.kind == "file" {
		return artifact{}, liveErr
	}
	return served, nil
}

func readServedFile(ctx context.Context, o AddOptions, u *url.URL) (artifact, error) {
	wantsPage := mediatype.Parse(cmp.Or(o.Type, typesByExtension[path.Ext(u.Path)])) == mediatype.HTML
	request := fetch.Request{URL: o.Source, Accept: o.Type, Limit: limit.Artifact, RefuseHTML: !wantsPage}
	data, _, err := fetch.Get(ctx, o.HTTPClient, request)
	if err != nil {
		return artifact{}, err
	}
	d, err := describe(data, path.Base(u.Path), o.Type)
	if err != nil {
		return artifact{}, fmt.Errorf("%s: %w", o.Source, err)
	}
	return artifact{description: d, data: data, url: o.Source}, nil
}

// readServer asks a live server for its tools, and writes its card.
func (p *Project) readServer(ctx context.Context, o AddOptions, u *url.URL) (artifact, error) {
	address, err := card.URL(o.Source, "")
	if err != nil {
		return artifact{}, problem.BadInput.Errorf("%w", err)
	}
	endpoint := card.Endpoint{Protocol: card.ProtocolMCP, URL: address}
	owner := secret.Owner{Approved: []string{address}}
	if err := o.Secrets.Check(address, owner); err != nil {
		return artifact{}, err // the card would name a header that the server never got
	}
	client := o.Secrets.HTTPClient(o.HTTPClient, address, func() secret.Owner { return owner }, nil)
	server, err := toolfetch.Describe(ctx, client, endpoint)
	if err != nil {
		return artifact{}, err
	}

	info := func(name string) string { return server.Info.Get(name).Text() }
	d := description{
		mediaType: cmp.Or(o.Type, string(mediatype.MCPCard)),
		kind:      "mcp",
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

	// A server's name starts with its publisher's domain, reversed.
	labels := strings.Split(p.Domain, ".")
	slices.Reverse(labels)
	name := strings.ReplaceAll(cmp.Or(o.Name, d.name), ":", "-")
	serverCard := jsondoc.Absent.
		SetText("name", strings.Join(labels, ".")+"/"+name).
		SetText("title", d.title).
		SetText("description", cmp.Or(d.summary, d.title, name)).
		SetText("version", d.version).
		Set("remotes", jsondoc.Array(remote))
	return artifact{description: d, data: serverCard.Indent(), extension: ".json", tools: server.List}, nil
}
