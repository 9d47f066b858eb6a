package didweb

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

const (
	defaultTTL = 5 * time.Minute
	// failureTTL spares a dead host a request for each manifest that names it.
	failureTTL = 5 * time.Second
	// The cache is emptied when it holds this much.
	maxCachedBytes = 32 << 20
	entryOverhead  = 1 << 10
)

// A Resolver fetches DID documents, and remembers them for a bounded time.
// The zero value is ready, and it is safe for concurrent use. Do not change
// or copy one after its first use.
type Resolver struct {
	// HTTPClient makes the requests. Nil is a client that refuses private addresses.
	HTTPClient *http.Client
	// Documents are used for their DIDs in place of any request.
	Documents []*Document
	// TTL is how long a document is remembered, and so how long a removed key
	// may still verify. Zero is five minutes; a negative TTL remembers nothing.
	TTL time.Duration
	// Now is the clock. Nil is [time.Now].
	Now func() time.Time

	mu    sync.Mutex
	cache map[string]*lookup
	size  int
}

type lookup struct {
	done    chan struct{}
	expires time.Time // zero while under way; guarded by Resolver.mu
	doc     *Document
	err     error
}

// Resolve returns the document of a root DID. Concurrent calls for one DID
// share one request.
func (r *Resolver) Resolve(ctx context.Context, did string) (*Document, error) {
	if err := identity.CheckDID(did); err != nil {
		return nil, err
	}
	for _, doc := range r.Documents {
		if doc.id == did {
			return doc, nil
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if r.TTL < 0 && fetch.HasBudget(ctx) || fetch.IsArchived(ctx) {
		// The run shares the request. To join another run's would be to take its older answer.
		return r.fetch(ctx, did)
	}
	l, isNew := r.join(did)
	if isNew {
		// Others may wait for this request, so it outlives its first caller.
		go func() {
			l.doc, l.err = r.fetch(context.WithoutCancel(ctx), did)
			r.finish(l)
		}()
	}
	select {
	case <-l.done:
		return l.doc, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *Resolver) join(did string) (l *lookup, isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l = r.cache[did]
	if l != nil && (l.expires.IsZero() || r.now().Before(l.expires)) {
		return l, false
	}
	if r.cache == nil || r.size > maxCachedBytes {
		r.cache, r.size = map[string]*lookup{}, 0
	}
	r.cache[did] = &lookup{done: make(chan struct{})}
	return r.cache[did], true
}

func (r *Resolver) finish(l *lookup) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ttl := cmp.Or(r.TTL, defaultTTL)
	r.size += entryOverhead
	if l.err != nil {
		ttl = min(ttl, failureTTL)
	} else {
		r.size += len(l.doc.json)
	}
	l.expires = r.now().Add(ttl)
	close(l.done)
}

func (r *Resolver) now() time.Time {
	if r.Now == nil {
		return time.Now()
	}
	return r.Now()
}

// fetch tells two failures apart by kind. What the domain does not serve as a
// DID document is Unavailable; a wrong file, or another DID's document, is BadInput.
func (r *Resolver) fetch(ctx context.Context, did string) (*Document, error) {
	domain := identity.Domain(did)
	url := "https://" + domain + "/.well-known/did.json"
	request := fetch.Request{URL: url, Limit: limit.DIDDocument, SameOrigin: true}
	data, resp, err := fetch.Get(ctx, r.HTTPClient, request)
	if err != nil {
		return nil, explain(err, domain)
	}
	doc, err := ParseDocument(data)
	switch {
	case err != nil && resp.Local:
		return nil, problem.BadInput.Errorf("%s: %w", url, err)
	case err != nil:
		return nil, problem.Unavailable.Errorf("%s: %w", url, err)
	case doc.id != did:
		return nil, problem.BadInput.Errorf("%s is the document of %s, not of %s", url, doc.id, did).
			WithHint(`a DID document's "id" names the domain that serves it`)
	}
	doc.fetched = !resp.Local
	return doc, nil
}

// explain adds the likely fix to the failure of a request for a domain's document.
func explain(err error, domain string) error {
	redirect, redirected := errors.AsType[*fetch.RedirectError](err)
	switch {
	case redirected && origin.SameSite(redirect.To.Hostname(), domain):
		return problem.Unavailable.Errorf("%w", err).WithHint(
			"only %s itself can speak for did:web:%[1]s; serve /.well-known/did.json there, "+
				"and exempt that path from the redirect to %s", domain, redirect.To.Host)
	case redirected:
		return problem.Unavailable.Errorf("%w", err).
			WithHint("serve /.well-known/did.json at %s itself, with no redirect to another host", domain)
	case !strings.Contains(domain, "."):
		return problem.Unavailable.Errorf("%s has no dot, so it is no public domain: %w", domain, err).
			WithHint("a did:web holds the publisher's whole domain, as in did:web:%s.example", domain)
	}
	return err
}
