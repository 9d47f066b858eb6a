package registryapi

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/index"
)

// maxPageSize is the most that ARD lets a client ask for. One that asks for more gets this.
const maxPageSize = 100

// A pageToken holds no state of this process, so any replica can take it.
//
// It says how many results came before, and which. After a refresh it is still
// good if the same ones would come before: the client then misses none, and
// sees none twice. Otherwise it is refused.
type pageToken struct {
	Offset uint32
	// Query and Before are checks against mistakes. A forged token gains nothing.
	Query, Before [8]byte
}

// A page is a request for some of the results of one query.
type page struct {
	pageToken
	size int
}

func shortSum(s string) [8]byte {
	sum := sha256.Sum256([]byte(s))
	return [8]byte(sum[:])
}

// parsePage reads a request's pageSize and pageToken. queryID names all else that it asks.
func parsePage(size string, defaultSize int, token, queryID string) (page, error) {
	n, err := readCount(size, "pageSize", defaultSize)
	if err != nil {
		return page{}, err
	}
	p := page{size: min(n, maxPageSize)}
	if token == "" {
		p.Query = shortSum(queryID)
		return p, nil
	}

	notOurs := invalid("pageToken is not one that this registry gave")
	data, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(data) != binary.Size(p.pageToken) {
		return page{}, notOurs
	}
	_, err = binary.Decode(data, binary.BigEndian, &p.pageToken)
	if err != nil || p.Offset == 0 || p.Offset > 1<<30 {
		return page{}, notOurs
	}
	if p.Query != shortSum(queryID) {
		return page{}, invalid("pageToken belongs to another query")
	}
	return p, nil
}

// needs returns how many results it takes to fill the page, and to know if another follows.
func (p page) needs() int { return int(p.Offset) + p.size + 1 }

// cut returns the bounds of the page within results, and the token of the next.
func (p page) cut(results []*index.Entry) (start, end int, next string, err error) {
	start = int(p.Offset)
	if start > 0 && (start > len(results) || sumOf(results[:start]) != p.Before) {
		expired := invalid("pageToken has expired, since the results changed: ask for the first page again")
		expired.Reason = "page_token_expired"
		return 0, 0, "", expired
	}
	end = min(start+p.size, len(results))
	if end == len(results) {
		return start, end, "", nil
	}
	token := pageToken{Offset: uint32(end), Query: p.Query, Before: sumOf(results[:end])}
	data, err := binary.Append(nil, binary.BigEndian, token)
	return start, end, base64.RawURLEncoding.EncodeToString(data), err
}

// sumOf names a set of entries, whatever their order.
func sumOf(entries []*index.Entry) [8]byte {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Identifier + " " + e.Type
	}
	slices.Sort(names)
	return shortSum(strings.Join(names, "\n"))
}
