package publish

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/paths"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/sign"
)

// AddOptions say what to list. All but Source come from the file if they are empty.
type AddOptions struct {
	// Source is a file, the URL of one, or the URL of a live MCP server.
	Source string
	// Name ends the identifier.
	Name, Type, Version, Description string
	// Queries are what someone might ask a registry in order to find it.
	Queries []string
	// HTTPClient reaches Source.
	HTTPClient *http.Client
	// Secrets has the headers for a live server. Its card gets the names, and never the values.
	Secrets credential.Secrets
}

// Added describes an entry that add wrote.
type Added struct {
	Manifest   string `json:"manifest"`
	Identifier string `json:"identifier"`
	Type       string `json:"type"`
	Version    string `json:"version,omitempty"`
	URL        string `json:"url"`
	// New is false if the entry was listed already, and Changed if it stays as it was.
	New     bool `json:"new"`
	Changed bool `json:"changed"`
	// Files are those that were written into the site.
	Files []string    `json:"files"`
	Notes []sign.Note `json:"notes"`
}

// An artifact is what an entry is about to describe.
type artifact struct {
	description
	data []byte
	// url is where it is served already. If that is "", add writes it into the
	// site, under a name that ends in extension.
	url, extension string
	// tools is a live server's list, or nil.
	tools *toollist.List
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]*(:[A-Za-z0-9_][A-Za-z0-9._-]*)*$`)

// Add lists a file or a live MCP server in the manifest, or brings its entry up
// to date. A file from outside the site is copied into it. Nothing is signed.
func (p *Project) Add(ctx context.Context, network Network, o AddOptions) (*Added, error) {
	if o.Name != "" && !validName.MatchString(o.Name) {
		return nil, problem.BadInput.Errorf("%q cannot end an identifier", o.Name).
			WithHint("give %s only letters, digits, dots, hyphens and underscores", option.EntryName)
	}
	if o.Type != "" && !mediatype.IsValid(o.Type) {
		return nil, problem.BadInput.Errorf("%q is not a media type", o.Type).
			WithHint("give %s one such as application/mcp-server-card+json", option.Type)
	}
	read := p.readFile
	if strings.Contains(o.Source, "://") {
		read = p.readRemote
	}
	art, err := read(ctx, o)
	if err != nil {
		return nil, err
	}
	if art.name == "" && o.Name == "" {
		return nil, problem.BadInput.Errorf("no name for an identifier can be read from %s", o.Source).
			WithHint("give one with %s; a skill has its name in YAML front matter", option.EntryName)
	}

	a := &adder{Project: p, AddOptions: o, artifact: art, files: map[string][]byte{}}
	result, err := p.edit(ctx, network, func(w *workspace) error { return a.add(ctx, w) })
	a.added.Notes = append(result.Notes, a.added.Notes...)
	return &a.added, err
}

func (p *Project) readFile(_ context.Context, o AddOptions) (artifact, error) {
	path := o.Source
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return artifact{}, problem.BadInput.Errorf("%s is a folder, and an entry pins one file", path).
			WithHint("name a file in it, such as %s, or a zip archive of it", skillFile)
	}
	data, err := limit.Artifact.ReadFile(path)
	if err != nil {
		return artifact{}, err
	}
	if err := leak.Check(path, data); err != nil {
		return artifact{}, err
	}
	d, err := describe(data, filepath.Base(path), o.Type)
	if err != nil {
		return artifact{}, fmt.Errorf("%s: %w", path, err)
	}

	art := artifact{description: d, data: data, extension: strings.ToLower(filepath.Ext(path))}
	name, err := filepath.Rel(paths.Real(p.Site), paths.Real(path))
	if err == nil && filepath.IsLocal(name) {
		art.url = p.URL(escapePath(filepath.ToSlash(name)))
	}
	if art.url == p.wellKnownURL(manifestName) || art.url == p.wellKnownURL(catalogName) {
		return artifact{}, problem.BadInput.Errorf("%s is the manifest, which cannot list itself", path)
	}
	return art, nil
}

// An adder is one call of [Project.Add], once the artifact has been read.
type adder struct {
	*Project
	AddOptions
	artifact artifact
	// files holds what is to be written, by its path in the site.
	files map[string][]byte
	added Added
}

func (a *adder) warnf(format string, args ...any) {
	note := sign.Note{Warning: true, Entry: a.added.Identifier, Message: fmt.Sprintf(format, args...)}
	a.added.Notes = append(a.added.Notes, note)
}

// list returns m with the artifact's entry in it.
func (a *adder) list(m *catalog.Manifest) (*catalog.Manifest, error) {
	art := a.artifact
	rest := cmp.Or(a.Name, art.name)
	if !strings.Contains(rest, ":") {
		rest = art.kind + ":" + rest
	}
	a.added.Identifier = "urn:air:" + a.Domain + ":" + rest
	a.added.Type = art.mediaType
	a.added.Version = cmp.Or(a.Version, art.version)
	a.added.URL = art.url
	if art.url == "" {
		name := a.pathFor(art.extension)
		a.files[name] = art.data
		a.added.URL = a.URL(escapePath(name))
	}

	i, err := a.findEntry(m)
	if err != nil {
		return nil, err
	}
	entries := slices.Collect(jsondoc.Of(m).Get("entries").Elements())
	if i < 0 {
		a.added.New = true
		entries = append(entries, a.fillEntry(jsondoc.Absent))
	} else {
		a.continueEntry(m.Entries()[i])
		entries[i] = a.fillEntry(entries[i])
	}
	for _, w := range claims.Withdrawals(m) {
		if w.Covers(a.added.Identifier, a.added.Version) {
			return nil, problem.Refused.Errorf("%s is withdrawn: %s", strings.TrimSpace(w.Identifier+" "+w.Version), w.Reason).
				WithHint("give it another version or name, or undo the withdrawal with ardsign withdraw")
		}
	}
	if i >= 0 && entries[i] == jsondoc.Of(m.Entries()[i]) {
		return m, nil
	}
	return withRoot(m, jsondoc.Of(m).Set("entries", jsondoc.Array(entries...)).Without("signature"))
}

// pathFor returns where in the site add keeps a file of the entry.
func (a *adder) pathFor(suffix string) string {
	rest := strings.TrimPrefix(a.added.Identifier, "urn:air:"+a.Domain+":")
	return addedFolder + "/" + strings.ReplaceAll(rest, ":", "/") + suffix
}

// findEntry returns the index of the entry to bring up to date, or -1.
func (a *adder) findEntry(m *catalog.Manifest) (int, error) {
	var named []int
	for i, e := range m.Entries() {
		isNamed := e.Identifier() == a.added.Identifier
		isAtURL := e.Publisher() == a.Domain && origin.URL(e.URL()) == origin.URL(a.added.URL)
		if isAtURL && (isNamed || a.Name == "") {
			return i, nil
		}
		if isNamed {
			named = append(named, i)
		}
	}
	switch {
	case len(named) == 0:
		return -1, nil
	case len(named) == 1 && a.Name != "":
		return named[0], nil
	case len(named) == 1:
		return 0, problem.Refused.Errorf("%s is listed already, with another artifact", a.added.Identifier).
			WithHint("to replace that, say so with %s %s; to list both, give another name",
				option.EntryName, a.artifact.name)
	}
	return 0, problem.Refused.Errorf("%s is listed in several versions", a.added.Identifier).
		WithHint("edit its entries in %s, or give another %s", a.added.Manifest, option.EntryName)
}

// continueEntry keeps what the listed entry says and the artifact does not.
func (a *adder) continueEntry(old *catalog.Entry) {
	a.added.Identifier = old.Identifier()
	a.added.Version = cmp.Or(a.added.Version, old.Version())
	// The entry may spell the artifact's type in its own way.
	isSameType := mediatype.Parse(old.Type()) == mediatype.Type(a.added.Type)
	if a.Type == "" && (a.artifact.kind == "file" || isSameType) {
		a.added.Type = old.Type()
	}
	isReleased := slices.ContainsFunc(claims.OfEntry(old), func(t claims.TrustManifest) bool { return t.Subject != "" })
	isChanged := old.Digest() != "" && !old.Digest().Matches(a.artifact.data)
	if isReleased && isChanged && old.Version() == a.added.Version {
		a.warnf("the artifact changed and its version did not, so monitors will raise artifact_changed; "+
			"give it a new version, in the file or with %s", option.Version)
	}
}

// fillEntry leaves the text that an entry has, since the publisher may have written it.
func (a *adder) fillEntry(entry jsondoc.Value) jsondoc.Value {
	art := a.artifact
	art.title = cmp.Or(art.title, a.Name, art.name)
	art.summary = cmp.Or(a.Description, entry.Get("description").Text(), art.summary)
	hasher := catalog.Digest(entry.Get("digest").Text()).Hasher()
	_, _ = hasher.Write(art.data)

	entry = entry.
		SetText("identifier", a.added.Identifier).
		SetText("displayName", cmp.Or(entry.Get("displayName").Text(), art.title)).
		SetText("type", a.added.Type).
		SetText("version", a.added.Version).
		SetText("description", art.summary).
		Without("data").
		SetText("url", a.added.URL).
		SetText("digest", string(hasher.Digest()))

	queries := a.Queries
	if len(queries) == 0 && entry.Get("representativeQueries") != "" {
		return entry
	}
	if len(queries) == 0 {
		queries = art.representativeQueries()
	}
	var list []jsondoc.Value
	for _, query := range queries {
		list = append(list, jsondoc.String(query))
	}
	if jsondoc.Equal(entry.Get("representativeQueries"), jsondoc.Array(list...)) {
		return entry
	}
	return entry.Set("representativeQueries", jsondoc.Array(list...))
}
