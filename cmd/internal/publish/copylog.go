package publish

import (
	"bytes"
	"cmp"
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
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/ledger"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/tlog/store"
)

// fetchLog makes a whole copy of the newest in the run's own folder, unless the cache is
// that. All later reading is then local, and a run that is refused leaves the cache as it was.
func (r *releaser) fetchLog(ctx context.Context, log *projectLog) (err error) {
	// A cache that drops dot-folders leaves a log that cannot be appended to.
	if log.newest == nil || log.newest == log.cache && exists(filepath.Join(log.cacheDir, ".state")) {
		return nil
	}
	if r.DryRun && log.newest != log.live {
		return nil
	}
	log.fetched, err = os.MkdirTemp(r.temp, "log")
	if err != nil {
		return err
	}
	if err := log.download(ctx, atomicfile.Scratch(r.temp)); err != nil {
		return err
	}
	log.newest = &logCopy{log.newest.place, readFolder(log.fetched), log.newest.checkpoint}
	return nil
}

// cacheLog makes the newest copy the cache, which is where leaves are added. It
// is built aside and then moved, so the cache is never half of a log.
func (r *releaser) cacheLog(ctx context.Context, log *projectLog) (err error) {
	isPresent := log == r.log()
	switch {
	case log.newest == nil && isPresent:
		log.fetched = filepath.Join(r.temp, "empty")
		err = store.Init(ctx, log.fetched, r.logKey.Private())
	case log.fetched == "":
		return nil
	case isPresent:
		_, err = ledger.Repair(ctx, log.fetched, r.logKey)
	default:
		err = os.Mkdir(filepath.Join(log.fetched, ".state"), 0o755) // a former log takes no leaf, and needs nothing in it
	}
	if err != nil {
		return err
	}

	err = os.Rename(log.cacheDir, log.fetched+".old")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(log.fetched, log.cacheDir); err != nil {
		return err
	}
	log.fetched = ""
	if log.newest != nil {
		log.newest.read = readFolder(log.cacheDir)
	}
	return nil
}

// download writes all of the newest copy that its checkpoint vouches
// for, and nothing else that its server offers.
func (log *projectLog) download(ctx context.Context, scratch atomicfile.Scratch) error {
	from := log.newest
	write := func(path string, data []byte) error {
		return scratch.Write(filepath.Join(log.fetched, filepath.FromSlash(path)), data)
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

	leaves := log.leaves
	artifacts := make([]map[catalog.Digest]bool, len(leaves))
	err := parallel.Try(ctx, len(leaves), downloads, func(i int) (err error) {
		artifacts[i], err = log.copyLeaf(ctx, leaves[i], write)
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
		data, err := log.blob(ctx, digests[i])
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
func (log *projectLog) copyLeaf(
	ctx context.Context, leaf tlog.Leaf, write func(path string, data []byte) error,
) (map[catalog.Digest]bool, error) {
	blobs := map[catalog.Digest][]byte{}
	for _, digest := range []catalog.Digest{leaf.Manifest, leaf.Evidence} {
		if digest == "" {
			continue
		}
		data, err := log.blob(ctx, digest)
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

// exportLog brings the site's copy of a log up to the newest, and reports whether it
// wrote anything. The checkpoint comes last, so the copy is a whole log at every moment.
func (r *releaser) exportLog(log *projectLog) (wrote bool, err error) {
	newest := os.DirFS(cmp.Or(log.fetched, log.cacheDir))
	export := func(path string, data []byte) error {
		target := r.inSite(log.folder + "/" + path)
		if old, err := os.ReadFile(target); err == nil && bytes.Equal(old, data) {
			return nil
		}
		wrote = true
		return r.scratch().Write(target, data)
	}
	exportFile := func(path string) error {
		data, err := fs.ReadFile(newest, path)
		if err != nil {
			return err
		}
		return export(path, data)
	}

	var fullTiles []string
	err = fs.WalkDir(newest, ".", func(path string, entry fs.DirEntry, err error) error {
		isTile := strings.HasPrefix(path, "tile/")
		if err != nil || entry.IsDir() || !isTile && !strings.HasPrefix(path, "blob/") {
			return err
		}
		if isTile && !strings.Contains(path, partialSuffix) {
			fullTiles = append(fullTiles, path)
		}
		return exportFile(path)
	})
	if err != nil {
		return wrote, err
	}
	if err := export(vkeyName, []byte(log.vkey+"\n")); err != nil {
		return wrote, err
	}
	if err := exportFile(checkpointName); err != nil {
		return wrote, err
	}

	// A reader takes a full tile for any of its partial versions.
	for _, path := range fullTiles {
		err = errors.Join(err, os.RemoveAll(r.inSite(log.folder+"/"+path+partialSuffix)))
	}
	return wrote, err
}

// partialSuffix turns a tile's path into that of the folder of its partial versions.
const partialSuffix = ".p"
