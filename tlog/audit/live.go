package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A site is what one host serves now.
type site struct {
	host   string
	served []live
	// landing is the URL that discovery led to.
	landing string
	// answered says of each URL that was asked whether it gave a manifest.
	answered map[string]bool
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

// visit fetches the manifest that a domain leads to, and whatever it serves at
// the URLs of its releases and at both well-known paths.
func visit(ctx context.Context, client *http.Client, host string, leaves []indexedLeaf) site {
	s, origin := site{host: host, answered: map[string]bool{}}, "https://"+host
	found, err := discover.Domain(ctx, client, host, discover.Options{})
	if err == nil {
		s.landing = found.URL
		s.add(found.URL, found.Manifest)
	}
	for _, l := range leaves {
		if l.Leaf.Kind == tlog.Release && strings.HasPrefix(l.Leaf.URL, origin+"/") {
			s.fetch(ctx, client, l.Leaf.URL, fetch.IsNotFound)
		}
	}
	if err != nil && problem.KindOf(err) != problem.BadInput {
		s.failures = []error{err} // discovery has tried both paths
		return s
	}
	if err != nil {
		s.unreadable = append(s.unreadable, err)
	}
	s.fetch(ctx, client, origin+discover.ARDPath, neverServed)
	s.fetch(ctx, client, origin+discover.AICatalogPath, neverServed)
	return s
}

// neverServed allows for the object stores that forbid a path they do not have.
func neverServed(err error) bool {
	e, ok := errors.AsType[*fetch.StatusError](err)
	return fetch.IsNotFound(err) || ok && (e.Status == http.StatusForbidden || e.Status == http.StatusUnauthorized)
}

// fetch asks for a URL once. It passes over a manifest that is absent, be that
// by its status or with the page that a site gives for any path.
func (s *site) fetch(ctx context.Context, client *http.Client, url string, absent func(error) bool) {
	if _, asked := s.answered[url]; asked {
		return
	}
	s.answered[url] = false
	data, _, err := fetch.Get(ctx, client, fetch.Request{URL: url, Limit: limit.Manifest, Header: http.Header{"Accept": {discover.Accept}}})
	if err != nil {
		if !absent(err) {
			s.failures = append(s.failures, err)
		}
		return
	}
	if m, err := catalog.Parse(data); err == nil {
		s.add(url, m)
	} else if meantAsManifest(data) {
		s.unreadable = append(s.unreadable, fmt.Errorf("%s: %w", url, err))
	}
}

func meantAsManifest(data []byte) bool {
	if doc, err := jsondoc.Parse(data); err == nil {
		return doc.Root.Get("entries") != ""
	}
	decoded, _ := text.Decode(data)
	return bytes.HasPrefix(bytes.TrimSpace(decoded), []byte("{"))
}

func (s *site) add(url string, m *catalog.Manifest) {
	s.answered[url] = true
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
func (m *monitor) compareLive(ctx context.Context, l *alertList, s site, v live) (settled bool, err error) {
	leaves := m.state.Hosts[s.host].Leaves
	// The first, since a log that took an old release again must not make it new.
	i := slices.IndexFunc(leaves, func(l indexedLeaf) bool { return l.Leaf.Kind == tlog.Release && l.Leaf.Manifest == v.digest })
	if i < 0 {
		l.raise(Unlogged, "%s serves %s, which is no release in the log", v.url, v.digest)
		m.checkToday(ctx, l, v, verify.Source{Domain: s.host})
		return true, nil
	}
	if err := m.checkSignature(ctx, l, v, leaves[i]); err != nil {
		return false, err
	}
	for _, next := range leaves[i+1:] {
		// Taking a later manifest away sends discovery back to this one.
		answered, asked := s.answered[next.Leaf.URL]
		withdrawn := v.url == s.landing && asked && !answered
		switch {
		case next.Leaf.Kind != tlog.Release || next.Leaf.Manifest == v.digest || !v.continues(next) && !withdrawn:
			continue
		case m.Grace > 0 && m.Now().Before(next.Leaf.Time.Add(m.Grace)): // with none, the log's clock need not agree with ours
			return false, nil
		case v.continues(next):
			l.raise(Superseded, "%s serves release %d, which release %d replaced at %s", v.url, leaves[i].Index, next.Index, text.Time(next.Leaf.Time))
		default:
			l.raise(Superseded, "discovery leads to release %d at %s, and %s no longer serves the later release %d", leaves[i].Index, v.url, next.Leaf.URL, next.Index)
		}
		break
	}
	return true, nil
}

// checkSignature holds a served release to the keys of its record and of today.
func (m *monitor) checkSignature(ctx context.Context, l *alertList, v live, release indexedLeaf) error {
	src := verify.Source{Domain: release.Leaf.Host, LoggedAt: release.Leaf.Time}
	r, err := m.load(ctx, release, m.SPIFFEIDs)
	if err != nil && !isFlaw(err) { // a flaw is reported with its record
		return err
	}
	// The digest leaves the JWS out, so it can be stripped from a logged release.
	if err == nil && jsondoc.Value(v.manifest.Signature()).Get("jws").Text() != r.evidence.JWS {
		if s := r.verifier.Snapshot(ctx, v.manifest, src); s.Status != verify.Verified {
			l.raise(SignatureRemoved, "%s serves release %d with a signature that does not verify: %s", v.url, r.Index, s.Message)
			return nil
		}
	}
	m.checkToday(ctx, l, v, src)
	return nil
}

// checkToday raises a snapshot that today's keys refuse, whatever the clock says.
func (m *monitor) checkToday(ctx context.Context, l *alertList, v live, src verify.Source) {
	s := m.Verifier.Snapshot(ctx, v.manifest, src)
	dated := s.Reason == verify.Expired || s.Reason == verify.SVIDExpired || s.Reason == verify.NotYetValid
	unlisted := s.Reason == verify.OperatorMismatch && identity.IsSPIFFE(s.Signer) && len(m.SPIFFEIDs) == 0
	if s.Status == verify.Invalid && !dated && !unlisted {
		l.raise(SignatureRemoved, "%s serves a snapshot that is invalid under today's keys: %s", v.url, s.Message)
	}
}
