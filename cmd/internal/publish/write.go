package publish

import (
	"bytes"
	"maps"
	"os"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
)

// write puts a logged release in the site. All that the manifest refers to
// comes first, so the site verifies wherever this stops.
func (r *releaser) write(m *catalog.Manifest, proof []byte, isCached bool) error {
	if err := r.writeSite(m, proof, isCached); err != nil {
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

func (r *releaser) writeSite(m *catalog.Manifest, proof []byte, isCached bool) error {
	for _, log := range r.logs {
		if !isCached || log.newest == nil && log != r.log() {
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
