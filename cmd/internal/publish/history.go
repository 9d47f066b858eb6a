package publish

import (
	"context"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/tlog"
)

// A history is what the logs say of the project. It trusts their keys alone: a
// release is the project's own even if the key that signed it has been removed since.
type history struct {
	// releases holds those of every log, oldest first.
	releases []release
	// last is the newest release, in canonical form, or nil.
	last *catalog.Manifest
	// did is the DID document that last was logged with, or nil.
	did []byte
}

// A release is one leaf of the project's manifest.
type release struct {
	log   *projectLog
	index uint64
	leaf  tlog.Leaf
	// signed is set for the newest, which every search starts at.
	signed *catalog.Manifest
}

func (w *workspace) readHistory(ctx context.Context) error {
	var h history
	for _, log := range w.logs {
		if log.newest == nil {
			continue
		}
		log.leaves = nil
		err := log.newest.reader().Leaves(ctx, log.newest.checkpoint, 0, func(index uint64, data []byte) error {
			leaf, err := tlog.ParseLeaf(data)
			if err != nil {
				return nil //nolint:nilerr // a kind of leaf that a later version added is no release
			}
			log.leaves = append(log.leaves, leaf)
			if leaf.Kind == tlog.Release && leaf.Host == w.Domain && leaf.URL == w.wellKnownURL(manifestName) {
				h.releases = append(h.releases, release{log: log, index: index, leaf: leaf})
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", log.newest.place, err)
		}
	}
	w.history = h
	if len(h.releases) == 0 {
		return nil
	}

	newest := &h.releases[len(h.releases)-1]
	signed, err := newest.manifest(ctx)
	if err != nil {
		return err
	}
	newest.signed = signed
	evidence, err := newest.evidence(ctx)
	if err != nil {
		return err
	}
	root := jsondoc.Of(signed)
	w.history.last, err = catalog.Parse(root.Set("signature", root.Get("signature").SetText("jws", evidence.JWS)).Indent())
	if document := evidence.DIDDocuments[w.DID()]; document != nil {
		w.history.did = jsondoc.Value(document).Indent()
	}
	return err
}

func (h history) newest() release { return h.releases[len(h.releases)-1] }

// manifest returns the release's signed bytes, which lack the snapshot's JWS.
func (r release) manifest(ctx context.Context) (*catalog.Manifest, error) {
	if r.signed != nil {
		return r.signed, nil
	}
	data, err := r.log.blob(ctx, r.leaf.Manifest)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.log.newest.place, err)
	}
	return catalog.Parse(data)
}

func (r release) evidence(ctx context.Context) (tlog.Evidence, error) {
	data, err := r.log.blob(ctx, r.leaf.Evidence)
	if err != nil {
		return tlog.Evidence{}, fmt.Errorf("%s: %w", r.log.newest.place, err)
	}
	return tlog.ParseEvidence(data)
}

// keys returns those that the release's DID document authorized. A workload's release has none.
func (r release) keys(ctx context.Context) ([]didweb.Key, error) {
	evidence, err := r.evidence(ctx)
	return keysIn(evidence.DIDDocuments[identity.DIDPrefix+r.leaf.Host]), err
}

func (h history) has(m *catalog.Manifest) bool {
	digest, err := m.Digest()
	return err == nil && slices.ContainsFunc(h.releases, func(r release) bool { return r.leaf.Manifest == digest })
}

// lastWorkload returns the SPIFFE ID that signed the last release, or "".
func (h history) lastWorkload() string {
	if h.last == nil || !identity.ProfileOf(h.newest().leaf.Signer).Certified() {
		return ""
	}
	return h.newest().leaf.Signer
}

func (h history) withdrawals() []claims.Withdrawal {
	if h.last == nil {
		return nil
	}
	return claims.Withdrawals(h.last)
}

// find returns the position of the newest release that is wanted, or -1.
func (h history) find(ctx context.Context, isWanted func(*catalog.Manifest) bool) (int, error) {
	for i, r := range slices.Backward(h.releases) {
		m, err := r.manifest(ctx)
		if err != nil {
			return -1, err
		}
		if isWanted(m) {
			return i, nil
		}
	}
	return -1, nil
}

// findEntry returns the newest released entry of an identifier that is wanted, or nil.
func (h history) findEntry(
	ctx context.Context, identifier string, isWanted func(*catalog.Entry) bool,
) (found *catalog.Entry, err error) {
	_, err = h.find(ctx, func(m *catalog.Manifest) bool {
		for _, e := range tree.Inline(m).AllEntries() {
			if e.Identifier() == identifier && isWanted(e) {
				found = e
			}
		}
		return found != nil
	})
	return found, err
}

// hasAuthorized reports whether any release has listed a key.
func (h history) hasAuthorized(ctx context.Context, key didweb.Key) (bool, error) {
	for _, r := range slices.Backward(h.releases) {
		keys, err := r.keys(ctx)
		if err != nil || hasKey(keys, key) {
			return err == nil, err
		}
	}
	return false, nil
}
