package judge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// servedAt returns the location of a manifest whose proof is published beside
// it, at the address asked for or the one that it was redirected to.
func (j *Judge) servedAt(asked, final string) location {
	urls := slices.Compact([]string{final, asked})
	proof := func(ctx context.Context) ([]byte, error) { return j.fetchProof(ctx, urls) }
	return location{name: asked, urls: urls, proof: proof}
}

func (j *Judge) fetchProof(ctx context.Context, manifestURLs []string) ([]byte, error) {
	proof, at, err := discover.Proof(ctx, j.Verify.HTTPClient, manifestURLs, false)
	if fetch.IsNotFound(err) {
		return nil, fmt.Errorf("%s: %w", at, fs.ErrNotExist)
	}
	return proof, err
}

// prove returns the proof for d, and whether it is one of d's own.
//
// A nested manifest that is inline or pinned is fixed by the bytes that its
// parent logged, so it needs none. But if another host signed it, that host's
// entries are logged only by a proof of its own, which is then looked for.
func (j *Judge) prove(ctx context.Context, d *Document) (proof *Proof, isOwn bool) {
	if d.node.IsInline() && d.parent().Log.Status == verify.Inconclusive {
		return d.parent().Log, false
	}
	if !d.node.IsFixed() || !d.parent().isLogged() {
		return j.checkProof(ctx, d), true
	}
	inherited := d.parent().Log
	host := identity.Domain(d.node.Host())
	if d.at.proof == nil || d.node.Signature() == "" || host != "" && host == d.loggedByLink() {
		return inherited, false
	}
	own := j.checkProof(ctx, d)
	if own.Status != verify.Verified {
		return inherited, false
	}
	return own, true
}

// loggedByLink returns the publisher whose entries in d are logged because a
// logged entry of its own fixes d, or "".
func (d *Document) loggedByLink() string {
	if !d.node.IsFixed() || !d.Link.IsLogged {
		return ""
	}
	return d.Link.publisher()
}

func (j *Judge) checkProof(ctx context.Context, d *Document) *Proof {
	failed := func(status verify.Status, reason verify.Reason, message string) *Proof {
		return &Proof{Verdict: verify.Verdict{Status: status, Reason: reason, Message: message}}
	}
	data, err := []byte(nil), fs.ErrNotExist
	if d.at.proof != nil {
		data, err = d.at.proof(ctx)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return failed(verify.Invalid, NotLogged, "there is no proof ("+err.Error()+"); ardsign log append writes one")
	}
	if err != nil {
		return failed(verify.Inconclusive, ProofUnavailable, problem.Describe(err))
	}

	inclusion, err := j.Log.VerifyProof(data, d.node.Manifest)
	if errors.Is(err, tlog.ErrNotLogged) {
		return failed(verify.Invalid, NotLogged, problem.Describe(err))
	}
	if err != nil {
		return failed(verify.Invalid, ProofInvalid, problem.Describe(err))
	}
	return &Proof{
		Verdict:     verify.Verdict{Status: verify.Verified},
		Origin:      inclusion.Origin,
		Index:       inclusion.Index,
		Time:        inclusion.Leaf.Time,
		witnessedAt: inclusion.WitnessedAt,
		host:        inclusion.Leaf.Host,
	}
}

func (d *Document) isLogged() bool { return d.Log != nil && d.Log.Status == verify.Verified }

// LacksProof reports whether a proof was asked for, and d has none that holds.
func (d *Document) LacksProof() bool { return d.Log != nil && !d.isLogged() }
