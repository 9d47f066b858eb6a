package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"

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
	log      *tlog.Reader
	manifest *catalog.Manifest // with its JWS put back
	evidence tlog.Evidence
	verifier *verify.Verifier
	// spiffeIDs are those that verifier was made with.
	spiffeIDs []string
	// flaw is about a DID document that was left out of the evidence.
	flaw error

	mu sync.Mutex
	// missing are the artifacts that the evidence lists, and that the log now lacks.
	missing []catalog.Digest
}

// A blobError says that a blob is missing or edited, which may not last.
type blobError struct {
	error
	blob catalog.Digest
}

func (e *blobError) Unwrap() error { return e.error }

// isRecordError reports whether err is about a faulty record, and not about a log that cannot be reached.
func isRecordError(err error) bool { return err != nil && problem.KindOf(err) == problem.Refused }

// load reads a leaf's blobs, and checks that the leaf describes them.
func (a *Auditor) load(ctx context.Context, l indexedLeaf, spiffeIDs []string) (*record, error) {
	r := &record{indexedLeaf: l, log: cmp.Or(l.place.log, a.Log), spiffeIDs: spiffeIDs}
	signed, err := r.blob(ctx, l.Leaf.Manifest)
	if err != nil {
		return nil, r.fail(problem.KindOf(err), err)
	}
	if l.Leaf.Evidence != "" {
		data, err := r.blob(ctx, l.Leaf.Evidence)
		if err != nil {
			return nil, r.fail(problem.KindOf(err), err)
		}
		r.evidence, err = tlog.ParseEvidence(data)
		if err != nil {
			return nil, r.fail(problem.Refused, err)
		}
	}
	if err := r.restore(signed); err != nil {
		return nil, r.fail(problem.Refused, err)
	}
	r.verifier, r.flaw = evidence.Verifier(r.evidence, l.Leaf, spiffeIDs)
	if r.flaw == nil {
		return r, nil
	}

	// What any one contributor served must not hide the rest of the record.
	maps.DeleteFunc(r.evidence.DIDDocuments, func(_ string, data json.RawMessage) bool {
		_, err := didweb.ParseDocument(data)
		return err != nil
	})
	r.verifier, err = evidence.Verifier(r.evidence, l.Leaf, spiffeIDs)
	if err != nil {
		return nil, r.fail(problem.Refused, err)
	}
	return r, nil
}

func (r *record) blob(ctx context.Context, d catalog.Digest) ([]byte, error) {
	data, err := r.log.Blob(ctx, d)
	if err != nil {
		return nil, &blobError{err, d}
	}
	return data, nil
}

func (r *record) fail(kind problem.Kind, err error) error {
	return kind.Errorf("leaf %d: %w", r.indexInLog(), err)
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
	r.manifest, err = catalog.Parse([]byte(root))
	if err != nil {
		return err
	}
	if digest, err := r.manifest.Digest(); err != nil || digest != r.Leaf.Manifest {
		return errors.New("its manifest is not stored as the bytes that a snapshot signs")
	}
	if !r.isRelease() {
		return nil
	}
	if r.Leaf.URL != claims.ManifestURL(r.manifest) || r.Leaf.Signer != root.Get("signature", "signer").Text() {
		return errors.New("it names another URL or signer than its manifest does")
	}
	return nil
}

// source says that the leaf's host served a manifest, and logged it at the leaf's time.
func (l indexedLeaf) source() verify.Source {
	return verify.Source{Domain: l.Leaf.Host, LoggedAt: l.Leaf.Time, LoggedUnder: l.Leaf.Host}
}

// blobOf names the blob that would hold the artifact at an entry's URL, or is "".
func (r *record) blobOf(e *catalog.Entry) catalog.Digest {
	switch {
	case e.URL() == "":
		return ""
	case tlog.BlobPath(e.Digest()) != "":
		return e.Digest()
	case r.isRelease():
		return "" // it is only what its publisher signed
	}
	return r.evidence.Served[e.URL()]
}

// lists reports whether the log stored a blob with this record.
func (r *record) lists(d catalog.Digest) bool {
	_, found := slices.BinarySearch(r.evidence.Artifacts, d)
	return found
}

// artifact returns the bytes at an entry's URL, or nil if the log does not have
// them: it keeps only those that were small and at hand.
func (r *record) artifact(ctx context.Context, e *catalog.Entry) ([]byte, error) {
	d := r.blobOf(e)
	if d == "" {
		return nil, nil
	}
	data, err := r.blob(ctx, d)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if r.lists(d) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.missing = append(r.missing, d)
	}
	return nil, nil
}
