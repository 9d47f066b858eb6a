// Package evidence collects what a manifest's signatures rest on, and verifies
// from that alone. The log admits a release in the very way that an audit will
// check it later, so what was admitted can be checked for good.
package evidence

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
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
func (g Gatherer) Snapshot(ctx context.Context, m *catalog.Manifest) (e tlog.Evidence, err error) {
	s := claims.Snapshot(m)
	if s == nil {
		return e, nil
	}
	if e.JWS = s.JWS; !hasKeys(s) {
		return e, nil
	}
	k, err := g.keys(ctx, s.Signer)
	k.addTo(&e)
	return e, err
}

// Others adds the keys of whoever else signed something in m, or in a nested
// manifest among its stored artifacts, as far as they can be had. It replaces
// nothing that e holds.
func (g Gatherer) Others(ctx context.Context, m *catalog.Manifest, artifacts map[catalog.Digest][]byte, e *tlog.Evidence) {
	signers := slices.DeleteFunc(signersOf(m, artifacts), func(signer string) bool {
		if identity.IsSPIFFE(signer) {
			return e.SPIFFERoots[identity.Domain(signer)] != nil
		}
		return e.DIDDocuments[signer] != nil
	})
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

func hasKeys(s *claims.Signature) bool {
	return s != nil && s.Err == nil && s.Profile != "" && s.Profile == claims.Profile(s.Signer) && identity.Domain(s.Signer) != ""
}

// signersOf lists the signers in m and in the nested manifests that are at hand.
func signersOf(m *catalog.Manifest, artifacts map[catalog.Digest][]byte) (signers []string) {
	seen := map[string]bool{}
	add := func(s *claims.Signature) {
		if hasKeys(s) && !seen[s.Signer] && len(signers) < limit.Signers.Max {
			seen[s.Signer], signers = true, append(signers, s.Signer)
		}
	}
	unread := maps.Clone(artifacts)
	var visit func(*catalog.Entry)
	visit = func(e *catalog.Entry) {
		for _, t := range claims.OfEntry(e) {
			add(t.Signature)
		}
		if !e.IsNested() {
			return
		}
		add(claims.ReadSignature(jsondoc.Value(e.Data()).Get("signature")))
		if nested, err := catalog.Parse(unread[e.Digest()]); err == nil {
			delete(unread, e.Digest())
			add(claims.Snapshot(nested))
			walk(nested, visit)
		}
	}
	walk(m, visit)
	return signers
}

// keys are a DID's document or a trust domain's roots, or neither.
type keys struct {
	name     string
	document json.RawMessage
	local    bool
	roots    [][]byte
}

func (g Gatherer) keys(ctx context.Context, signer string) (keys, error) {
	if !identity.IsSPIFFE(signer) {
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
	k := keys{name: identity.Domain(signer)}
	var roots []*x509.Certificate
	var err error
	if g.opts.SPIFFEBundles != nil {
		if roots, err = g.opts.SPIFFEBundles(ctx, k.name); err != nil {
			return keys{}, err
		}
	}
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
		if e.DIDDocuments[k.name] = k.document; k.local {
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
