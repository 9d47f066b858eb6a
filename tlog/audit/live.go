package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/claims"
	"github.com/ardsign/ardsign/internal/discover"
	"github.com/ardsign/ardsign/internal/fetch"
	"github.com/ardsign/ardsign/internal/jsondoc"
	"github.com/ardsign/ardsign/internal/limit"
	"github.com/ardsign/ardsign/internal/problem"
	"github.com/ardsign/ardsign/internal/text"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A site is what one host serves now.
type site struct {
	host   string
	served []live
	// unreadable were meant as manifests, and a laxer reader may take them so.
	unreadable []error
	failures   []error
}

// A live is a manifest as it is served.
type live struct {
	url      string
	manifest *catalog.Manifest
	digest   catalog.Digest
}

// visit fetches the manifest that a domain leads to, and whatever it still
// serves at the URLs of its releases.
func visit(ctx context.Context, client *http.Client, host string, leaves []indexedLeaf) site {
	s := site{host: host}
	asked := map[string]bool{}
	found, err := discover.Domain(ctx, client, host, discover.Options{})
	if err == nil {
		asked[found.URL] = true
		s.add(found.URL, found.Manifest)
	}
	for _, l := range leaves {
		if url := l.Leaf.URL; l.Leaf.Kind == tlog.Release && strings.HasPrefix(url, "https://"+host+"/") && !asked[url] {
			asked[url] = true
			s.fetch(ctx, client, url)
		}
	}
	switch {
	case err == nil:
	case problem.KindOf(err) == problem.BadInput:
		s.unreadable = append(s.unreadable, err)
	default:
		s.failures = []error{err}
	}
	return s
}

// fetch passes over a manifest that was retired, be that with status 404 or
// with the page that a site gives for any path.
func (s *site) fetch(ctx context.Context, client *http.Client, url string) {
	data, _, err := fetch.Get(ctx, client, fetch.Request{URL: url, Limit: limit.Manifest, Header: http.Header{"Accept": {discover.Accept}}})
	if err != nil {
		if !fetch.IsNotFound(err) {
			s.failures = append(s.failures, err)
		}
		return
	}
	m, err := catalog.Parse(data)
	if err == nil {
		s.add(url, m)
	} else if decoded, _ := text.Decode(data); !bytes.HasPrefix(bytes.TrimSpace(decoded), []byte("<")) {
		s.unreadable = append(s.unreadable, fmt.Errorf("%s: %w", url, err))
	}
}

func (s *site) add(url string, m *catalog.Manifest) {
	digest, err := m.Digest()
	if err != nil {
		s.unreadable = append(s.unreadable, fmt.Errorf("%s: %w", url, err))
		return
	}
	s.served = append(s.served, live{url, m, digest})
}

// name is the URL under which the manifest is released.
func (v live) name() string { return cmp.Or(claims.ManifestURL(v.manifest), v.url) }

// continues reports whether a leaf belongs to this manifest's line: that of its
// own URL, or of the one that it is served at.
func (v live) continues(l indexedLeaf) bool {
	return l.Leaf.URL == v.url || l.Leaf.URL == claims.ManifestURL(v.manifest)
}

// isLast reports whether the log's last record of this line is the manifest.
func (v live) isLast(leaves []indexedLeaf) bool {
	for _, l := range slices.Backward(leaves) {
		if v.continues(l) {
			return l.Leaf.Manifest == v.digest
		}
	}
	return false
}

// compareLive raises the alerts about one served manifest. It is not settled
// while its successor may still be on the way.
func (m *monitor) compareLive(ctx context.Context, l *alertList, leaves []indexedLeaf, v live) (settled bool, err error) {
	// The first, since a log that took an old release again must not make it new.
	i := slices.IndexFunc(leaves, func(l indexedLeaf) bool { return l.Leaf.Kind == tlog.Release && l.Leaf.Manifest == v.digest })
	if i < 0 {
		l.raise(Unlogged, "%s serves %s, which is no release in the log", v.url, v.digest)
		return true, nil
	}
	r, err := m.load(ctx, leaves[i], m.SPIFFEIDs)
	if err != nil {
		return false, err
	}
	// The digest leaves the JWS out, so it can be stripped from a logged release.
	if jsondoc.Value(v.manifest.Signature()).Get("jws").Text() != r.evidence.JWS {
		if s := r.verifier.Snapshot(ctx, v.manifest, r.source()); s.Status != verify.Verified {
			l.raise(SignatureRemoved, "%s serves release %d with a signature that does not verify: %s", v.url, r.Index, s.Message)
		}
	}
	for _, next := range leaves[i+1:] {
		if next.Leaf.Kind != tlog.Release || next.Leaf.Manifest == v.digest || !v.continues(next) {
			continue
		}
		// With no grace, the log's clock need not agree with ours.
		if m.Grace > 0 && m.Now().Before(next.Leaf.Time.Add(m.Grace)) {
			return false, nil
		}
		l.raise(Superseded, "%s serves release %d, which release %d replaced at %s", v.url, r.Index, next.Index, text.Time(next.Leaf.Time))
		break
	}
	return true, nil
}
