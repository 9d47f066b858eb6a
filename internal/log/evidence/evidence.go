// Package evidence collects what a manifest's signatures rest on, and verifies
// from that alone. The log admits a release in the very way that an audit will
// check it later, so what was admitted can be checked for good.
package evidence

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

const (
	// Signers other than the snapshot's get this much time and room in all.
	othersTimeout = 4 * time.Second
	othersBytes   = 8 << 20
)

// A Gatherer finds keys as its options would have a verifier find them.
type Gatherer struct{ opts verify.Options }

// NewGatherer uses the Resolver, HTTPClient and SPIFFEBundles of opts. Where it
// makes the resolver itself, that remembers nothing.
func NewGatherer(opts verify.Options) Gatherer {
	if opts.Resolver == nil {
		opts.Resolver = &didweb.Resolver{HTTPClient: opts.HTTPClient, TTL: -1}
	}
	return Gatherer{opts}
}

// Snapshot returns the evidence for the root signature of m. If the signer's
// keys cannot be had, it returns the rest and the reason.
func (g Gatherer) Snapshot(ctx context.Context, m *catalog.Manifest) (tlog.Evidence, error) {
	s := claims.Snapshot(m)
	if s == nil {
		return tlog.Evidence{}, nil
	}
	e := tlog.Evidence{JWS: s.JWS}
	if !hasKeys(s) {
		return e, nil
	}
	k, err := g.keys(ctx, s.Signer)
	k.addTo(&e)
	return e, err
}

// OtherSigners lists whoever signed something in the manifest, or in a nested
// one among its artifacts, and has no keys in e.
func (a Artifacts) OtherSigners(e tlog.Evidence) []string {
	var signers []string
	seen, isRead := map[string]bool{}, map[string]bool{}
	add := func(s *claims.Signature) {
		if !hasKeys(s) || seen[s.Signer] || len(seen) == limit.Signers.Max {
			return
		}
		seen[s.Signer] = true
		if !holdsKeys(e, s.Signer) {
			signers = append(signers, s.Signer)
		}
	}
	for entry := range a.manifests.All() {
		if entry.Err() != nil {
			continue
		}
		for _, t := range claims.OfEntry(entry.Entry) {
			add(t.Signature)
			for _, uri := range statement.URIsIn(t) {
				if isRead[uri] {
					continue
				}
				isRead[uri] = true
				if attached := statement.Attached(uri); attached != nil {
					add(attached.Signature)
				}
			}
		}
		if entry.Nested != nil {
			add(claims.Snapshot(entry.Nested.Manifest))
		}
	}
	return signers
}

func holdsKeys(e tlog.Evidence, signer string) bool {
	if identity.ProfileOf(signer).Certified() {
		return e.SPIFFERoots[identity.Domain(signer)] != nil
	}
	return e.DIDDocuments[signer] != nil
}

// hasKeys reports whether a signature names a signer whose keys can be looked up.
func hasKeys(s *claims.Signature) bool {
	if s == nil || s.Err != nil || identity.Domain(s.Signer) == "" {
		return false
	}
	return s.Profile != "" && s.Profile == identity.ProfileOf(s.Signer).Name()
}

// Others adds the keys of signers to e, as far as they can be had.
func (g Gatherer) Others(ctx context.Context, signers []string, e *tlog.Evidence) {
	ctx, cancel := context.WithTimeout(ctx, othersTimeout)
	defer cancel()
	room := othersBytes
	for group := range slices.Chunk(signers, parallel.Network) {
		found := make([]keys, len(group))
		parallel.Each(len(group), len(group), func(i int) { found[i], _ = g.keys(ctx, group[i]) })
		for _, k := range found {
			if size := k.size(); size <= room {
				room -= size
				k.addTo(e)
			}
		}
	}
}

// keys are a DID's document or a trust domain's roots, or neither.
type keys struct {
	name     string
	document json.RawMessage
	local    bool
	roots    [][]byte
}

func (g Gatherer) keys(ctx context.Context, signer string) (keys, error) {
	if identity.ProfileOf(signer).Certified() {
		return g.roots(ctx, identity.Domain(signer))
	}
	doc, err := g.opts.Resolver.Resolve(ctx, signer)
	if err != nil {
		return keys{}, err
	}
	canonical, err := jsondoc.Of(doc).Canonical()
	if err == nil && int64(len(canonical)) > limit.DIDDocument.Max {
		// Numbers can grow in canonical form, and an audit would then refuse it.
		err = limit.DIDDocument.Exceeded()
	}
	if err != nil {
		return keys{}, fmt.Errorf("the document of %s cannot be stored: %w", signer, err)
	}
	return keys{name: signer, document: canonical, local: doc.Local()}, nil
}

func (g Gatherer) roots(ctx context.Context, trustDomain string) (keys, error) {
	if g.opts.SPIFFEBundles == nil {
		return keys{}, nil
	}
	roots, err := g.opts.SPIFFEBundles(ctx, trustDomain)
	if err != nil {
		return keys{}, err
	}
	k := keys{name: trustDomain}
	for _, root := range roots {
		k.roots = append(k.roots, root.Raw)
	}
	return k, nil
}

func (k keys) size() int { return len(k.document) + len(slices.Concat(k.roots...)) }

func (k keys) addTo(e *tlog.Evidence) {
	switch {
	case k.document != nil:
		if e.DIDDocuments == nil {
			e.DIDDocuments = map[string]json.RawMessage{}
		}
		e.DIDDocuments[k.name] = k.document
		if k.local {
			e.Local = append(e.Local, k.name)
			slices.Sort(e.Local)
		}
	case k.roots != nil:
		if e.SPIFFERoots == nil {
			e.SPIFFERoots = map[string][][]byte{}
		}
		e.SPIFFERoots[k.name] = k.roots
	}
}
