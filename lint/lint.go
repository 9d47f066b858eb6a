// Package lint tells a publisher what stands between its manifest and being
// found, trusted and connected to: the rules of ARD v0.91 and AI Catalog,
// identities and signatures, the endpoints in its cards, and how the manifest
// and its documents are served.
//
// A report without errors does not mean that anything is verified, since an
// unsigned manifest gets only warnings. Consumers decide with package gate.
package lint

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/stall"
	"github.com/ardsign/ardsign/verify"
)

// Options describe the consumer whose view the report gives. The zero value is ready.
type Options struct {
	// Verify holds the HTTP client and the clock too. AllowUnpinned has no
	// effect, since an unpinned artifact is a finding.
	Verify verify.Options
	// DNS lets [Domain] try SVCB records too. These queries do not go through
	// the HTTP client.
	DNS bool
	// DNSServer is HOST or HOST:PORT. If it is empty, the system's servers are asked.
	DNSServer string
	// Proof is the log proof that will be published beside the manifest, if
	// there is one. Only [File] reads it: [URL] and [Domain] fetch their own.
	Proof []byte
}

// File checks a manifest that need not be deployed, and calls it name in the
// report. Its only requests are for DID documents, but it also reads the
// artifacts that the HTTP client maps to files.
func File(ctx context.Context, name string, m *catalog.Manifest, opts Options) (*Report, error) {
	ctx, _ = fetch.Begin(ctx)
	l, err := newLinter(opts, false)
	if err != nil {
		return nil, err
	}
	var out list
	if opts.Proof != nil {
		out.proof("/signature", opts.Proof, m)
	}
	out = append(out, l.manifests(ctx, name, m, document{})...)
	return out.report(name, ""), ctx.Err()
}

// URL checks the manifest at an address, and how it and its documents are
// served. A site that answers without a manifest is a finding. It is an error
// if the site cannot be reached, or if the manifest cannot be read.
//
// URL requests the manifest up to four times, and a card that has no digest twice.
func URL(ctx context.Context, url string, opts Options) (*Report, error) {
	ctx, _ = fetch.Begin(ctx)
	l, err := newLinter(opts, true)
	if err != nil {
		return nil, err
	}
	found, err := discover.URL(ctx, l.client, url)
	if err != nil {
		return l.absent(ctx, url, err)
	}
	return l.deployed(ctx, found, "").report(found.URL, string(found.Route)), ctx.Err()
}

// Domain is [URL] for the manifest that discovery finds, and checks the routes too.
func Domain(ctx context.Context, domain string, opts Options) (*Report, error) {
	ctx, _ = fetch.Begin(ctx)
	l, err := newLinter(opts, true)
	if err != nil {
		return nil, err
	}
	found, err := discover.Domain(ctx, l.client, domain, discover.Options{DNS: opts.DNS, DNSServer: opts.DNSServer})
	if err != nil {
		return l.absent(ctx, "https://"+domain+discover.ARDPath, err)
	}
	out := append(l.routes(ctx, domain, found), l.deployed(ctx, found, domain)...)
	return out.report(found.URL, string(found.Route)), ctx.Err()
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

	resolved      map[string]bool // the DIDs so far, since each is reported once
	entryFindings atomic.Int64

	mu       sync.Mutex
	readings map[request]func() reading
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
	if err != nil {
		return nil, err
	}
	return &linter{
		client:   v.HTTPClient,
		resolver: v.Resolver,
		verifier: verifier,
		now:      v.Now(),
		live:     live,
		resolved: map[string]bool{},
		readings: map[request]func() reading{},
	}, nil
}

// deployed checks a manifest that was fetched, by resolving domain unless that is "".
func (l *linter) deployed(ctx context.Context, found *discover.Found, domain string) list {
	root := document{source: verify.Source{Domain: domain}, inPage: found.Route == discover.JSONLD}
	var out list
	if !root.inPage {
		out = append(l.serving(ctx, found), l.servedProof(ctx, found)...)
	}
	return append(out, l.manifests(ctx, found.URL, found.Manifest, root)...)
}

// absent turns a failure to find a manifest into a finding, if the site
// answered. One that cannot be reached leaves nothing to say about it.
func (l *linter) absent(ctx context.Context, url string, cause error) (*Report, error) {
	if problem.KindOf(cause) != problem.Unavailable || stall.Is(cause) {
		return nil, cause
	}
	own := l.probe(ctx, url, ownAgent)
	if own.err != nil {
		return nil, cause
	}
	var out list
	out.add(notFound.withFix(problem.HintOf(cause)), url, "%v", cause)
	out = append(out, l.firewall(ctx, url, own)...)
	return out.report(url, ""), ctx.Err()
}
