package publish

import (
	"context"
	"fmt"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
)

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

// readSource returns the one of the two well-known names that the publisher or its
// build writes. That is ard.json, unless only the other has changed since a release.
func (w *workspace) readSource() (manifestFile, error) {
	ard, err := readManifestFile(w.wellKnown(manifestName))
	if err != nil {
		return manifestFile{}, err
	}
	other, err := readManifestFile(w.wellKnown(catalogName))
	switch {
	case err != nil:
		return manifestFile{}, err
	case other.manifest == nil || w.history.has(other.manifest) && ard.manifest != nil:
		return ard, nil
	case ard.manifest == nil || w.history.has(ard.manifest):
		return other, nil
	}
	return ard, nil
}

// entriesOf returns the manifest that says which entries there are. If a build has
// deleted it, those are the last release's and the ones that were added since.
func (w *workspace) entriesOf(ctx context.Context, source manifestFile) (*catalog.Manifest, error) {
	if source.manifest != nil {
		return source.manifest, nil
	}
	if err := w.askLive(ctx); err != nil {
		return nil, err
	}
	text := w.unreleased.files[firstManifest]
	if w.history.last != nil {
		text = []byte(w.history.last.Text())
	}
	if text == nil {
		return nil, w.noManifest()
	}
	m, err := catalog.Parse(text)
	if err != nil {
		return nil, InFile(w.unreleasedPath(firstManifest), err)
	}
	return w.withUnreleased(m)
}

// current returns the site's manifest file, and [workspace.entriesOf] it.
func (w *workspace) current(ctx context.Context) (manifestFile, *catalog.Manifest, error) {
	file, err := w.readSource()
	if err != nil {
		return file, nil, err
	}
	m, err := w.entriesOf(ctx, file)
	return file, m, err
}

func (p *Project) noManifest() error {
	return problem.BadInput.Errorf("there is no manifest at %s", p.ManifestPath()).
		WithHint("build the site first, or list something with ardsign add")
}

// withRoot returns m with an edited root, in the layout that it had.
func withRoot(m *catalog.Manifest, root jsondoc.Value) (*catalog.Manifest, error) {
	if root == jsondoc.Of(m) {
		return m, nil
	}
	text, err := jsondoc.Document{Text: m.Text(), Root: jsondoc.Of(m)}.Render(root)
	if err != nil {
		return nil, err
	}
	return catalog.Parse(text)
}

// An entryEditor returns an entry's JSON, edited. An absent value removes the entry.
type entryEditor func(e *catalog.Entry, entry jsondoc.Value) (jsondoc.Value, error)

// editEntries returns m with each entry that the project publishes edited, those of its inline manifests too.
func (p *Project) editEntries(m *catalog.Manifest, edit entryEditor) (*catalog.Manifest, error) {
	root, err := p.editDocument(tree.Inline(m), edit)
	if err != nil {
		return nil, err
	}
	return withRoot(m, root)
}

func (p *Project) editDocument(doc *tree.Document, edit entryEditor) (jsondoc.Value, error) {
	var entries []jsondoc.Value
	isChanged := false
	for _, e := range doc.Listed {
		entry := jsondoc.Of(e)
		// Another publisher's manifest is entered only if that breaks no digest.
		if e.Nested != nil && (e.Publisher() == p.Domain || e.Digest() == "") {
			data, err := p.editDocument(e.Nested, edit)
			if err != nil {
				return "", err
			}
			entry = entry.Set("data", data)
		}
		if e.Publisher() == p.Domain && e.Err() == nil {
			var err error
			entry, err = edit(e.Entry, entry)
			if err != nil {
				return "", fmt.Errorf("%s: %w", e.Identifier(), err)
			}
		}
		isChanged = isChanged || entry != jsondoc.Of(e)
		if entry != jsondoc.Absent {
			entries = append(entries, entry)
		}
	}
	if !isChanged {
		return jsondoc.Of(doc), nil
	}
	return jsondoc.Of(doc).Set("entries", jsondoc.Array(entries...)), nil
}

// ownEntries returns the entries of m that the project publishes, by identifier.
func (p *Project) ownEntries(m *catalog.Manifest) map[string][]*catalog.Entry {
	entries := map[string][]*catalog.Entry{}
	for _, e := range tree.Inline(m).AllEntries() {
		if e.Publisher() == p.Domain {
			entries[e.Identifier()] = append(entries[e.Identifier()], e)
		}
	}
	return entries
}

// identifiersIn returns the identifiers that m lists or withdraws.
func identifiersIn(m *catalog.Manifest) map[string]bool {
	identifiers := map[string]bool{}
	for e := range tree.Inline(m).All() {
		identifiers[e.Identifier()] = true
	}
	for _, w := range claims.Withdrawals(m) {
		identifiers[w.Identifier] = true
	}
	return identifiers
}

func lastSigned(m *catalog.Manifest) time.Time { return claims.LastSigned(jsondoc.Of(m)) }

func isSameJSON(a, b []byte) bool {
	x, errA := jsondoc.Parse(a)
	y, errB := jsondoc.Parse(b)
	return errA == nil && errB == nil && jsondoc.Equal(x.Root, y.Root)
}
