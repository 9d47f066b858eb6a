package state

import (
	"archive/zip"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A Shelf is the folder that holds the last good evidence of one source, for one
// choice of entries: an index, and the archives that the index names. The zero value holds nothing.
type Shelf struct {
	state *State
	dir   string
}

// A Batch is the evidence of one refresh, and what is still allowed on it.
type Batch struct {
	// Archive is the name that [ArchiveName] gave it.
	Archive string `json:"archive"`
	// GraceFrom is when a refresh first failed to confirm it or, if none has, when the next was due.
	GraceFrom time.Time `json:"graceFrom"`
	// Releases holds a [Hash] of each release.
	Releases []string `json:"releases"`
}

type index struct {
	Version int     `json:"version"`
	Batches []Batch `json:"batches"`
}

const (
	indexName    = "index.json"
	indexVersion = 1
)

// An Archive is a fetch.Archive.
type Archive interface{ Write(io.Writer) error }

// ArchiveName returns a name that changes only with the archive's content.
func ArchiveName(a Archive) (string, error) {
	hasher := sha256.New()
	err := a.Write(hasher)
	return fmt.Sprintf("%x.zip", hasher.Sum(nil)), err
}

func evidenceFolder(statePath string) string { return statePath + ".evidence" }

// Shelf returns that of a source on a site. The key tells the site's shelves apart.
func (st *State) Shelf(site string, key ...string) Shelf {
	if st.path == "" {
		return Shelf{}
	}
	return Shelf{st, filepath.Join(evidenceFolder(st.path), text.Hash(site)+"-"+text.Hash(key...))}
}

// IsZero reports whether the state has no file, and so keeps no evidence.
func (s Shelf) IsZero() bool { return s.dir == "" }

// Folder returns that of the state's file, which can be written if the shelf can, or "" for the zero Shelf.
func (s Shelf) Folder() string {
	if s.IsZero() {
		return ""
	}
	return filepath.Dir(filepath.Dir(s.dir))
}

// Read returns the batches on the shelf.
func (s Shelf) Read() ([]Batch, error) {
	if s.IsZero() {
		return nil, nil
	}
	path := filepath.Join(s.dir, indexName)
	data, err := limit.State.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var stored index
	if err == nil {
		err = json.Unmarshal(data, &stored, json.RejectUnknownMembers(true))
	}
	if err == nil && stored.Version != indexVersion {
		err = fmt.Errorf("this release reads version %d", indexVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return stored.Batches, nil
}

// Open opens the archive of a batch.
func (s Shelf) Open(b Batch) (*zip.ReadCloser, error) {
	return zip.OpenReader(filepath.Join(s.dir, filepath.Base(b.Archive)))
}

// Write puts batches in the place of all that is on the shelf. latest is the
// archive with that name; the other batches' archives are there already.
// If all of those are gone, the shelf stays as the process that removed them left it.
func (s Shelf) Write(ctx context.Context, batches []Batch, name string, latest Archive) error {
	if s.IsZero() {
		return nil
	}
	err := s.write(ctx, batches, name, latest)
	if err == nil && len(batches) > 0 {
		return nil
	}
	// What is there may allow an entry that has since been refused.
	err = errors.Join(err, os.RemoveAll(s.dir))
	if s.state.tolerates(err) {
		return nil
	}
	return err
}

func (s Shelf) write(ctx context.Context, batches []Batch, name string, latest Archive) error {
	if len(batches) == 0 {
		return nil
	}
	// A private manifest is for its reader alone.
	for _, dir := range []string{filepath.Dir(s.dir), s.dir} {
		if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	path := filepath.Join(s.dir, indexName)
	unlock, err := lockFile(ctx, path)
	if err != nil {
		return err
	}
	defer unlock()

	// Only another process removes an archive that this one rests on, and it has then shelved newer evidence.
	isGone := func(b Batch) bool {
		_, err := os.Stat(filepath.Join(s.dir, b.Archive))
		return b.Archive != name && errors.Is(err, fs.ErrNotExist)
	}
	if batches = slices.DeleteFunc(slices.Clone(batches), isGone); len(batches) == 0 {
		return nil
	}
	isWanted := map[string]bool{}
	for _, b := range batches {
		isWanted[b.Archive] = true
	}
	if isWanted[name] {
		if err := writeArchive(filepath.Join(s.dir, name), latest); err != nil {
			return err
		}
	}
	data, err := json.Marshal(index{indexVersion, batches})
	if err != nil {
		return err
	}
	if err := atomicfile.Write(path, data); err != nil {
		return err
	}
	files, err := os.ReadDir(s.dir)
	for _, f := range files {
		if !isWanted[f.Name()] && f.Name() != indexName && !strings.HasSuffix(f.Name(), ".lock") {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, f.Name())))
		}
	}
	return err
}

// writeArchive leaves a whole file as it is. One that a crash cut short does not open, and is written again.
func writeArchive(path string, a Archive) error {
	if whole, err := zip.OpenReader(path); err == nil {
		return whole.Close()
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(f)
	return errors.Join(a.Write(w), w.Flush(), f.Close())
}

// Sweep removes the shelves and leaf files that nothing has been written to for some time.
func (st *State) Sweep(unused time.Duration) {
	_, _ = st.removeShelves(func(shelf fs.DirEntry) bool { // the next start tries again
		info, err := shelf.Info()
		return err == nil && time.Since(info.ModTime()) > unused
	})
}

// forgetFiles removes the shelves and leaf files whose names have a prefix.
func (st *State) forgetFiles(prefix string) (found bool, err error) {
	return st.removeShelves(func(shelf fs.DirEntry) bool { return strings.HasPrefix(shelf.Name(), prefix) })
}

func (st *State) removeShelves(picks func(fs.DirEntry) bool) (found bool, err error) {
	if st.path == "" {
		return false, nil
	}
	folder := evidenceFolder(st.path)
	shelves, _ := os.ReadDir(folder) // there may be none
	for _, shelf := range shelves {
		if picks(shelf) {
			found, err = true, errors.Join(err, os.RemoveAll(filepath.Join(folder, shelf.Name())))
		}
	}
	return found, err
}
