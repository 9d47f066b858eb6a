package lint

import (
	"context"
	"errors"
	"slices"

	"github.com/transparency-dev/formats/proof"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// servedProof checks the log proof that is published beside a manifest: at the
// address that it was redirected to, or else the one asked for.
func (l *linter) servedProof(ctx context.Context, found *discover.Found) list {
	var out list
	data, url, err := discover.Proof(ctx, l.client, slices.Compact([]string{found.FinalURL, found.URL}), true)
	if err == nil {
		out.proof(url, data, found.Manifest)
		return out
	}

	// Most sites keep no log, and are none the worse for having no proof.
	logURL, _ := claims.Log(found.Manifest)
	if logURL != "" && (fetch.IsNotFound(err) || errors.Is(err, fetch.ErrHTML)) {
		out.add(proofMissing, url, "the manifest names a log, but has no proof of being in it")
	}
	return out
}

// proof checks that a proof is about m. Whether the proof holds is left
// unproven, since that takes a log key which the consumer chooses.
func (l *list) proof(at string, data []byte, m *catalog.Manifest) {
	leaf, err := provenLeaf(data)
	if err != nil {
		l.add(proofInvalid, at, "the log proof cannot be read: %v", err)
		return
	}
	digest, err := m.Digest()
	if err == nil && leaf.Manifest != digest {
		l.add(proofStale, at, "the log proof is of an older or another manifest, logged at %s, "+
			"so consumers that check the log refuse this one", text.Time(leaf.Time))
	}
}

func provenLeaf(data []byte) (tlog.Leaf, error) {
	data, err := text.Lines(data)
	if err != nil {
		return tlog.Leaf{}, err
	}
	var p proof.TLogProof
	if err := p.Unmarshal(data); err != nil {
		return tlog.Leaf{}, err
	}
	return tlog.ParseLeaf(p.ExtraData)
}
