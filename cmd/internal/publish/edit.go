package publish

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/sign"
)

// adoptedName is the manifest that init found, in the folder of the last release.
const adoptedName = "adopted.json"

// A manifestFile is a manifest as it was read. For an absent file only path is set.
type manifestFile struct {
	path     string
	data     []byte
	manifest *catalog.Manifest
}

func readManifestFile(path string) (manifestFile, error) {
	data, err := readIfPresent(path, limit.Manifest)
	if data == nil {
		return manifestFile{path: path}, err
	}
	m, err := catalog.Parse(data)
	if err != nil {
		return manifestFile{}, fmt.Errorf("%s: %w", path, err)
	}
	return manifestFile{path, data, m}, nil
}

// readSource returns ard.json, or ai-catalog.json if the site has only that.
func (p *Project) readSource() (manifestFile, error) {
	if !exists(p.wellKnown(manifestName)) && exists(p.wellKnown(catalogName)) {
		return readManifestFile(p.wellKnown(catalogName))
	}
	return readManifestFile(p.wellKnown(manifestName))
}

// lock keeps other commands from the state and the site's well-known files, and
// makes both folders. It clears what a killed command left.
func (p *Project) lock(ctx context.Context) (unlock func(), err error) {
	if err := p.makeState(); err != nil {
		return nil, err
	}
	unlockState, err := atomicfile.Lock(ctx, p.state(workingLog))
	if err != nil {
		return nil, err
	}
	leftovers, _ := filepath.Glob(p.state(scratchFolder, "*"))
	for _, path := range leftovers {
		_ = os.RemoveAll(path) // they are in nobody's way
	}

	if err := os.MkdirAll(p.wellKnown(""), 0o755); err != nil {
		unlockState()
		return nil, err
	}
	unlockSite, err := atomicfile.Lock(ctx, p.ManifestPath())
	if err != nil {
		unlockState()
		return nil, err
	}
	return func() {
		unlockSite()
		unlockState()
	}, nil
}

// An Editor returns a manifest with a change made to it.
type Editor func(*catalog.Manifest) (sign.Result, error)

// EditFile edits the manifest at path under a lock, and writes it back unless
// it has changed meanwhile.
func EditFile(ctx context.Context, path string, edit Editor) (sign.Result, error) {
	if _, err := os.Stat(path); err != nil {
		return sign.Result{}, &fs.PathError{Op: "open", Path: path, Err: errors.Unwrap(err)}
	}
	unlock, err := atomicfile.Lock(ctx, path)
	if err != nil {
		return sign.Result{}, err
	}
	defer unlock()

	data, err := limit.Manifest.ReadFile(path)
	if err != nil {
		return sign.Result{}, err
	}
	m, err := catalog.Parse(data)
	if err != nil {
		return sign.Result{}, fmt.Errorf("%s: %w", path, err)
	}
	result, err := edit(m)
	if err != nil || !result.Changed {
		return result, err
	}
	return result, atomicfile.Replace(path, data, result.Text)
}

// Edit is [EditFile] for the project's manifest. If a build has rewritten the
// file, the edit is made to what the project had, so that it can also remove
// something. A copy is kept, so that the next build does not undo it.
func (p *Project) Edit(ctx context.Context, path string, edit Editor) (sign.Result, error) {
	unlock, err := p.lock(ctx)
	if err != nil {
		return sign.Result{}, err
	}
	defer unlock()
	file, err := readManifestFile(path)
	if err != nil {
		return sign.Result{}, err
	}
	m, _, err := p.current(file.manifest)
	if err != nil {
		return sign.Result{}, err
	}
	if m == nil {
		return sign.Result{}, p.noManifest()
	}
	result, err := edit(m)
	if err != nil || !result.Changed {
		return result, err
	}
	result.Text, err = p.save(file, result.Text)
	return result, err
}

// current returns the site's manifest with all that the state knows and a
// build has lost. It is nil if neither has a manifest.
func (p *Project) current(inSite *catalog.Manifest) (*catalog.Manifest, []sign.Note, error) {
	m, notes, err := p.withEdits(inSite)
	if err != nil {
		return nil, nil, err
	}
	released, err := readManifestFile(p.state(releasedFolder, manifestName))
	switch {
	case err != nil:
		return nil, nil, err
	case m == nil && released.manifest == nil:
		adopted, err := readManifestFile(p.state(releasedFolder, adoptedName))
		return adopted.manifest, nil, err
	case m == nil:
		return released.manifest, nil, nil
	case released.manifest == nil || !lastSigned(m).Before(lastSigned(released.manifest)):
		return m, notes, nil
	}
	m, more, err := p.carryOver(m, released.manifest)
	return m, append(notes, more...), err
}

// withEdits returns m, which may be nil, with the edits that have not been released.
func (p *Project) withEdits(m *catalog.Manifest) (*catalog.Manifest, []sign.Note, error) {
	edited, err := readManifestFile(p.state(editedFolder, manifestName))
	switch {
	case err != nil:
		return nil, nil, err
	case edited.manifest == nil:
		return m, nil, nil
	case m == nil:
		return edited.manifest, nil, nil
	}

	// The file may be that very edit, perhaps changed by hand since.
	name := claims.ReadPending(jsondoc.Of(m)).Edit
	if name != "" && name == claims.ReadPending(jsondoc.Of(edited.manifest)).Edit {
		return m, nil, nil
	}
	return p.carryOver(m, edited.manifest)
}

func (p *Project) carryOver(m, previous *catalog.Manifest) (*catalog.Manifest, []sign.Note, error) {
	result, err := sign.CarryOver(m, previous, p.Domain)
	if err != nil {
		return nil, nil, err
	}
	m, err = catalog.Parse(result.Text)
	return m, result.Notes, err
}

// save writes an edited manifest over file, and keeps a copy. It returns what it wrote.
func (p *Project) save(file manifestFile, text []byte) ([]byte, error) {
	doc, err := jsondoc.Parse(text)
	if err != nil {
		return nil, err
	}
	pending := claims.ReadPending(doc.Root)
	pending.Edit = rand.Text()
	text, err = doc.Render(pending.Write(doc.Root))
	if err != nil {
		return nil, err
	}
	if err := atomicfile.Replace(file.path, file.data, text); err != nil {
		return nil, err
	}
	return text, p.scratch().Write(p.state(editedFolder, manifestName), text)
}

// ToSign returns m with all that a build has lost, for signing outside a release.
// A later release takes a newly signed entry to be complete.
func (p *Project) ToSign(m *catalog.Manifest) (*catalog.Manifest, []sign.Note, error) {
	return p.current(m)
}

// Signed records that what [Project.ToSign] returned has been signed. It holds
// all edits so far, and takes the place of their copy.
func (p *Project) Signed(text []byte) error {
	edited, err := readManifestFile(p.state(editedFolder, manifestName))
	if edited.manifest == nil {
		return err
	}
	doc, err := jsondoc.Parse(text)
	if err != nil {
		return err
	}
	// The log still has the withdrawals that were undone, and signing drops their record.
	undone := claims.ReadPending(jsondoc.Of(edited.manifest)).Undone
	return p.scratch().Write(edited.path, claims.Pending{Undone: undone}.Write(doc.Root).Indent())
}
