package publish

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/cmd/internal/publish/skill"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// The kinds of artifact. Entries of different kinds may share a name.
const (
	kindMCP     = "mcp"
	kindAgent   = "agent"
	kindSkill   = "skill"
	kindCatalog = "catalog"
	kindFile    = "file"
)

func kindOf(mediaType string) string {
	switch parsed := mediatype.Parse(mediaType); {
	case parsed == mediatype.MCPCard:
		return kindMCP
	case parsed == mediatype.A2ACard:
		return kindAgent
	case parsed == mediatype.Catalog:
		return kindCatalog
	case strings.Contains(strings.ToLower(mediaType), "skill"): // sites spell a skill's type in many ways
		return kindSkill
	}
	return kindFile
}

// typesByExtension is fixed, since the system's table differs between machines.
var typesByExtension = map[string]string{
	".json": "application/json", ".yaml": "application/yaml", ".yml": "application/yaml", ".xml": "application/xml",
	".md": "text/markdown", ".txt": "text/plain", ".csv": "text/csv", ".html": "text/html",
	".pdf": "application/pdf", ".zip": "application/zip", ".gz": "application/gzip", ".tgz": "application/gzip",
	".tar": "application/x-tar", ".wasm": "application/wasm",
}

// A description is what a file says of itself. Any of it may be empty.
type description struct {
	mediaType, kind               string
	name, title, summary, version string
	queries                       []string
	// skill is set if the file is one.
	skill *skill.Skill
	// notes are what the publisher should know of the file.
	notes
}

// isSkillText reports whether the file is a skill's Markdown, which may link to other files.
func (d *description) isSkillText() bool {
	return d.skill != nil && d.skill.MediaType == skill.TextType
}

// describe reads a file of a media type, or finds the type if that is "". It
// refuses a secret, and a placeholder for a version. Its errors name source.
func describe(source string, data []byte, fileName, mediaType string) (description, error) {
	if err := leak.Check(source, data); err != nil {
		return description{}, err
	}
	d := description{mediaType: mediaType}
	if err := d.read(data, fileName); err != nil {
		return description{}, fmt.Errorf("%s: %w", source, err)
	}
	if err := card.CheckVersion(d.version); err != nil {
		return description{}, fmt.Errorf("%s: %w", source, err)
	}
	d.name = slug(d.name)
	if d.name == "" && !strings.EqualFold(fileName, skill.File) { // every skill has that name
		d.name = slug(strings.TrimSuffix(fileName, path.Ext(fileName)))
	}
	return d, nil
}

func (d *description) read(data []byte, fileName string) error {
	doc, jsonErr := jsondoc.Parse(data)
	extension := strings.ToLower(path.Ext(fileName))
	if d.mediaType == "" && extension == ".json" && jsonErr != nil {
		return jsonErr
	}
	d.mediaType = cmp.Or(d.mediaType, typeOfJSON(doc.Root))
	// Any file may be {"version": 1}, which is also an empty policy and an empty lock.
	isOnlyVersion := doc.Root.IsObject() && doc.Root.Without("version").IsEmpty()
	if d.mediaType == "" && !isOnlyVersion {
		d.mediaType = typeOfSetting(data, fileName)
	}
	d.kind = kindOf(d.mediaType)
	if isSetting(d.mediaType) {
		return d.checkSetting(data)
	}
	if d.kind == kindMCP || d.kind == kindAgent {
		return d.readCard(data, doc.Root)
	}

	var err error
	d.skill, err = skill.Read(data, fileName)
	if d.skill == nil {
		d.mediaType = cmp.Or(d.mediaType, typesByExtension[extension], "application/octet-stream")
		return err
	}
	d.mediaType, d.kind = cmp.Or(d.mediaType, d.skill.MediaType), kindSkill
	d.name, d.title, d.summary, d.version = d.skill.Name, d.skill.Name, d.skill.Description, d.skill.Version
	return err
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

// cardText returns a member of a card, which one draft keeps under "serverInfo".
func cardText(root jsondoc.Value, member string) string {
	return cmp.Or(root.Get(member).Text(), root.Get("serverInfo", member).Text())
}

func (d *description) readCard(data []byte, root jsondoc.Value) error {
	c, err := card.Read(mediatype.Parse(d.mediaType), data, "")
	if err != nil {
		return problem.Refused.Errorf("%w", err)
	}
	if err := card.CheckVersions(data); err != nil {
		return err
	}
	d.name = path.Base("/" + cardText(root, "name")) // a server's name is NAMESPACE/NAME
	d.title = cmp.Or(cardText(root, "title"), strings.Trim(d.name, "/"))
	d.summary = cardText(root, "description")
	d.version = c.Version
	if d.kind == kindAgent {
		d.name, d.title = cardText(root, "name"), cardText(root, "name")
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
