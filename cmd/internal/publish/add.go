package publish

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/cmd/internal/relay/credential"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/sign"
)

// AddOptions say what to list. All but Source come from the file if they are empty.
type AddOptions struct {
	// Source is a file, a skill's folder, the URL of a file, or the URL of a live MCP server.
	Source string
	// Name ends the identifier.
	Name, Type, Version, Description string
	// Queries are what someone might ask a registry in order to find it.
	Queries []string
	// HTTPClient reaches Source.
	HTTPClient *http.Client
	// Secrets has the headers for a live server. Its card gets the names, and never the values.
	Secrets credential.Secrets
	// SignIn says where OAuth tokens for a live server are stored. It may be nil.
	SignIn *credential.SignIn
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

// Add lists a file or a live MCP server in the manifest, or brings its entry up
// to date. A file from outside the site is copied into it. Nothing is signed.
func (p *Project) Add(ctx context.Context, network Network, o AddOptions) (*Added, error) {
	if o.Name != "" && !validName().MatchString(o.Name) {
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
			WithHint("give one with %s", option.EntryName)
	}
	if art.skill != nil {
		for _, warning := range art.skill.Warnings {
			art.warnf("%s", warning)
		}
	}

	a := &adder{Project: p, AddOptions: o, artifact: art, files: map[string][]byte{}}
	result, err := p.edit(ctx, network, func(w *workspace) error { return a.add(ctx, w) })
	a.added.Notes = slices.Concat(result.Notes, art.notes, a.notes)
	return &a.added, err
}

// An adder is one call of [Project.Add], once the artifact has been read.
type adder struct {
	*Project
	AddOptions
	artifact artifact
	// oldFile is where in the site add last put the entry's artifact, or "".
	oldFile string
	// files holds what is to be written, by its path in the site.
	files map[string][]byte
	// findFile returns a file that add wrote earlier, or nil.
	findFile func(address string, digest catalog.Digest) []byte
	added    Added
	notes
}

// list returns m with the artifact's entry in it.
func (a *adder) list(m *catalog.Manifest) (*catalog.Manifest, error) {
	old, err := a.findEntry(m)
	if err != nil {
		return nil, err
	}
	if err := a.identify(m, old); err != nil {
		return nil, err
	}
	if a.Version == "" && isSetting(a.added.Type) {
		a.added.Version = a.settingVersion(m, old)
	}
	if a.artifact.tools != nil {
		if err := a.writeCard(); err != nil {
			return nil, err
		}
	}
	if err := a.checkRelease(m); err != nil {
		return nil, err
	}
	if err := a.place(m, old); err != nil {
		return nil, err
	}

	entries := slices.Collect(jsondoc.Of(m).Get("entries").Elements())
	i := slices.Index(m.Entries(), old)
	if old == nil {
		i = len(entries)
		entries = append(entries, jsondoc.Absent)
	}
	entry := a.fillEntry(entries[i])
	if err := a.checkSecrets(entry); err != nil {
		return nil, err
	}
	if entry == entries[i] {
		return m, nil
	}
	entries[i] = entry
	return withRoot(m, jsondoc.Of(m).Set("entries", jsondoc.Array(entries...)).Without("signature"))
}

// identify settles the identifier, type and version. The old entry, if any, gives what the artifact does not.
func (a *adder) identify(m *catalog.Manifest, old *catalog.Entry) (err error) {
	a.added.Type = a.artifact.mediaType
	a.added.Version = cmp.Or(a.Version, a.artifact.version)
	a.added.New = old == nil
	if old == nil {
		a.added.Identifier, err = a.newIdentifier(m)
		return err
	}

	a.oldFile = a.addedFile(old)
	a.added.Identifier = old.Identifier()
	a.added.Version = cmp.Or(a.added.Version, old.Version())
	// The entry may spell the artifact's type in its own way.
	isSameType := mediatype.Parse(old.Type()) == mediatype.Type(a.added.Type)
	if a.Type == "" && (a.artifact.kind == kindFile || isSameType) {
		a.added.Type = old.Type()
	}
	return nil
}

// checkRelease refuses a version that is a placeholder, or that m withdraws.
func (a *adder) checkRelease(m *catalog.Manifest) error {
	if err := card.CheckVersion(a.added.Version); err != nil {
		return problem.BadInput.Errorf("%v", err).WithHint("give the real one with %s", option.Version)
	}
	// An identifier that states the kind is this artifact's, even if its entry now has another.
	withKind := a.identifiers(a.artifact.kind)[1:]
	for _, w := range claims.Withdrawals(m) {
		isSameRelease := w.Version != "" && w.Version == a.added.Version && slices.Contains(withKind, w.Identifier)
		if isSameRelease || w.Covers(a.added.Identifier, a.added.Version) {
			other := "version"
			if w.Version == "" {
				other = "name"
			}
			return problem.Refused.Errorf("%s is withdrawn: %s", strings.TrimSpace(w.Identifier+" "+w.Version), w.Reason).
				WithHint("give it another %s, or end the withdrawal with ardsign withdraw --undo", other)
		}
	}
	return nil
}

// place settles the entry's URL, and the file that is to be written for it.
func (a *adder) place(m *catalog.Manifest, old *catalog.Entry) error {
	if old != nil {
		if err := a.checkSameServer(old); err != nil {
			return err
		}
		a.warnIfUnversioned(old)
	}
	a.added.URL = a.artifact.url
	if a.artifact.url != "" {
		return nil
	}
	name := a.pathFor(a.artifact.extension)
	a.added.URL = a.URL(escapePath(name))
	if name != a.oldFile && linkedURLs(m)[a.added.URL] != "" {
		return a.fileTaken(name)
	}
	a.files[name] = a.artifact.data
	return nil
}

func (a *adder) fileTaken(name string) error {
	return problem.Refused.Errorf("%s is another entry's file, so it is not overwritten", a.inSite(name)).
		WithHint("give another %s", option.EntryName)
}

func (a *adder) warnIfUnversioned(old *catalog.Entry) {
	isReleased := slices.ContainsFunc(claims.OfEntry(old), func(t claims.TrustManifest) bool { return t.Subject != "" })
	isChanged := old.Digest() != "" && !old.Digest().Matches(a.artifact.data)
	if isReleased && isChanged && old.Version() == a.added.Version {
		a.warnf("the artifact changed and its version did not, so monitors will raise artifact_changed; "+
			"give it a new version, in the file or with %s", option.Version)
	}
}

// checkSecrets checks what add itself writes. A file was checked when it was read.
func (a *adder) checkSecrets(entry jsondoc.Value) error {
	if tools := a.artifact.tools; tools != nil {
		if name := a.echoedHeader(slices.Concat(a.artifact.data, tools.JSON(), []byte(entry))); name != "" {
			return problem.BadInput.Errorf("%s repeats the value of the header %s, which would be published", a.Source, name).
				WithHint("have the server leave it out of its description and its tools")
		}
		if err := leak.Check("the card of "+a.Source, a.artifact.data); err != nil {
			return err
		}
		if err := leak.Check("the tool list of "+a.Source, tools.JSON()); err != nil {
			return err
		}
	}
	return leak.Check("the entry "+a.added.Identifier, []byte(entry))
}

// echoedHeader returns the name of a header whose value is in published, or "".
// A short word, such as Bearer, is no secret.
func (a *adder) echoedHeader(published []byte) string {
	const shortestSecret = 8
	for name, values := range a.Secrets.Header {
		for _, word := range strings.Fields(strings.Join(values, " ")) {
			if len(word) >= shortestSecret && bytes.Contains(published, []byte(word)) {
				return name
			}
		}
	}
	return ""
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
