package lint

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/payload"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// The User-Agent headers that a site is probed with. Firewall rules match on
// parts of the header, so each holds what they look for and still names us.
// The probes cannot see a rule that goes by network address or TLS fingerprint.
const (
	ownAgent     = "ardsign"
	browserAgent = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) " +
		"Chrome/140.0.0.0 Safari/537.36 ardsign"
	crawlerAgent = "ardsign (crawler check; like GPTBot, ClaudeBot)"
)

// probeOrigin stands for any web page. Some servers send CORS headers only when given an Origin.
const probeOrigin = "https://ardsign.invalid"

// A probe is a site's answer to one kind of client.
type probe struct {
	*fetch.Response
	entries catalog.Digest // of a manifest's entries, or "" if the answer is no manifest
	err     error
}

func (l *linter) probe(ctx context.Context, url, agent string) probe {
	body, resp, err := fetch.Get(ctx, l.client, fetch.Request{
		URL: url, Limit: limit.Manifest, AnyStatus: true,
		Header: http.Header{"User-Agent": {agent}, "Accept": {discover.Accept}, "Origin": {probeOrigin}},
	})
	p := probe{Response: resp, err: err}
	if err != nil || resp.Status != http.StatusOK {
		return p
	}
	doc, err := jsondoc.Parse(body)
	if entries := doc.Root.Get("entries"); err == nil && entries.IsArray() {
		p.entries = catalog.Sum([]byte(entries.Compact()))
	}
	return p
}

func (p probe) String() string {
	switch {
	case p.err != nil:
		return fmt.Sprintf("no answer (%v)", p.err)
	case p.Status != http.StatusOK:
		return (&fetch.StatusError{Status: p.Status}).Error()
	case p.entries == "":
		return "a page that is no manifest"
	}
	return "other entries"
}

// serving checks the headers of a manifest, and who is given it. A mapped file has neither.
func (l *linter) serving(ctx context.Context, found *discover.Found) list {
	if found.Local {
		return nil
	}
	var out list
	if mediaType := contentTypeOf(found.Header); !isJSON(mediaType) {
		out.add(contentType, found.FinalURL, "the Content-Type is %q, and strict consumers take only JSON", mediaType)
	}
	own := l.probe(ctx, found.URL, ownAgent)
	header := found.Header
	if own.entries != "" {
		header = own.Header
	}
	allowed := header.Values("Access-Control-Allow-Origin")
	if len(allowed) != 1 || allowed[0] != "*" && allowed[0] != probeOrigin {
		out.add(corsMissing, found.FinalURL, "agents that run in a browser cannot read the manifest")
	}
	return append(out, l.firewall(ctx, found.URL, own)...)
}

// firewall reports a client that is not given the manifest that a browser is.
func (l *linter) firewall(ctx context.Context, url string, own probe) list {
	browser := l.probe(ctx, url, browserAgent)
	if browser.entries == "" {
		return nil
	}
	var out list
	if own.entries != browser.entries {
		out.add(crawlerBlocked, url, "a browser gets the manifest, but a program gets %v", own)
		return out
	}
	crawler := l.probe(ctx, url, crawlerAgent)
	if crawler.entries != browser.entries {
		out.add(crawlerBlocked, url, "a browser gets the manifest, but a crawler gets %v", crawler)
	}
	return out
}

// routes checks the two well-known paths of a domain.
func (l *linter) routes(ctx context.Context, domain string, found *discover.Found) list {
	var out list
	wellKnown, older := "https://"+domain+discover.ARDPath, "https://"+domain+discover.AICatalogPath
	if found.URL != wellKnown {
		out.add(wellKnownMissing, wellKnown,
			"the manifest was found at %s by the route %s, which not every consumer tries", found.URL, found.Route)
		own := l.probe(ctx, wellKnown, ownAgent)
		out = append(out, l.firewall(ctx, wellKnown, own)...)
	}
	if found.URL == older || found.Route == discover.JSONLD {
		return out
	}
	other, err := discover.URL(ctx, l.client, older)
	if err == nil { // the older path need not be served
		out.disagreement(found, other)
	}
	return out
}

// disagreement compares entries. The roots may differ: each file may name its
// own URL and carry its own signature.
func (l *list) disagreement(found, other *discover.Found) {
	ours, theirs := jsondoc.Of(found.Manifest).Get("entries"), jsondoc.Of(other.Manifest).Get("entries")
	if jsondoc.Equal(ours, theirs) {
		return
	}
	if a, b := unsignedEntries(found.Manifest), unsignedEntries(other.Manifest); !jsondoc.Equal(a, b) {
		ours, theirs = a, b // a changed member says more than the signature that changed with it
	}
	if changes := jsondoc.Diff(ours, theirs); len(changes) > 0 {
		changes[0].Pointer = "/entries" + changes[0].Pointer
		l.add(manifestsDisagree, other.URL, "its entries differ from those of %s, first at %v", found.URL, changes[0])
	}
}

// unsignedEntries returns the entries less their trust manifests.
func unsignedEntries(m *catalog.Manifest) jsondoc.Value {
	entries := make([]jsondoc.Value, len(m.Entries()))
	for i, e := range m.Entries() {
		entries[i] = payload.WithoutTrust(jsondoc.Of(e))
	}
	return jsondoc.Array(entries...)
}

func contentTypeOf(header http.Header) mediatype.Type {
	return mediatype.Parse(header.Get("Content-Type"))
}

func isJSON(t mediatype.Type) bool {
	return t == mediatype.JSON || strings.HasSuffix(string(t), "+json")
}
