package evidence

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/tlog"
)

// Blobs holds bytes by their SHA-256 digests.
type Blobs = map[catalog.Digest][]byte

var errNotAtHand = errors.New("it is not at hand")

// LocalArtifacts returns the artifacts of m that a log would keep and that
// client can read from files. It makes no request. stale lists the URLs whose
// files do not match their digests.
func LocalArtifacts(
	ctx context.Context, client *http.Client, m *catalog.Manifest,
) (artifacts [][]byte, stale []string) {
	read := func(e *tree.Entry) ([]byte, error) {
		if !storable(e) {
			return nil, errNotAtHand
		}
		data, _, err := fetch.Get(ctx, client, fetch.Request{URL: e.URL(), Limit: limit.LogArtifact, LocalOnly: true})
		return data, err
	}
	have := map[catalog.Digest]bool{}
	room := limit.Retained.Max
	for e := range open(m, read).All() {
		if have[e.Digest()] || room < limit.LogArtifact.Max {
			continue
		}
		data, err := read(e)
		if err != nil {
			continue
		}
		if !e.Digest().Matches(data) {
			stale = append(stale, e.URL())
			continue
		}
		have[e.Digest()] = true
		artifacts = append(artifacts, data)
		room -= int64(len(data))
	}
	return artifacts, stale
}

// Artifacts are what a log keeps beside a manifest.
type Artifacts struct {
	Blobs Blobs
	// served holds, by URL, the digests of those that their entries do not name.
	served map[string]catalog.Digest
	// manifests is the tree of the manifest, as far as Blobs opens it.
	manifests *tree.Document
}

// Pinned picks those of offered that m pins and that are small enough to keep.
// Nobody can thus use a log to publish other bytes.
func Pinned(m *catalog.Manifest, offered [][]byte) Artifacts {
	byDigest := Blobs{}
	for _, data := range offered {
		if int64(len(data)) <= limit.LogArtifact.Max {
			byDigest[catalog.Sum(data)] = data
		}
	}
	read := func(e *tree.Entry) ([]byte, error) {
		data, ok := byDigest[e.Digest()]
		if !ok || !storable(e) {
			return nil, errNotAtHand
		}
		return data, nil
	}
	a := Artifacts{Blobs: Blobs{}, manifests: open(m, read)}
	for e := range a.manifests.All() {
		if data, err := read(e); err == nil {
			a.Blobs[e.Digest()] = data
		}
	}
	return a
}

// Observed picks, of what a monitor fetched by URL, what m refers to and is
// small enough to keep. Bytes that contradict their entry's digest are left out.
// Of what is unpinned and too large, it keeps the digest, so that a change shows.
func Observed(m *catalog.Manifest, fetched map[string][]byte) Artifacts {
	read := func(e *tree.Entry) ([]byte, error) {
		data, ok := fetched[e.URL()]
		if !ok || e.Err() != nil || int64(len(data)) > limit.LogArtifact.Max {
			return nil, errNotAtHand
		}
		if e.Digest() != "" && !e.Digest().Matches(data) {
			return nil, errNotAtHand
		}
		return data, nil
	}
	a := Artifacts{Blobs: Blobs{}, served: map[string]catalog.Digest{}, manifests: open(m, read)}
	for e := range a.manifests.All() {
		data, err := read(e)
		if err != nil {
			if large, ok := fetched[e.URL()]; ok && e.Err() == nil && e.Digest() == "" {
				a.served[e.URL()] = catalog.Sum(large)
			}
			continue
		}
		digest := catalog.Sum(data)
		a.Blobs[digest] = data
		if digest != e.Digest() {
			a.served[e.URL()] = digest
		}
	}
	return a
}

// IsEmpty reports whether there is nothing to list.
func (a Artifacts) IsEmpty() bool { return len(a.Blobs) == 0 && len(a.served) == 0 }

// List names the artifacts in e.
func (a Artifacts) List(e *tlog.Evidence) {
	e.Artifacts = slices.Sorted(maps.Keys(a.Blobs))
	e.Served = a.served
}

// ListedIn reports whether e says all that a would. An artifact that only e has
// is no difference, since it may just be out of reach for now.
func (a Artifacts) ListedIn(e tlog.Evidence) bool {
	for url, digest := range a.served {
		if e.Served[url] != digest {
			return false
		}
	}
	for digest := range a.Blobs {
		if _, found := slices.BinarySearch(e.Artifacts, digest); !found {
			return false
		}
	}
	return true
}

// storable reports whether an entry's artifact lies outside the manifest, under
// a digest that can name a blob.
func storable(e *tree.Entry) bool {
	return e.Err() == nil && e.URL() != "" && tlog.BlobPath(e.Digest()) != ""
}

// open returns the tree of m, with the nested manifests that read has at hand.
func open(m *catalog.Manifest, read func(*tree.Entry) ([]byte, error)) *tree.Document {
	fetchLink := func(_ context.Context, link *tree.Entry) ([]byte, error) { return read(link) }
	return tree.Walker{Fetch: fetchLink}.Walk(context.Background(), "", m)
}
