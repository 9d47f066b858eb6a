package evidence

import (
	"context"
	"net/http"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// LocalArtifacts returns the artifacts of m that a log would keep and that
// client can read from files. It makes no request. stale lists the URLs whose
// files do not match their digests.
func LocalArtifacts(ctx context.Context, client *http.Client, m *catalog.Manifest) (artifacts [][]byte, stale []string) {
	have := map[catalog.Digest]bool{}
	room := limit.Retained.Max
	walk(m, func(e *catalog.Entry) {
		if !storable(e) || have[e.Digest()] || room < limit.LogArtifact.Max {
			return
		}
		data, _, err := fetch.Get(ctx, client, fetch.Request{URL: e.URL(), Limit: limit.LogArtifact, LocalOnly: true})
		switch {
		case err != nil: // not at hand
		case e.Digest().Matches(data):
			have[e.Digest()], artifacts, room = true, append(artifacts, data), room-int64(len(data))
		default:
			stale = append(stale, e.URL())
		}
	})
	return artifacts, stale
}

// Pinned returns those of artifacts that m pins and that are small enough to
// keep, by digest. Nobody can thus use a log to publish other bytes.
func Pinned(m *catalog.Manifest, artifacts [][]byte) map[catalog.Digest][]byte {
	offered, pinned := map[catalog.Digest][]byte{}, map[catalog.Digest][]byte{}
	for _, data := range artifacts {
		if int64(len(data)) <= limit.LogArtifact.Max {
			offered[catalog.Sum(data)] = data
		}
	}
	walk(m, func(e *catalog.Entry) {
		if data, ok := offered[e.Digest()]; ok && storable(e) {
			pinned[e.Digest()] = data
		}
	})
	return pinned
}

// storable reports whether an entry's artifact lies outside the manifest, under
// a digest that can name a blob.
func storable(e *catalog.Entry) bool {
	return e.URL() != "" && strings.HasPrefix(string(e.Digest()), "sha256:")
}

// walk visits the well-formed entries of m and of the manifests inline in it.
func walk(m *catalog.Manifest, visit func(*catalog.Entry)) { walkTo(limit.NestingDepth.Max, m, visit) }

func walkTo(depth int, m *catalog.Manifest, visit func(*catalog.Entry)) {
	for _, e := range m.Entries() {
		if e.Err() != nil {
			continue
		}
		if visit(e); depth > 0 && e.IsNested() && e.Data() != "" {
			if inner, err := e.Inline(); err == nil {
				walkTo(depth-1, inner, visit)
			}
		}
	}
}
