package publish

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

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

// entriesFolder holds one [addedEntry] for each entry that add wrote, so that git can merge
// them. The folder's other files have the paths that they have in the site.
const entriesFolder = "entries/"

// These hold the manifest and the DID document that a first release starts from.
const (
	firstManifest = wellKnown + "/" + manifestName
	firstDID      = wellKnown + "/" + didName
)

// An addedEntry is an entry with its files, by their paths in the site. Those are in base64,
// or git would take their removal here, and their arrival in the log, for a move.
type addedEntry struct {
	Entry jsondoc.Value     `json:"entry"`
	Files map[string][]byte `json:"files,omitempty"`
}

// unreleased holds that folder's files by their paths.
type unreleased struct {
	files map[string][]byte
	// entries are those of entriesFolder, by the same paths.
	entries map[string]addedEntry
	// unsaved lists those that are not on the disk yet.
	unsaved []string
}

func (u *unreleased) put(name string, data []byte) {
	u.files[name] = data
	u.unsaved = append(u.unsaved, name)
}

func (u *unreleased) putEntry(e *catalog.Entry, files map[string][]byte) error {
	_, rest, _ := strings.Cut(strings.TrimPrefix(e.Identifier(), "urn:air:"), ":")
	_, sum, _ := strings.Cut(string(catalog.Sum([]byte(e.Identifier()+" "+e.Type()))), ":")
	name := entriesFolder + slug(rest) + "-" + sum[:8] + ".json"
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(_ string, data []byte) bool { return int64(len(data)) > limit.Unreleased.Max })
	u.entries[name] = addedEntry{jsondoc.Of(e), files}
	data, err := jsondoc.Pretty(u.entries[name])
	u.put(name, data)
	return err
}

// added returns the entries that add has written, in the order of their files.
func (u *unreleased) added() (entries []jsondoc.Value) {
	for _, name := range slices.Sorted(maps.Keys(u.entries)) {
		entries = append(entries, u.entries[name].Entry)
	}
	return entries
}

// file returns the bytes that add has written at a path in the site, or nil.
func (u *unreleased) file(name string) []byte {
	for _, added := range u.entries {
		if data := added.Files[name]; data != nil {
			return data
		}
	}
	return nil
}

func (p *Project) unreleasedPath(name string) string {
	return filepath.Join(p.Dir, UnreleasedFolder, filepath.FromSlash(name))
}

func (p *Project) readUnreleased() (unreleased, error) {
	u := unreleased{files: map[string][]byte{}, entries: map[string]addedEntry{}}
	err := fs.WalkDir(os.DirFS(p.unreleasedPath("")), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		u.files[name], err = limit.Manifest.ReadFile(p.unreleasedPath(name))
		if err != nil || !strings.HasPrefix(name, entriesFolder) || !strings.HasSuffix(name, ".json") {
			return err
		}
		var added addedEntry
		doc, err := jsondoc.Parse(u.files[name])
		if err == nil {
			err = json.Unmarshal([]byte(doc.Root), &added)
		}
		u.entries[name] = added
		return InFile(p.unreleasedPath(name), err)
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

// withUnreleased returns m with the entries that add has written since.
func (w *workspace) withUnreleased(m *catalog.Manifest) (*catalog.Manifest, error) {
	added := w.unreleased.added()
	if len(added) == 0 {
		return m, nil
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
	for _, entry := range w.unreleased.added() {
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
