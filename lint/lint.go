// Package lint tells a publisher what stands between its manifest and being
// found and trusted: the rules of ARD v0.91 and AI Catalog, identities and
// signatures, and how the manifest and its documents are served.
package lint

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// Options are those of the verifier whose view the report gives.
type Options struct {
	// Verify holds the HTTP client and the clock too. AllowUnpinned has no
	// effect, since an unpinned artifact is a finding.
	Verify verify.Options
	// DNS lets [Domain] try SVCB records too. These queries do not go through
	// the HTTP client.
	DNS bool
	// DNSServer is HOST or HOST:PORT. If it is empty, the system's servers are asked.
	DNSServer string
}

// A linter is one run.
type linter struct {
	client   *http.Client
	resolver *didweb.Resolver
	verifier *verify.Verifier
	now      time.Time
	// live allows requests for artifacts and attestations. Without it only
	// those that are mapped to files are read.
	live bool

	dids     map[string]bool // each is reported once
	nested   int
	found    atomic.Int64 // findings on entries so far
	mu       sync.Mutex
	readings map[readingKey]func() reading
}

func newLinter(opts Options, live bool) (*linter, error) {
	v := opts.Verify
	if v.Now == nil {
		v.Now = time.Now
	}
	if v.Resolver == nil {
		v.Resolver = &didweb.Resolver{HTTPClient: v.HTTPClient, Now: v.Now}
	}
	v.AllowUnpinned = true // which has a rule of its own
	verifier, err := verify.New(v)
	return &linter{
		client: v.HTTPClient, resolver: v.Resolver, verifier: verifier, now: v.Now(), live: live,
		dids: map[string]bool{}, readings: map[readingKey]func() reading{},
	}, err
}

// File checks a manifest that need not be deployed. Its only requests are for DID documents.
func File(ctx context.Context, name string, m *catalog.Manifest, opts Options) (*Report, error) {
	l, err := newLinter(opts, false)
	if err != nil {
		return nil, err
	}
	return l.manifest(ctx, document{Manifest: m}).report(name, ""), ctx.Err()
}

// URL checks the manifest at an address, and how it and its documents are served.
func URL(ctx context.Context, url string, opts Options) (*Report, error) {
	l, err := newLinter(opts, true)
	if err != nil {
		return nil, err
	}
	found, err := discover.URL(ctx, l.client, url)
	if err != nil {
		return l.absent(ctx, url, err)
	}
	return l.deployed(ctx, found, "", nil)
}

// Domain is [URL] for the manifest that discovery finds, and checks the routes too.
func Domain(ctx context.Context, domain string, opts Options) (*Report, error) {
	l, err := newLinter(opts, true)
	if err != nil {
		return nil, err
	}
	found, err := discover.Domain(ctx, l.client, domain, discover.Options{DNS: opts.DNS, DNSServer: opts.DNSServer})
	if err != nil {
		return l.absent(ctx, "https://"+domain+discover.ARDPath, err)
	}
	return l.deployed(ctx, found, domain, l.routes(ctx, domain, found))
}

func (l *linter) deployed(ctx context.Context, found *discover.Found, domain string, out list) (*Report, error) {
	d := document{Manifest: found.Manifest, source: verify.Source{Domain: domain}, urls: []string{found.URL, found.FinalURL}}
	if d.inPage = found.Route == discover.JSONLD; !d.inPage {
		out = append(out, l.serving(ctx, found)...)
	}
	return append(out, l.manifest(ctx, d)...).report(found.URL, string(found.Route)), ctx.Err()
}

// absent turns a failure to find a manifest into a finding, if the site
// answered. One that cannot be reached leaves nothing to say about it.
func (l *linter) absent(ctx context.Context, url string, cause error) (*Report, error) {
	if problem.KindOf(cause) != problem.Unavailable || fetch.IsStall(cause) {
		return nil, cause
	}
	own := l.probe(ctx, url, ownAgent)
	if own.err != nil {
		return nil, cause
	}
	var out list
	out.add(notFound.mended("deploy the manifest at this address").mended(problem.HintOf(cause)), url, "%v", cause)
	return append(out, l.firewall(ctx, url, own)...).report(url, ""), ctx.Err()
}

// A document is a manifest and its place among those nested.
type document struct {
	*catalog.Manifest
	source verify.Source
	// prefix is "" for the first document, and "URL#" for one nested by URL.
	prefix string
	// root is the pointer to a manifest that is inline.
	root   string
	depth  int
	urls   []string // of this manifest and those around it
	inPage bool     // gathered from JSON-LD, so with no root of the publisher's
}

func (l *linter) manifest(ctx context.Context, d document) list {
	var out list
	result := l.verifier.Signatures(ctx, d.Manifest, d.source)
	if !d.inPage {
		out.root(d)
	}
	l.snapshot(&out, d, result)
	out.repeats(d)
	out = append(out, l.identities(ctx, d)...)

	entries := result.Entries()
	each := make([]list, len(entries))
	parallel.Each(len(entries), parallel.Network, func(i int) {
		if l.found.Load() > int64(limit.Findings.Max) {
			return
		}
		e := entries[i].Claimed()
		at := d.prefix + e.Pointer()
		each[i].entry(d, e)
		l.trust(&each[i], d, entries[i])
		if e.Err() == nil {
			l.artifact(ctx, &each[i], at, e)
			l.attestations(ctx, &each[i], at, e)
		}
		l.found.Add(int64(len(each[i])))
	})
	for i, entry := range entries {
		out = append(out, each[i]...)
		if e := entry.Claimed(); e.Err() == nil && e.IsNested() {
			out = append(out, l.child(ctx, d, e, result)...)
		}
	}
	if d.depth == 0 && l.found.Load() > int64(limit.Findings.Max) {
		out.add(tooManyFindings, "/entries", "later entries were not checked: %v", limit.Findings.Exceeded())
	}
	return out
}

func (l *linter) child(ctx context.Context, parent document, e *catalog.Entry, result *verify.Result) list {
	d := document{source: verify.Source{Parent: result}, depth: parent.depth + 1, urls: parent.urls}
	var err error
	switch l.nested++; {
	case d.depth > limit.NestingDepth.Max:
		err = limit.NestingDepth.Exceeded()
	case l.nested > limit.Nested.Max:
		err = limit.Nested.Exceeded()
	case e.Data() != "":
		d.prefix, d.root = parent.prefix, e.Pointer()+"/data"
		d.Manifest, err = e.Inline()
	case slices.Contains(parent.urls, e.URL()):
		err = fmt.Errorf("%s is nested in itself", e.URL())
	default:
		d.prefix, d.urls = e.URL()+"#", append(slices.Clone(parent.urls), e.URL())
		var body []byte
		body, _, err = fetch.Get(ctx, l.client, fetch.Request{URL: e.URL(), Limit: limit.Manifest, LocalOnly: !l.live})
		if err == nil {
			d.Manifest, err = catalog.Parse(body)
		} else if !limit.Manifest.Met(err) {
			return nil // reported with the artifact
		}
	}
	if err != nil {
		var out list
		out.add(nestingInvalid.mended(problem.HintOf(err)), parent.prefix+e.Pointer(), "%v", err)
		return out
	}
	return l.manifest(ctx, d)
}

func isOffline(err error) bool { return errors.Is(err, fetch.ErrNotMapped) }
