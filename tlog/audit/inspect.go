package audit

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/tree"
)

const (
	// artifactWorkers bounds the requests for one site's artifacts at once.
	artifactWorkers = 8
	// keptDiscount divides the weight of bytes that are kept without being parsed.
	keptDiscount = 8
	// maxFindings bounds the mismatches, and the failures, that are reported for one manifest.
	maxFindings = 100
)

// An inspection fetches the artifacts of one served manifest.
type inspection struct {
	*visit

	// keptBytes and nestedBytes are each bounded by the size of one manifest.
	keptBytes, nestedBytes *semaphore.Weighted

	mu sync.Mutex
	// fetched holds, by URL, what an observation would keep.
	fetched map[string][]byte
}

// A finding is the result of checking one entry's artifact.
type finding struct {
	// digest is that of the bytes that were served, if the entry pins some.
	digest    catalog.Digest
	endpoints []string
	isCard    bool
	err       error
}

// inspect checks a manifest's pinned artifacts against their digests, and reads
// its cards. It returns what an observation would keep.
func (v *visit) inspect(ctx context.Context, s *served, m *catalog.Manifest) map[string][]byte {
	in := &inspection{
		visit:       v,
		keptBytes:   semaphore.NewWeighted(limit.Manifest.Max),
		nestedBytes: semaphore.NewWeighted(limit.Manifest.Max),
		fetched:     map[string][]byte{},
	}
	root := tree.Walker{Fetch: in.fetchNested}.Walk(ctx, s.url, m)
	entries := slices.Collect(root.All())
	s.entries = len(entries)
	v.checkExpiry(s, root)
	if v.hold(entryWeight*(len(entries)-len(root.Listed))) != nil {
		return nil
	}
	findings := make([]finding, len(entries))
	parallel.Each(len(entries), artifactWorkers, func(i int) { findings[i] = in.check(ctx, entries[i]) })

	s.endpoints = map[string][]string{}
	for i, e := range entries {
		in.note(s, e, findings[i])
	}
	return in.fetched
}

func (in *inspection) note(s *served, e *tree.Entry, f finding) {
	identifier := shorten(name(e))
	switch {
	case f.err != nil:
		if len(s.failures) < maxFindings && in.isOutage(identifier, e, f.err) {
			s.failures = append(s.failures, problem.Unavailable.Errorf("%s: %w", identifier, f.err))
		}
	case f.digest != "" && f.digest != e.Digest():
		if len(s.mismatches.alerts) < maxFindings {
			s.mismatches.raise(ArtifactChanged, "%s: %s serves %s, and the entry pins %s",
				identifier, e.URL(), f.digest, e.Digest())
		}
	case f.isCard && in.countEndpoints(identifier, f.endpoints):
		s.endpoints[identifier] = append(s.endpoints[identifier], f.endpoints...)
	}
}

// countEndpoints reports whether the pass has room left for an entry's endpoints.
// Those of a small site always fit.
func (in *inspection) countEndpoints(identifier string, origins []string) bool {
	if in.small != nil {
		return true
	}
	const overhead = 64
	before := in.endpointBytes
	in.endpointBytes += int64(overhead + len(identifier))
	for _, o := range origins {
		in.endpointBytes += int64(len(o))
	}
	err := limit.EndpointsPerPass.Check(in.endpointBytes)
	if err != nil && before <= limit.EndpointsPerPass.Max {
		in.failures = append(in.failures, problem.Unavailable.Errorf("its cards are %w", err))
	}
	return err == nil
}

// isOutage reports whether the failure to fetch an artifact leaves the pass
// incomplete. An unpinned URL may be the server itself, or may never have served
// anything, so its failure counts only if an artifact was read from it before.
func (in *inspection) isOutage(identifier string, e *tree.Entry, err error) bool {
	if e.Digest() != "" {
		return true
	}
	if fetch.IsNotFound(err) {
		return false
	}
	_, wasServed := in.hostPass.Endpoints[identifier]
	known := in.hostPass.known().past("", identifier)
	wasRead := func(old entryFacts) bool { return old.Opened || old.Card != "" }
	return wasServed || slices.ContainsFunc(known.entries, wasRead)
}

func (in *inspection) check(ctx context.Context, e *tree.Entry) finding {
	switch {
	case e.Err() != nil || e.Nested != nil || ctx.Err() != nil:
		return finding{}
	case e.URL() == "":
		endpoints, isCard := endpointOrigins(e.Entry, []byte(e.Data()))
		return finding{endpoints: endpoints, isCard: isCard}
	case e.IsNested() && e.Digest() == "":
		return finding{err: e.Unopened}
	}
	if cardTypes(e.Entry) != nil {
		f := in.fetchCard(ctx, e)
		// An artifact that is too large for a card is still checked against its digest.
		if !limit.Card.Met(f.err) {
			return f
		}
	}
	if e.Digest() == "" {
		return finding{}
	}
	request := fetch.Request{URL: e.URL(), Accept: e.Type(), Limit: limit.Artifact, RefuseHTML: true}
	digest, err := fetch.Sum(ctx, in.opts.HTTPClient, request, e.Digest(), nil)
	return finding{digest: digest, err: err}
}

func (in *inspection) fetchCard(ctx context.Context, e *tree.Entry) finding {
	var f finding
	request := fetch.Request{URL: e.URL(), Accept: e.Type(), Limit: limit.Card}
	f.err = fetch.Use(ctx, in.opts.HTTPClient, request, func(data []byte, resp *fetch.Response) error {
		if e.Digest() != "" {
			hasher := e.Digest().Hasher()
			_, _ = hasher.Write(data) // a hash takes any bytes
			f.digest = hasher.Digest()
		}
		if resp.HTML && (e.Digest() == "" || f.digest != e.Digest()) {
			return fmt.Errorf("%s: %w", shorten(e.URL()), fetch.ErrHTML)
		}
		if f.digest != e.Digest() {
			return nil
		}
		f.endpoints, f.isCard = endpointOrigins(e.Entry, data)
		if !f.isCard {
			return nil
		}
		return in.keep(e, data)
	})
	return f
}

func (in *inspection) fetchNested(ctx context.Context, link *tree.Entry) ([]byte, error) {
	var body []byte
	request := fetch.Request{URL: link.URL(), Accept: link.Type(), Limit: limit.Manifest, RefuseHTML: true}
	err := fetch.Use(ctx, in.opts.HTTPClient, request, func(data []byte, _ *fetch.Response) error {
		if err := in.hold(len(data)); err != nil {
			return err
		}
		if !in.nestedBytes.TryAcquire(int64(len(data))) {
			return limit.Manifest.Exceeded()
		}
		body = data
		if link.Digest() != "" && !link.Digest().Matches(data) || !discover.IsMeantAsManifest(data) {
			return nil
		}
		return in.keep(link, data)
	})
	return body, err
}

// keep holds bytes for an observation, if a log would take them or their digest.
func (in *inspection) keep(e *tree.Entry, data []byte) error {
	isUseless := int64(len(data)) > limit.LogArtifact.Max && e.Digest() != ""
	if in.opts.Record == nil || isUseless || !in.keptBytes.TryAcquire(int64(len(data))) {
		return nil
	}
	if err := in.hold(len(data) / keptDiscount); err != nil {
		return err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.fetched[e.URL()] = data
	return nil
}
