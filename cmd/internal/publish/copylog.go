package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/store"
)

// A history is what a log says of the project.
type history struct {
	leaves []tlog.Leaf
	// last is the newest release, in canonical form, or nil. index is its leaf's.
	last  *catalog.Manifest
	index uint64
	// did is the DID document that last was logged with, or nil.
	did []byte
}

func (h history) has(m *catalog.Manifest) bool {
	digest, err := m.Digest()
	return err == nil && slices.ContainsFunc(h.leaves, func(leaf tlog.Leaf) bool { return leaf.Manifest == digest })
}

// readHistory trusts the log's key alone: a release is the project's own
// even if the key that signed it has been removed since.
func (p *Project) readHistory(ctx context.Context, log *logCopy) (history, error) {
	var h history
	if log == nil {
		return h, nil
	}
	reader := log.reader()
	var last tlog.Leaf
	err := reader.Leaves(ctx, log.checkpoint, 0, func(index uint64, data []byte) error {
		leaf, err := tlog.ParseLeaf(data)
		if err != nil {
			return nil //nolint:nilerr // a kind of leaf that a later version added is no release
		}
		h.leaves = append(h.leaves, leaf)
		if leaf.Kind == tlog.Release && leaf.Host == p.Domain && leaf.URL == p.wellKnownURL(manifestName) {
			last, h.index = leaf, index
		}
		return nil
	})
	if err != nil || last.Manifest == "" {
		return h, err
	}

	signed, err := reader.Blob(ctx, last.Manifest)
	if err != nil {
		return h, err
	}
	evidence, err := readEvidence(ctx, reader, last)
	if err != nil {
		return h, err
	}
	doc, err := jsondoc.Parse(signed)
	if err != nil {
		return h, err
	}
	root := doc.Root.Set("signature", doc.Root.Get("signature").SetText("jws", evidence.JWS))
	h.last, err = catalog.Parse(root.Indent())
	if document := evidence.DIDDocuments[p.DID()]; document != nil {
		h.did = jsondoc.Value(document).Indent()
	}
	return h, err
}

func readEvidence(ctx context.Context, reader *tlog.Reader, leaf tlog.Leaf) (tlog.Evidence, error) {
	data, err := reader.Blob(ctx, leaf.Evidence)
	if err != nil {
		return tlog.Evidence{}, err
	}
	return tlog.ParseEvidence(data)
}

// importLog makes the newest copy the working log. It is built aside and then
// moved, so the working log is never half of one.
func (r *releaser) importLog(ctx context.Context) error {
	dir, err := os.MkdirTemp(r.state(scratchFolder), "log")
	if err != nil {
		return err
	}
	newest := r.logs.newest
	if newest == nil {
		err = store.Init(ctx, dir, r.logKey.Private())
	} else if err = r.download(ctx, dir); err == nil {
		_, err = ledger.Repair(ctx, dir, r.logKey)
	}
	if err != nil {
		return err
	}

	err = os.Rename(r.state(workingLog), dir+".old")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(dir, r.state(workingLog))
}

// download writes into dir all of the newest copy that its checkpoint vouches
// for, and nothing else that its server offers.
func (r *releaser) download(ctx context.Context, dir string) error {
	from := r.logs.newest
	write := func(path string, data []byte) error {
		return r.scratch().Write(filepath.Join(dir, filepath.FromSlash(path)), data)
	}

	// A reader checks every tile on its way through the leaves.
	tiles := tlog.NewReader(func(ctx context.Context, path string) ([]byte, error) {
		data, err := from.read(ctx, path)
		if err == nil && strings.HasPrefix(path, "tile/") {
			err = write(path, data)
		}
		return data, err
	})
	if err := tiles.Leaves(ctx, from.checkpoint, 0, func(uint64, []byte) error { return nil }); err != nil {
		return fmt.Errorf("%s: %w", from.place, err)
	}

	leaves := r.history.leaves
	artifacts := make([]map[catalog.Digest]bool, len(leaves))
	err := parallel.Try(ctx, len(leaves), downloads, func(i int) (err error) {
		artifacts[i], err = r.copyLeaf(ctx, leaves[i], write)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", from.place, err)
	}

	isNeeded := map[catalog.Digest]bool{}
	for _, ofLeaf := range artifacts {
		for digest, isListed := range ofLeaf {
			isNeeded[digest] = isNeeded[digest] || isListed
		}
	}
	digests := slices.Sorted(maps.Keys(isNeeded))
	err = parallel.Try(ctx, len(digests), downloads, func(i int) error {
		data, err := r.blob(ctx, digests[i])
		if err == nil {
			return write(tlog.BlobPath(digests[i]), data)
		}
		if isNeeded[digests[i]] || problem.KindOf(err) == problem.Unavailable {
			return fmt.Errorf("%s: %w", from.place, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return write(checkpointName, from.checkpoint.Signed)
}

// downloads bounds the blobs that are copied at once.
const downloads = 8

// copyLeaf copies a leaf's own blobs. It returns the artifacts that the log may
// hold with it, each true if the evidence says that it does.
func (r *releaser) copyLeaf(
	ctx context.Context, leaf tlog.Leaf, write func(path string, data []byte) error,
) (map[catalog.Digest]bool, error) {
	blobs := map[catalog.Digest][]byte{}
	for _, digest := range []catalog.Digest{leaf.Manifest, leaf.Evidence} {
		if digest == "" {
			continue
		}
		data, err := r.blob(ctx, digest)
		if err == nil {
			err = write(tlog.BlobPath(digest), data)
		}
		if err != nil {
			return nil, err
		}
		blobs[digest] = data
	}

	artifacts := map[catalog.Digest]bool{}
	evidence, _ := tlog.ParseEvidence(blobs[leaf.Evidence]) // an observation may have none
	for _, digest := range evidence.Artifacts {
		artifacts[digest] = true
	}
	if len(artifacts) > 0 {
		return artifacts, nil
	}
	m, err := catalog.Parse(blobs[leaf.Manifest])
	if err != nil {
		return nil, err
	}
	for e := range tree.Inline(m).All() {
		if e.URL() != "" && tlog.BlobPath(e.Digest()) != "" {
			artifacts[e.Digest()] = false
		}
	}
	return artifacts, nil
}

// blob returns a blob from the nearest copy of the log that has it.
func (r *releaser) blob(ctx context.Context, digest catalog.Digest) ([]byte, error) {
	err := fs.ErrNotExist
	for _, c := range []*logCopy{r.logs.working, r.logs.site, r.logs.live} {
		if c == nil {
			continue
		}
		var data []byte
		data, err = c.reader().Blob(ctx, digest)
		if err == nil {
			return data, nil
		}
	}
	return nil, err
}

// exportLog brings the site's copy up to the working log. The checkpoint comes
// last, so the copy is a whole log at every moment.
func (r *releaser) exportLog() error {
	working := os.DirFS(r.state(workingLog))
	export := func(path string, data []byte) error {
		target := r.inSite(logFolder + "/" + path)
		if old, err := os.ReadFile(target); err == nil && bytes.Equal(old, data) {
			return nil
		}
		r.wroteLog = true
		return r.scratch().Write(target, data)
	}
	exportFile := func(path string) error {
		data, err := fs.ReadFile(working, path)
		if err != nil {
			return err
		}
		return export(path, data)
	}

	err := fs.WalkDir(working, ".", func(path string, entry fs.DirEntry, err error) error {
		isPublic := strings.HasPrefix(path, "blob/") || strings.HasPrefix(path, "tile/")
		if err != nil || entry.IsDir() || !isPublic {
			return err
		}
		return exportFile(path)
	})
	if err != nil {
		return err
	}
	if err := export("vkey", []byte(r.logKey.VKey+"\n")); err != nil {
		return err
	}
	return exportFile(checkpointName)
}
