package audit

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// blobWorkers bounds the blobs that are read, and so held, at once.
const blobWorkers = 8

// A record is a leaf with the blobs that it names.
type record struct {
	indexedLeaf
	manifest *catalog.Manifest // with its JWS put back
	evidence tlog.Evidence
	verifier *verify.Verifier
	loggedAt time.Time
	// flaw is about a DID document that was left out of the evidence.
	flaw error
}

// load reads a leaf's blobs, and checks that the leaf describes them.
func (a *Auditor) load(ctx context.Context, l indexedLeaf, spiffeIDs []string) (*record, error) {
	r := &record{indexedLeaf: l, loggedAt: l.Leaf.Time}
	signed, err := a.Log.Blob(ctx, l.Leaf.Manifest)
	if err != nil {
		return nil, r.fail(problem.KindOf(err), err)
	}
	if l.Leaf.Evidence != "" {
		data, err := a.Log.Blob(ctx, l.Leaf.Evidence)
		if err != nil {
			return nil, r.fail(problem.KindOf(err), err)
		}
		if r.evidence, err = tlog.ParseEvidence(data); err != nil {
			return nil, r.fail(problem.Refused, err)
		}
	}
	if err := r.restore(signed); err != nil {
		return nil, r.fail(problem.Refused, err)
	}
	if r.verifier, r.flaw = evidence.Verifier(r.evidence, l.Leaf, spiffeIDs); r.flaw == nil {
		return r, nil
	}
	// What any one contributor served must not hide the rest of the record.
	maps.DeleteFunc(r.evidence.DIDDocuments, func(_ string, data json.RawMessage) bool {
		_, err := didweb.ParseDocument(data)
		return err != nil
	})
	if r.verifier, err = evidence.Verifier(r.evidence, l.Leaf, spiffeIDs); err != nil {
		return nil, r.fail(problem.Refused, err)
	}
	return r, nil
}

// isFlaw tells what is wrong with a record from a log that cannot be reached.
func isFlaw(err error) bool { return err != nil && problem.KindOf(err) == problem.Refused }

func (r *record) fail(kind problem.Kind, err error) error {
	return kind.Errorf("leaf %d: %w", r.Index, err)
}

// restore joins the signed bytes and the JWS.
func (r *record) restore(signed []byte) error {
	doc, err := jsondoc.ParseUTF8(signed)
	if err != nil {
		return err
	}
	root := doc.Root
	if signature := root.Get("signature"); signature.IsObject() && r.evidence.JWS != "" {
		root = root.Set("signature", signature.SetText("jws", r.evidence.JWS))
	}
	if r.manifest, err = catalog.Parse([]byte(root)); err != nil {
		return err
	}
	if digest, err := r.manifest.Digest(); err != nil || digest != r.Leaf.Manifest {
		return errors.New("its manifest is not stored as the bytes that a snapshot signs")
	}
	if r.Leaf.Kind == tlog.Release && (r.Leaf.URL != claims.ManifestURL(r.manifest) || r.Leaf.Signer != root.Get("signature", "signer").Text()) {
		return errors.New("it names another URL or signer than its manifest does")
	}
	return nil
}

func (r *record) source() verify.Source {
	return verify.Source{Domain: r.Leaf.Host, LoggedAt: r.loggedAt}
}

// artifact returns the pinned bytes of an entry, or nil if the log does not
// have them: it keeps only those that were small and at hand.
func (a *Auditor) artifact(ctx context.Context, e *catalog.Entry) ([]byte, error) {
	if e.URL() == "" || e.Digest() == "" {
		return nil, nil
	}
	data, err := a.Log.Blob(ctx, e.Digest())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}
