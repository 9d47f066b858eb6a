package sign

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/vincent-petithory/dataurl"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A pin describes the bytes behind a URL.
type pin struct {
	digest catalog.Digest
	size   int64
	// local says that the bytes are the user's own, and no server chose them.
	local bool
}

// pinBytes pins data with the algorithm of like.
func pinBytes(data []byte, like catalog.Digest) pin {
	h := like.Hasher()
	_, _ = h.Write(data)
	return pin{digest: h.Digest(), size: int64(len(data)), local: true}
}

// A pinner fetches each URL once. It is safe for concurrent use.
type pinner struct {
	client *http.Client
	pins   sync.Map // pinKey to func() (pin, error)
}

type pinKey struct{ url, algorithm string }

// fetch pins an https URL with the algorithm of like.
func (p *pinner) fetch(ctx context.Context, address string, like catalog.Digest, size limit.Size) (pin, error) {
	algorithm, _, _ := strings.Cut(string(like), ":")
	once, _ := p.pins.LoadOrStore(pinKey{address, strings.TrimPrefix(algorithm, "sha256")}, sync.OnceValues(func() (pin, error) {
		h, n := like.Hasher(), new(counter)
		resp, err := fetch.Do(ctx, p.client, fetch.Request{URL: address, Limit: size}, io.MultiWriter(h, n))
		if err != nil {
			return pin{}, err
		}
		// A server that redirects to one of the user's files has still chosen it.
		asked, err := url.Parse(address)
		return pin{digest: h.Digest(), size: int64(*n), local: resp.Local && err == nil && resp.URL == asked.String()}, nil
	}))
	return once.(func() (pin, error))()
}

// attestation pins an https or a data: URI.
func (p *pinner) attestation(ctx context.Context, uri string, like catalog.Digest) (pin, error) {
	if !strings.HasPrefix(uri, "data:") {
		return p.fetch(ctx, uri, like, limit.Attestation)
	}
	decoded, err := dataurl.DecodeString(uri)
	if err != nil {
		return pin{}, problem.BadInput.Errorf("its data: URI cannot be read: %w", err).WithHint("let ardsign attest --inline write it")
	}
	return pinBytes(decoded.Data, like), nil
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
