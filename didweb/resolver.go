package didweb

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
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
	domain, err := Domain(did)
	if err != nil {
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
	l, isNew := r.join(did)
	if isNew {
		// Others may wait for this request, so it outlives its first caller.
		go func() {
			l.doc, l.err = r.fetch(context.WithoutCancel(ctx), did, domain)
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
	if l = r.cache[did]; l != nil && (l.expires.IsZero() || r.now().Before(l.expires)) {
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
	if r.size += entryOverhead; l.err != nil {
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
func (r *Resolver) fetch(ctx context.Context, did, domain string) (*Document, error) {
	url := "https://" + domain + "/.well-known/did.json"
	data, resp, err := fetch.Get(ctx, r.HTTPClient, fetch.Request{URL: url, Limit: limit.DIDDocument, SameOrigin: true})
	if err != nil {
		return nil, err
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
