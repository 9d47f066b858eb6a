package lint

import (
	"context"
	"io"
	"sync"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A request names a document that an entry points to.
type request struct {
	url      string
	typ      string         // the entry's, or ""
	digest   catalog.Digest // that it is pinned to, or ""
	limit    limit.Size
	wantCard bool
}

// A reading is what was found at a URL.
type reading struct {
	err       error
	mediaType mediatype.Type
	// digest and size are those of a pinned document.
	digest catalog.Digest
	size   int64
	// isPage says that a consumer would take a pinned document for an HTML page.
	isPage bool

	hasCard bool // whether the document was read as a card
	card    card.Card
	cardErr error
	// placeholder names a version in the card that was never filled in.
	placeholder error
}

// get returns the request that a consumer makes for a document of some type.
func (l *linter) get(url, typ string, bound limit.Size) fetch.Request {
	return fetch.Request{URL: url, Accept: typ, Limit: bound, LocalOnly: !l.live}
}

// read asks for a document once, however many entries name it.
func (l *linter) read(ctx context.Context, r request) reading {
	l.mu.Lock()
	once := l.readings[r]
	if once == nil {
		once = sync.OnceValue(func() reading {
			if r.digest == "" {
				return l.readUnpinned(ctx, r)
			}
			return l.readPinned(ctx, r)
		})
		l.readings[r] = once
	}
	l.mu.Unlock()
	return once()
}

func (l *linter) readPinned(ctx context.Context, r request) reading {
	hasher, body := r.digest.Hasher(), &card.Head{Keep: r.wantCard}
	resp, err := fetch.Do(ctx, l.client, l.get(r.url, r.typ, r.limit), io.MultiWriter(hasher, body))
	if err != nil {
		return reading{err: err}
	}
	found := reading{mediaType: contentTypeOf(resp.Header), digest: hasher.Digest(), size: body.Size}
	found.isPage = resp.HTML || resp.URL != r.url && found.mediaType == mediatype.HTML
	if r.wantCard {
		found.readCard(r, body.Bytes)
	}
	return found
}

// readUnpinned reads only the head of an answer at first, since the URL may be a
// live endpoint whose answer never ends.
func (l *linter) readUnpinned(ctx context.Context, r request) reading {
	get := l.get(r.url, r.typ, limit.Size{})
	get.Truncate = true
	_, resp, err := fetch.Get(ctx, l.client, get)
	if err != nil {
		return reading{err: err}
	}
	found := reading{mediaType: contentTypeOf(resp.Header)}
	mayNotEnd := found.mediaType == "text/event-stream" ||
		found.mediaType == "" && resp.Header.Get("Content-Length") == "" && !resp.Local
	if !r.wantCard || mayNotEnd {
		return found
	}

	get.Limit.Max = limit.Card.Max + 1 // enough to tell that a card is too large
	body, _, err := fetch.Get(ctx, l.client, get)
	if err != nil {
		return reading{err: err}
	}
	found.readCard(r, body)
	return found
}

func (found *reading) readCard(r request, body []byte) {
	found.hasCard = true
	found.card, found.cardErr = card.Read(mediatype.Parse(r.typ), body, r.url)
	found.placeholder = card.CheckVersions(body)
}
