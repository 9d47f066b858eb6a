package judge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// ProofSuffix turns the name of a manifest into that of its proof.
const ProofSuffix = ".tlog-proof"

// served returns the Source of a manifest whose proof is published beside it,
// at the address asked for or the one that it was redirected to.
func (j *Judge) served(m *catalog.Manifest, asked, final string) Source {
	return Source{Name: asked, Manifest: m, Proof: func(ctx context.Context) (proof []byte, err error) {
		for _, place := range slices.Compact([]string{final, asked}) {
			u, parseErr := url.Parse(place)
			if parseErr != nil {
				return nil, parseErr
			}
			beside := u.Scheme + "://" + u.Host + "/" + strings.TrimPrefix(u.EscapedPath(), "/") + ProofSuffix
			proof, _, err = fetch.Get(ctx, j.Verify.HTTPClient, fetch.Request{URL: beside, Limit: limit.Proof})
			if !fetch.IsNotFound(err) {
				return proof, err
			}
			err = fmt.Errorf("%s: %w", beside, fs.ErrNotExist)
		}
		return nil, err
	}}
}

// prove sets d.Log, and reports whether it comes from a proof of d's own.
//
// A nested manifest that is inline or pinned is fixed by the bytes that its
// parent logged, so it needs no proof. Its entries count as logged only if
// they share the publisher of the logged entry that pins it.
func (w *walk) prove(ctx context.Context, d *Document) bool {
	if p := d.parent; p != nil && p.doc.logged() && (p.Claimed().URL() == "" || p.Claimed().Digest() != "") {
		if d.Log, d.witnessedAt = p.doc.Log, p.doc.witnessedAt; p.Input.Logged {
			d.loggedFor = []string{p.Claimed().Publisher()}
		}
		host := identity.Domain(d.src.Manifest.Host())
		if d.src.Proof == nil || d.src.Manifest.Signature() == "" || slices.Contains(d.loggedFor, host) {
			return false
		}
	}
	inclusion, verdict := w.checkProof(ctx, d.src)
	if verdict.Status != verify.Verified {
		if d.Log == nil {
			d.Log = &Proof{Verdict: verdict}
		}
		return false
	}
	d.Log = &Proof{Verdict: verdict, Origin: inclusion.Origin, Index: &inclusion.Index, Time: inclusion.Leaf.Time}
	d.witnessedAt = inclusion.WitnessedAt
	return true
}

func (w *walk) checkProof(ctx context.Context, src Source) (inclusion tlog.Inclusion, verdict verify.Verdict) {
	proof, err := []byte(nil), fs.ErrNotExist
	if src.Proof != nil {
		proof, err = src.Proof(ctx)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return inclusion, verify.Verdict{Status: verify.Invalid, Reason: NotLogged, Message: "there is no proof (" + err.Error() + "); ardsign log append writes one"}
	case err != nil:
		return inclusion, verify.Verdict{Status: verify.Inconclusive, Reason: ProofUnavailable, Message: problem.Describe(err)}
	}
	switch inclusion, err = w.Log.VerifyProof(proof, src.Manifest); {
	case errors.Is(err, tlog.ErrNotLogged):
		return inclusion, verify.Verdict{Status: verify.Invalid, Reason: NotLogged, Message: problem.Describe(err)}
	case err != nil:
		return inclusion, verify.Verdict{Status: verify.Invalid, Reason: ProofInvalid, Message: problem.Describe(err)}
	}
	return inclusion, verify.Verdict{Status: verify.Verified}
}

func (d *Document) logged() bool { return d.Log != nil && d.Log.Status == verify.Verified }

// hostOf returns the domain under which a verified snapshot is logged.
func hostOf(snapshot verify.Signature) string { return identity.Domain(snapshot.Signer) }
