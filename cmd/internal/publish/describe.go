package publish

import (
	"archive/zip"
	"bytes"
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// The types of a skill, as ARD's conformance test names them.
const (
	skillText    = `text/markdown; profile="urn:air:agent-skills"`
	skillArchive = "application/agent-skills+zip"
)

// typesByExtension is fixed, since the system's table differs between machines.
var typesByExtension = map[string]string{
	".json": "application/json", ".yaml": "application/yaml", ".yml": "application/yaml", ".xml": "application/xml",
	".md": "text/markdown", ".txt": "text/plain", ".csv": "text/csv", ".html": "text/html",
	".pdf": "application/pdf", ".zip": "application/zip", ".gz": "application/gzip", ".wasm": "application/wasm",
}

// A description is what a file says of itself. Any of it may be empty.
type description struct {
	mediaType string
	// kind is the part of the identifier before the name.
	kind                          string
	name, title, summary, version string
	queries                       []string
}

// describe reads a file of a media type, or finds the type if that is "".
func describe(data []byte, fileName, mediaType string) (description, error) {
	doc, jsonErr := jsondoc.Parse(data)
	extension := strings.ToLower(path.Ext(fileName))
	if mediaType == "" && extension == ".json" && jsonErr != nil {
		return description{}, jsonErr
	}
	header, skillType := readSkill(data, fileName)
	mediaType = cmp.Or(mediaType, typeOfJSON(doc.Root), skillType, typesByExtension[extension], "application/octet-stream")

	d := description{mediaType: mediaType, kind: "file"}
	parsed := mediatype.Parse(mediaType)
	switch {
	case parsed.IsCard():
		if err := d.readCard(parsed, data, doc.Root); err != nil {
			return description{}, err
		}
	case parsed == mediatype.Catalog:
		d.kind = "catalog"
	case skillType != "":
		d.kind = "skill"
		d.name, d.title, d.summary = header.Name, header.Name, header.Description
		d.version = cmp.Or(header.Version, header.Metadata.Version)
	}
	d.name = slug(d.name)
	if d.name == "" && !strings.EqualFold(fileName, skillFile) { // every skill has that name
		d.name = slug(strings.TrimSuffix(fileName, path.Ext(fileName)))
	}
	return d, nil
}

// typeOfJSON tells a card or a manifest by its members, or returns "".
func typeOfJSON(root jsondoc.Value) string {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return root.Get(name) != "" })
	}
	isNamed := has("name", "serverInfo")
	switch {
	case root.Get("entries").IsArray() && has("specVersion", "host"):
		return string(mediatype.Catalog)
	case isNamed && (has("remotes", "serverInfo") || root.Get("packages").IsArray()),
		strings.Contains(root.Get("$schema").Text(), "modelcontextprotocol"):
		return string(mediatype.MCPCard)
	case isNamed && has("supportedInterfaces", "preferredTransport", "defaultInputModes"),
		isNamed && has("url") && has("skills", "protocolVersion") && !has("transport", "tools"):
		return string(mediatype.A2ACard)
	case isNamed && has("transport", "endpoint", "serverUrl"):
		return string(mediatype.MCPCard)
	}
	return ""
}

func (d *description) readCard(t mediatype.Type, data []byte, root jsondoc.Value) error {
	c, err := card.Read(t, data, "")
	if err != nil {
		return problem.Refused.Errorf("%w", err)
	}
	member := func(name string) string {
		return cmp.Or(root.Get(name).Text(), root.Get("serverInfo", name).Text())
	}
	d.kind = "mcp"
	d.name = path.Base("/" + member("name")) // a server's name is NAMESPACE/NAME
	d.title = cmp.Or(member("title"), strings.Trim(d.name, "/"))
	d.summary = member("description")
	d.version = c.Version
	if t == mediatype.A2ACard {
		d.kind = "agent"
		d.name, d.title = member("name"), member("name")
	}
	for skill := range root.Get("skills").Elements() {
		d.queries = append(d.queries, skill.Get("examples").Texts()...)
	}
	for _, list := range []string{"skills", "tools"} {
		for item := range root.Get(list).Elements() {
			d.queries = append(d.queries, item.Get("description").Text())
		}
	}
	return nil
}

// A skillHeader is the front matter of a SKILL.md.
type skillHeader struct {
	Name, Description, Version string
	Metadata                   struct{ Version string }
}

const skillFile = "SKILL.md"

// readSkill returns the header and media type of a skill. The type is "" for any other file.
func readSkill(data []byte, fileName string) (skillHeader, string) {
	if strings.EqualFold(path.Ext(fileName), ".md") {
		header := readFrontMatter(data)
		if strings.EqualFold(fileName, skillFile) || (header.Name != "" && header.Description != "") {
			return header, skillText
		}
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return skillHeader{}, ""
	}
	for _, member := range archive.File {
		if path.Base(member.Name) == skillFile && strings.Count(member.Name, "/") <= 1 {
			return readArchivedHeader(member), skillArchive
		}
	}
	return skillHeader{}, ""
}

func readArchivedHeader(member *zip.File) skillHeader {
	content, err := member.Open()
	if err != nil {
		return skillHeader{}
	}
	defer content.Close()
	data, _ := limit.Card.ReadAll(content) // what cannot be read has no header
	return readFrontMatter(data)
}

// readFrontMatter returns as much of a header as can be read.
func readFrontMatter(data []byte) skillHeader {
	var header skillHeader
	lines, _ := text.Lines(data)
	rest, opens := bytes.CutPrefix(lines, []byte("---\n"))
	matter, _, closes := bytes.Cut(rest, []byte("\n---\n"))
	if opens && closes && int64(len(matter)) <= limit.Config.Max {
		_ = yaml.Unmarshal(matter, &header)
	}
	return header
}

var notInName = regexp.MustCompile(`[^a-z0-9._]+`)

// slug returns a name in the characters that ARD allows in an identifier.
func slug(name string) string {
	return strings.Trim(notInName.ReplaceAllString(strings.ToLower(name), "-"), "-._")
}

// representativeQueries returns up to five, from the file's own words.
func (d description) representativeQueries() []string {
	const most, longest = 5, 200
	candidates := append(slices.Clone(d.queries), d.summary, d.title, d.name+" "+d.kind)
	var queries []string
	for _, candidate := range candidates {
		line, _, _ := strings.Cut(strings.TrimSpace(candidate), "\n")
		query := text.Shorten(line, longest)
		isFallback := candidate == d.title || candidate == d.name+" "+d.kind
		if query != "" && !slices.Contains(queries, query) && (!isFallback || len(queries) < 2) {
			queries = append(queries, query)
		}
	}
	return queries[:min(len(queries), most)]
}
