package publish

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/log/evidence"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/store"
)

// write puts a logged release in the site. All that the manifest refers to
// comes first, so the site verifies wherever this stops.
func (r *releaser) write(m *catalog.Manifest, proof []byte) error {
	if err := r.writeSite(m, proof); err != nil {
		return problem.BadInput.Errorf("%w", err).
			WithHint("the release is logged, and the site's manifest is as it was; run this again, which logs nothing twice")
	}
	if err := r.scratch().Write(r.state(releasedFolder, manifestName), []byte(m.Text())); err != nil {
		return err
	}
	if r.did != nil {
		if err := r.scratch().Write(r.state(releasedFolder, didName), r.did); err != nil {
			return err
		}
	}
	return os.RemoveAll(r.unreleasedPath(""))
}

func (r *releaser) writeSite(m *catalog.Manifest, proof []byte) error {
	for _, log := range r.logs {
		if log.newest == nil && log != r.log() {
			continue
		}
		wrote, err := r.exportLog(log)
		if err != nil {
			return err
		}
		if wrote && !r.report.Changed {
			r.report.Restored = append(r.report.Restored, log.folder)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.missing)) {
		if err := r.scratch().Write(r.inSite(name), r.missing[name]); err != nil {
			return err
		}
		r.report.Restored = append(r.report.Restored, name)
	}

	after := map[string][]byte{
		didName:                           r.did,
		manifestName:                      []byte(m.Text()),
		catalogName:                       []byte(m.Text()),
		manifestName + claims.ProofSuffix: proof,
		catalogName + claims.ProofSuffix:  proof,
	}
	var files []atomicfile.File
	for _, name := range wellKnownFiles {
		if bytes.Equal(r.before[name], after[name]) {
			continue
		}
		files = append(files, atomicfile.File{Name: name, Old: r.before[name], Data: after[name]})
		if !r.report.Changed {
			r.report.Restored = append(r.report.Restored, wellKnown+"/"+name)
		}
	}
	if len(files) == 0 {
		return nil
	}
	return r.scratch().ReplaceAll(r.wellKnown(""), files)
}

// saveSource writes what the run has changed of the committed files, and readies the cache.
func (r *releaser) saveSource(ctx context.Context, mayAppend bool) error {
	isUndeployed, _ := r.isUndeployed()
	wasMigrated := r.claimsRead == nil
	changed, err := r.save()
	if err != nil {
		return err
	}
	if changed && !wasMigrated {
		r.notef("%s has changed; commit it", r.ClaimsPath())
	}
	if err := r.saveNewLog(); err != nil {
		return err
	}

	if !isUndeployed || r.log().live != nil {
		err = os.RemoveAll(r.state(undeployedFile))
	}
	// A copy of the log that may be behind must not become this machine's cache.
	for _, log := range r.logs {
		if err == nil && mayAppend {
			err = r.cacheLog(ctx, log)
		}
	}
	return err
}

// prove returns the proof of m, and logs m first if it is new.
func (r *releaser) prove(ctx context.Context, m *catalog.Manifest, appendErr error) ([]byte, error) {
	log := r.log()
	policy, err := cmp.Or(r.Witnesses, new(tlog.Policy)).WithLog(log.vkey)
	if err != nil {
		return nil, err
	}
	if r.report.Changed {
		return r.appendToLog(ctx, m)
	}

	// The proof that is there stays, since its cosignatures are the earliest.
	proof := r.before[manifestName+claims.ProofSuffix]
	if _, err := policy.VerifyProof(proof, m); err == nil {
		return proof, nil
	}
	proof, err = log.newest.reader().Proof(ctx, log.newest.checkpoint, *r.report.Index)
	if err != nil {
		return nil, err
	}
	if _, err := policy.VerifyProof(proof, m); err == nil {
		return proof, nil
	}

	// The witnesses are new. Appending a release again adds no leaf, and asks them.
	if appendErr != nil {
		return nil, appendErr
	}
	return r.appendToLog(ctx, m)
}

// appendToLog returns a proof that the log has verified as a consumer will.
func (r *releaser) appendToLog(ctx context.Context, m *catalog.Manifest) ([]byte, error) {
	options := store.Options{Key: r.logKey.Private(), Witnesses: r.Witnesses, Verify: r.staged}
	log, err := store.Open(ctx, r.log().cacheDir, options)
	if err != nil {
		return nil, err
	}
	artifacts, _ := evidence.LocalArtifacts(ctx, r.staged.HTTPClient, m)
	receipt, err := log.Append(ctx, m, artifacts)
	if err := errors.Join(err, log.Close()); err != nil {
		return nil, err
	}
	r.report.Index = new(receipt.Index)
	return receipt.Proof, nil
}
