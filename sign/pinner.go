package sign

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/vincent-petithory/dataurl"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A pin describes the bytes behind a URL.
type pin struct {
	digest catalog.Digest
	size   int64
	// local says that the bytes are the user's own, and no server chose them.
	local bool
	// notACard says why the bytes are no card, if a card was asked for.
	notACard error
	// page says whether the bytes are HTML.
	page page
	// isHTML is a consumer's judgement of the same, which also takes in fragments.
	isHTML bool
}

// pinBytes pins data with the algorithm of like.
func pinBytes(data []byte, like catalog.Digest) pin {
	h := like.Hasher()
	_, _ = h.Write(data)
	return pin{digest: h.Digest(), size: int64(len(data)), local: true, page: readPage(data, false)}
}

// pinCopy pins the user's copy of an attestation.
func pinCopy(content io.Reader) (pin, error) {
	hasher := catalog.Digest("").Hasher()
	var start bodyStart
	size, err := limit.Attestation.Copy(io.MultiWriter(hasher, &start), content)
	if err != nil {
		return pin{}, fmt.Errorf("the attestation: %w", err)
	}
	return pin{digest: hasher.Digest(), size: size, local: true, page: readPage(start, false)}, nil
}

// pinReport is [pinCopy] for a report that no consumer will fetch, so that nobody else would find it empty.
func pinReport(content io.Reader) (pin, error) {
	p, err := pinCopy(content)
	if err == nil && p.size == 0 {
		return pin{}, problem.BadInput.Errorf("the report is empty")
	}
	return p, err
}

// A pinner fetches each URL once. It is safe for concurrent use.
type pinner struct {
	client *http.Client
	pins   sync.Map // pinKey to func() (pin, error)
}

// A pinKey holds all that a pin depends on. A server may answer by Accept.
type pinKey struct{ url, accept, algorithm string }

// fetch pins an https URL with the algorithm of like.
func (p *pinner) fetch(ctx context.Context, r fetch.Request, like catalog.Digest) (pin, error) {
	algorithm, _, _ := strings.Cut(string(like), ":")
	key := pinKey{r.URL, r.Accept, cmp.Or(algorithm, "sha256")}
	download := sync.OnceValues(func() (pin, error) { return p.download(ctx, r, like) })
	first, _ := p.pins.LoadOrStore(key, download)
	return first.(func() (pin, error))()
}

func (p *pinner) download(ctx context.Context, r fetch.Request, like catalog.Digest) (pin, error) {
	mediaType := mediatype.Parse(r.Accept)
	hasher := like.Hasher()
	body := card.Head{Keep: mediaType.IsCard()}
	var start bodyStart
	resp, err := fetch.Do(ctx, p.client, r, io.MultiWriter(hasher, &body, &start))
	if err != nil {
		return pin{}, err
	}
	asked, err := url.Parse(r.URL)
	if err != nil {
		return pin{}, err
	}

	// A server that redirects to one of the user's files has still chosen it.
	isLocal := resp.Local && resp.URL == asked.String()

	pinned := pin{digest: hasher.Digest(), size: body.Size, local: isLocal, page: readServedPage(start, asked, resp)}
	pinned.isHTML = resp.HTML
	if mediaType.IsCard() {
		pinned.notACard = checkCard(mediaType, body.Bytes)
	}
	return pinned, nil
}

// checkCard says why a body is no JSON object. A card that is too large for
// ardsign to read may still serve other clients, so only its start is looked at.
func checkCard(t mediatype.Type, head []byte) error {
	start := head[:min(int64(len(head)), limit.Card.Max)]
	isCut := len(start) < len(head)
	if isCut && bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		return nil
	}
	_, err := card.Read(t, start, "")
	if limit.Is(err) {
		return nil
	}
	return err
}

// attestation pins an https or a data: URI.
func (p *pinner) attestation(ctx context.Context, uri string, like catalog.Digest) (pin, error) {
	if !strings.HasPrefix(uri, "data:") {
		return p.fetch(ctx, fetch.Request{URL: uri, Limit: limit.Attestation}, like)
	}
	decoded, err := dataurl.DecodeString(uri)
	if err != nil {
		return pin{}, problem.BadInput.Errorf("its data: URI cannot be read: %w", err).
			WithHint("let ardsign attest %s write it", option.Inline)
	}
	return pinBytes(decoded.Data, like), nil
}
