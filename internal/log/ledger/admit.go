package ledger

import (
	"context"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A Receipt shows that a release is in the log.
type Receipt struct {
	// Inclusion is what Proof shows.
	tlog.Inclusion
	// Proof is the C2SP tlog-proof file to publish beside the manifest.
	Proof []byte
	// Added is false if the release was in the log already.
	Added bool
	// Superseded says that a later release of the same host and URL is logged.
	Superseded bool
}

// A Submission is a manifest that asks to be logged as a release.
type Submission struct {
	Manifest  *catalog.Manifest
	Artifacts [][]byte
	// Accept, if set, may refuse the host that the manifest claims, before any
	// request is made for it.
	Accept func(host string) error
	// Charge, if set, may refuse a release that has verified and is new. Anyone
	// can send a logged one again, so those are not charged to their host.
	Charge func(host string) error
	// Wait, if set, runs each step that waits for a signer's server, and may
	// refuse to. No costly work comes before the first.
	Wait func(host string, step func() error) error
}

func (s Submission) wait(host string, step func() error) error {
	if s.Wait == nil {
		return step()
	}
	return s.Wait(host, step)
}

// Append logs a release once, and returns its verified proof.
func (l *Log) Append(ctx context.Context, s Submission) (Receipt, error) {
	if l.closed() {
		return Receipt{}, ErrClosed
	}
	r, err := claimedRelease(s)
	if err != nil {
		return Receipt{}, err
	}
	blobs, err := l.admit(ctx, s, r)
	if err != nil {
		return Receipt{}, err
	}
	if err := l.backend.PutBlobs(ctx, blobs); err != nil {
		return Receipt{}, l.storageError(err)
	}
	if err := l.place(ctx, r); err != nil {
		return Receipt{}, err
	}
	return l.receipt(ctx, r, s.Manifest)
}

// claimedRelease returns what a manifest says of itself. Nothing is verified yet.
func claimedRelease(s Submission) (*request, error) {
	snapshot := claims.Snapshot(s.Manifest)
	if snapshot == nil {
		return nil, problem.Refused.Errorf("the manifest has no root signature, so it is no release").
			WithHint("run ardsign sign, with snapshot among the formats")
	}
	if snapshot.Err != nil {
		return nil, problem.Refused.Errorf("the root signature is malformed: %w", snapshot.Err)
	}
	host := identity.Domain(snapshot.Signer)
	if host == "" {
		return nil, problem.Refused.Errorf("the root's signer is neither a root did:web nor a SPIFFE ID")
	}
	if s.Accept != nil {
		if err := s.Accept(host); err != nil {
			return nil, err
		}
	}
	leaf, err := newLeaf(tlog.Release, host, claims.ManifestURL(s.Manifest))
	leaf.Signer = snapshot.Signer
	return &request{leaf: leaf, issuedAt: snapshot.IssuedAt}, err
}

func newLeaf(kind tlog.Kind, host, url string) (tlog.Leaf, error) {
	if int64(len(url)) > limit.LogURL.Max {
		return tlog.Leaf{}, problem.Refused.Errorf("the manifest's URL is %w", limit.LogURL.Exceeded())
	}
	return tlog.Leaf{V: 1, Kind: kind, Host: host, URL: url}, nil
}

// signedBytes returns m as the log stores it.
func signedBytes(m *catalog.Manifest) ([]byte, error) {
	signed, err := m.SignedBytes()
	if err != nil {
		return nil, problem.Refused.Errorf("the manifest cannot be logged: %w", err)
	}
	// An audit puts the JWS back, and must still be able to read the whole.
	if int64(len(signed)+len(m.Signature())) > limit.LogBlob.Max {
		return nil, problem.Refused.Errorf("in canonical form the manifest is %w", limit.LogBlob.Exceeded())
	}
	return signed, nil
}

// admit verifies a release, completes its leaf, and returns the blobs to store.
func (l *Log) admit(ctx context.Context, s Submission, r *request) (evidence.Blobs, error) {
	e, err := l.snapshotEvidence(ctx, s, r.leaf)
	if err != nil {
		return nil, err
	}
	signed, err := signedBytes(s.Manifest)
	if err != nil {
		return nil, err
	}
	r.leaf.Manifest = catalog.Sum(signed)
	r.leaf.Time = l.now()
	r.lookup, err = l.lookUp(ctx, r.leaf)
	if err != nil {
		return nil, l.storageError(err)
	}
	if err := l.verifySnapshot(ctx, s.Manifest, e, r.leaf, r.logged.Time); err != nil {
		return nil, err
	}

	// A release that is logged already may still bring artifacts that the log lacks.
	artifacts := evidence.Pinned(s.Manifest, s.Artifacts)
	if r.isLogged() {
		return artifacts.Blobs, nil
	}
	if err := r.checkOrder(); err != nil {
		return nil, err
	}
	if s.Charge != nil {
		if err := s.Charge(r.leaf.Host); err != nil {
			return nil, err
		}
	}
	if err := l.addOtherSigners(ctx, s, r.leaf.Host, artifacts, &e); err != nil {
		return nil, err
	}
	return attach(&r.leaf, signed, e, artifacts)
}

func (l *Log) snapshotEvidence(ctx context.Context, s Submission, leaf tlog.Leaf) (tlog.Evidence, error) {
	var e tlog.Evidence
	err := s.wait(leaf.Host, func() (err error) {
		e, err = l.gatherer.Snapshot(ctx, s.Manifest)
		if err != nil {
			return problem.Unavailable.Errorf("the keys of %s cannot be had: %w", leaf.Signer, err)
		}
		return nil
	})
	return e, err
}

func (l *Log) addOtherSigners(
	ctx context.Context, s Submission, host string, a evidence.Artifacts, e *tlog.Evidence,
) error {
	signers := a.OtherSigners(*e)
	if len(signers) == 0 {
		return nil
	}
	return s.wait(host, func() error {
		l.gatherer.Others(ctx, signers, e)
		return nil
	})
}

func (l *Log) now() time.Time { return l.opts.Verify.Now().UTC().Truncate(time.Second) }

// verifySnapshot checks m against e alone as of the leaf's time, as an audit
// will. loggedAt is when the leaf's host first logged m, if it has.
func (l *Log) verifySnapshot(
	ctx context.Context, m *catalog.Manifest, e tlog.Evidence, leaf tlog.Leaf, loggedAt time.Time,
) error {
	v, err := evidence.VerifierAt(e, leaf.Time, l.opts.Verify.SPIFFEIDs)
	if err != nil {
		return err
	}
	s := v.Snapshot(ctx, m, verify.Source{Domain: leaf.Host, LoggedAt: loggedAt, LoggedUnder: leaf.Host})
	if s.Status == verify.Verified {
		return nil
	}
	kind := problem.Refused
	if s.Status == verify.Inconclusive {
		kind = problem.Unavailable
	}
	refusal := kind.Errorf("the snapshot is %s (%s): %s", s.Status, s.Reason, s.Message)
	fromDomain := !identity.ProfileOf(leaf.Signer).Certified() && len(e.Local) == 0
	if s.Reason == verify.KeyNotAuthorized && fromDomain {
		return refusal.WithHint("the log reads the DID document from %s, so deploy a new key before logging with it",
			leaf.Host)
	}
	return refusal
}

// attach names the evidence in a leaf, and returns all of the leaf's blobs.
func attach(leaf *tlog.Leaf, signed []byte, e tlog.Evidence, artifacts evidence.Artifacts) (evidence.Blobs, error) {
	artifacts.List(&e)
	data, err := e.Marshal()
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit.LogBlob.Max {
		return nil, problem.Refused.Errorf("the evidence is %w", limit.LogBlob.Exceeded())
	}
	leaf.Evidence = catalog.Sum(data)
	blobs := artifacts.Blobs
	blobs[leaf.Manifest] = signed
	blobs[leaf.Evidence] = data
	return blobs, nil
}

// receipt verifies the proof as a consumer would. That a checkpoint is large
// enough, which is all that Tessera waits for, does not show that it holds the leaf.
func (l *Log) receipt(ctx context.Context, r *request, m *catalog.Manifest) (Receipt, error) {
	proof, err := r.reader.Proof(ctx, r.checkpoint, r.at)
	if err != nil {
		return Receipt{}, l.storageError(err)
	}
	inclusion, err := l.policy.VerifyProof(proof, m)
	if err != nil {
		return Receipt{}, l.storageError(problem.Refused.Errorf("the log is damaged: %v", err))
	}
	superseded := r.isLogged() && r.same != r.newest
	return Receipt{Inclusion: inclusion, Proof: proof, Added: r.added, Superseded: superseded}, nil
}
