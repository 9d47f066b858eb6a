package publish

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// UnreleasedFolder is committed. It holds a copy of what init and add wrote into
// the site, until a release has logged it, since a build may delete the site before
// then. It is read only where the site lacks its manifest or its DID document.
const UnreleasedFolder = "ardsign.unreleased"

// entriesFolder holds one file for each entry that add wrote, so that git can merge
// them. The folder's other files have the paths that they have in the site.
const entriesFolder = "entries/"

// unreleased holds that folder's files by their paths.
type unreleased struct {
	files map[string][]byte
	// unsaved lists those that are not on the disk yet.
	unsaved []string
}

func (u *unreleased) put(name string, data []byte) {
	u.files[name] = data
	u.unsaved = append(u.unsaved, name)
}

func (u *unreleased) putEntry(e *catalog.Entry) {
	_, rest, _ := strings.Cut(strings.TrimPrefix(e.Identifier(), "urn:air:"), ":")
	_, sum, _ := strings.Cut(string(catalog.Sum([]byte(e.Identifier()+" "+e.Type()))), ":")
	u.put(entriesFolder+slug(rest)+"-"+sum[:8]+".json", jsondoc.Of(e).Indent())
}

func (p *Project) unreleasedPath(name string) string {
	return filepath.Join(p.Dir, UnreleasedFolder, filepath.FromSlash(name))
}

func (p *Project) readUnreleased() (unreleased, error) {
	u := unreleased{files: map[string][]byte{}}
	err := fs.WalkDir(os.DirFS(p.unreleasedPath("")), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		u.files[name], err = limit.Artifact.ReadFile(p.unreleasedPath(name))
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return u, nil
	}
	return u, err
}

func (w *workspace) saveUnreleased() error {
	for _, name := range w.unreleased.unsaved {
		if err := w.scratch().Write(w.unreleasedPath(name), w.unreleased.files[name]); err != nil {
			return err
		}
	}
	w.unreleased.unsaved = nil
	return nil
}

func (w *workspace) unreleasedEntries() ([]jsondoc.Value, error) {
	var entries []jsondoc.Value
	for _, name := range slices.Sorted(maps.Keys(w.unreleased.files)) {
		if !strings.HasPrefix(name, entriesFolder) || !strings.HasSuffix(name, ".json") {
			continue
		}
		doc, err := jsondoc.Parse(w.unreleased.files[name])
		if err != nil {
			return nil, InFile(w.unreleasedPath(name), err)
		}
		entries = append(entries, doc.Root)
	}
	return entries, nil
}

// withUnreleased returns m with the entries that add has written since.
func (w *workspace) withUnreleased(m *catalog.Manifest) (*catalog.Manifest, error) {
	added, err := w.unreleasedEntries()
	if len(added) == 0 {
		return m, err
	}
	entries := slices.Collect(jsondoc.Of(m).Get("entries").Elements())
	for _, entry := range added {
		i := slices.IndexFunc(entries, func(listed jsondoc.Value) bool {
			isNamed := listed.Get("identifier").Text() == entry.Get("identifier").Text()
			return isNamed && (listed.Get("url") == entry.Get("url") || listed.Get("type") == entry.Get("type"))
		})
		if i < 0 {
			entries = append(entries, entry)
		} else {
			entries[i] = entry
		}
	}
	return withRoot(m, jsondoc.Of(m).Set("entries", jsondoc.Array(entries...)))
}

// warnOfUnreleased names each entry that add wrote, and that the site's own manifest has overruled.
func (w *workspace) warnOfUnreleased(m *catalog.Manifest) {
	added, _ := w.unreleasedEntries() // what cannot be read was not needed
	for _, entry := range added {
		identifier, version := entry.Get("identifier").Text(), entry.Get("version").Text()
		isListed := slices.ContainsFunc(m.Entries(), func(e *catalog.Entry) bool {
			return e.Identifier() == identifier && !card.Newer(version, e.Version())
		})
		isWithdrawn := func(record claims.Withdrawal) bool { return record.Covers(identifier, version) }
		if !isListed && !slices.ContainsFunc(claims.Withdrawals(m), isWithdrawn) {
			w.warnf("%s was added, but %s does not list it, and decides; if a build writes that file, list it there",
				strings.TrimSpace(identifier+" "+version), w.ManifestPath())
		}
	}
}
