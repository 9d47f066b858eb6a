package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A Receipt is that of tlog/store, which documents it.
type Receipt struct {
	tlog.Inclusion
	Proof      []byte
	Added      bool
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
}

// Append logs a release once, and returns its verified proof.
func (l *Log) Append(ctx context.Context, s Submission) (Receipt, error) {
	if l.closed() {
		return Receipt{}, ErrClosed
	}
	r, signed, err := release(s.Manifest, s.Accept)
	if err != nil {
		return Receipt{}, err
	}
	if r.standing, err = l.lookUp(ctx, r.leaf); err != nil {
		return Receipt{}, l.failed(err)
	}
	blobs, err := l.admit(ctx, s, r, signed)
	if err != nil {
		return Receipt{}, err
	}
	if err := l.backend.PutBlobs(ctx, blobs); err != nil {
		return Receipt{}, l.failed(err)
	}
	if err := l.place(ctx, r); err != nil {
		return Receipt{}, err
	}
	return l.receipt(ctx, r, s.Manifest)
}

// release returns the leaf that m claims, less its time and evidence.
func release(m *catalog.Manifest, accept func(host string) error) (*request, []byte, error) {
	s := claims.Snapshot(m)
	switch {
	case s == nil:
		return nil, nil, problem.Refused.Errorf("the manifest has no root signature, so it is no release").
			WithHint("run ardsign sign, with snapshot among the formats")
	case s.Err != nil:
		return nil, nil, problem.Refused.Errorf("the root signature is malformed: %w", s.Err)
	case identity.Domain(s.Signer) == "":
		return nil, nil, problem.Refused.Errorf("the root's signer is neither a root did:web nor a SPIFFE ID")
	case accept != nil:
		if err := accept(identity.Domain(s.Signer)); err != nil {
			return nil, nil, err
		}
	}
	leaf, signed, err := newLeaf(tlog.Release, identity.Domain(s.Signer), claims.ManifestURL(m), m)
	leaf.Signer = s.Signer
	return &request{leaf: leaf, issuedAt: s.IssuedAt}, signed, err
}

func newLeaf(kind tlog.Kind, host, url string, m *catalog.Manifest) (tlog.Leaf, []byte, error) {
	signed, err := m.SignedBytes()
	switch {
	case err != nil:
		err = problem.Refused.Errorf("the manifest cannot be logged: %w", err)
	case int64(len(url)) > limit.LogURL.Max:
		err = problem.Refused.Errorf("the manifest's URL is %w", limit.LogURL.Exceeded())
	case int64(len(signed)+len(m.Signature())) > limit.LogBlob.Max: // an audit puts the JWS back
		err = problem.Refused.Errorf("in canonical form the manifest is %w", limit.LogBlob.Exceeded())
	}
	return tlog.Leaf{V: 1, Kind: kind, Host: host, URL: url, Manifest: catalog.Sum(signed)}, signed, err
}

// admit verifies a release, completes its leaf, and returns the blobs to store.
func (l *Log) admit(ctx context.Context, s Submission, r *request, signed []byte) (map[catalog.Digest][]byte, error) {
	e, err := l.gatherer.Snapshot(ctx, s.Manifest)
	if err != nil {
		return nil, problem.Unavailable.Errorf("the keys of %s cannot be had: %w", r.leaf.Signer, err)
	}
	r.leaf.Time = l.now()
	if err := l.verifySnapshot(ctx, s.Manifest, e, r.leaf, r.logged.Time); err != nil {
		return nil, err
	}
	blobs := evidence.Pinned(s.Manifest, s.Artifacts)
	if r.isLogged() {
		return blobs, nil
	}
	if err = r.checkOrder(); err == nil && s.Charge != nil {
		err = s.Charge(r.leaf.Host)
	}
	if err != nil {
		return nil, err
	}
	l.gatherer.Others(ctx, s.Manifest, blobs, &e)
	return blobs, attach(blobs, &r.leaf, signed, e)
}

func (l *Log) now() time.Time { return l.opts.Verify.Now().UTC().Truncate(time.Second) }

// verifySnapshot checks m against e alone as of the leaf's time, as an audit will.
func (l *Log) verifySnapshot(ctx context.Context, m *catalog.Manifest, e tlog.Evidence, leaf tlog.Leaf, loggedAt time.Time) error {
	v, err := evidence.VerifierAt(e, leaf.Time, l.opts.Verify.SPIFFEIDs)
	if err != nil {
		return err
	}
	s := v.Snapshot(ctx, m, verify.Source{Domain: leaf.Host, LoggedAt: loggedAt})
	if s.Status == verify.Verified {
		return nil
	}
	kind := problem.Refused
	if s.Status == verify.Inconclusive {
		kind = problem.Unavailable
	}
	refusal := kind.Errorf("the snapshot is %s (%s): %s", s.Status, s.Reason, s.Message)
	if s.Reason == verify.KeyNotAuthorized && !identity.IsSPIFFE(leaf.Signer) && len(e.Local) == 0 {
		return refusal.WithHint("the log reads the DID document from %s, so deploy a new key before logging with it", leaf.Host)
	}
	return refusal
}

// attach adds a leaf's own two blobs, and names the evidence in it.
func attach(blobs map[catalog.Digest][]byte, leaf *tlog.Leaf, signed []byte, e tlog.Evidence) error {
	data, err := e.Marshal()
	if err != nil {
		return err
	}
	if int64(len(data)) > limit.LogBlob.Max {
		return problem.Refused.Errorf("the evidence is %w", limit.LogBlob.Exceeded())
	}
	leaf.Evidence = catalog.Sum(data)
	blobs[leaf.Manifest], blobs[leaf.Evidence] = signed, data
	return nil
}

// receipt verifies the proof as a consumer would. That a checkpoint is large
// enough, which is all that Tessera waits for, does not show that it holds the leaf.
func (l *Log) receipt(ctx context.Context, r *request, m *catalog.Manifest) (Receipt, error) {
	proof, err := r.reader.Proof(ctx, r.checkpoint, r.at)
	if err != nil {
		return Receipt{}, l.failed(err)
	}
	inclusion, err := l.policy.VerifyProof(proof, m)
	if err != nil {
		return Receipt{}, l.failed(problem.Refused.Errorf("the log is damaged: %v", err))
	}
	return Receipt{Inclusion: inclusion, Proof: proof, Added: r.added, Superseded: r.isLogged() && r.same != r.newest}, nil
}

// Observe records that host served m at url, unless that is the last thing
// recorded of the two. It returns the leaf's index and whether it is new.
func (l *Log) Observe(ctx context.Context, host, url string, m *catalog.Manifest) (index uint64, added bool, err error) {
	if l.closed() {
		return 0, false, ErrClosed
	}
	if !identity.IsDomain(host) {
		return 0, false, problem.BadInput.Errorf("%q is not a lower-case domain", host)
	}
	leaf, signed, err := newLeaf(tlog.Observation, host, url, m)
	if err != nil {
		return 0, false, err
	}
	r := &request{leaf: leaf}
	if r.standing, err = l.lookUp(ctx, leaf); err != nil {
		return 0, false, l.failed(err)
	}
	released := leaf
	released.Kind = tlog.Release
	releases, err := l.lookUp(ctx, released)
	if err != nil {
		return 0, false, l.failed(err)
	}
	if releases.newest != none {
		r.since = releases.newest
	}
	if !r.isLogged() {
		err = l.storeObservation(ctx, m, &r.leaf, signed)
	}
	if err == nil {
		err = l.place(ctx, r)
	}
	if err != nil {
		return 0, false, err
	}
	return r.at, r.added, l.failed(r.checkIncluded(ctx))
}

func (l *Log) storeObservation(ctx context.Context, m *catalog.Manifest, leaf *tlog.Leaf, signed []byte) error {
	// What was served is recorded whether or not its signers can be found.
	e, _ := l.gatherer.Snapshot(ctx, m)
	l.gatherer.Others(ctx, m, nil, &e)
	if leaf.Time = l.now(); l.verifySnapshot(ctx, m, e, *leaf, time.Time{}) == nil {
		leaf.Signer = jsondoc.Value(m.Signature()).Get("signer").Text()
	}
	blobs := map[catalog.Digest][]byte{}
	if err := attach(blobs, leaf, signed, e); err != nil {
		return err
	}
	return l.failed(l.backend.PutBlobs(ctx, blobs))
}

// checkIncluded does for an observation what the proof does for a release.
func (r *request) checkIncluded(ctx context.Context) error {
	found, want := errors.New("found"), recordOf(r.leaf)
	err := r.reader.Leaves(ctx, r.checkpoint, r.at, func(_ uint64, leaf []byte) error {
		if recordOfRaw(leaf) != want {
			return problem.Refused.Errorf("the log is damaged: leaf %d is not the one that was added", r.at)
		}
		return found
	})
	if errors.Is(err, found) {
		return nil
	}
	return err
}
