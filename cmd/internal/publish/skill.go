package publish

import (
	"bytes"
	"cmp"
	"regexp"
	"unicode/utf8"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/yamldoc"
)

const skillFile = "SKILL.md"

// The types of a skill, as ARD's conformance test names them.
const (
	skillText = `text/markdown; profile="urn:air:agent-skills"`
	skillZip  = "application/agent-skills+zip"
	skillGzip = "application/agent-skills+gzip"
)

// The bounds that Agent Skills sets, in characters.
const (
	longestSkillName        = 64
	longestSkillDescription = 1024
)

const frontMatterShape = `a skill starts with the lines "---", "name: NAME", "description: TEXT" and "---"`

var (
	frontMatterFormat = yamldoc.Format{Shape: frontMatterShape, Values: limit.ConfigValues}
	validSkillName    = regexp.MustCompile(`^[\p{Ll}\p{Lo}\p{N}]+(-[\p{Ll}\p{Lo}\p{N}]+)*$`)
	skillKeys         = regexp.MustCompile(`(?m)^(name|description):`)
)

// frontMatter returns the YAML at the start of a Markdown file. It includes the
// opening line, so that the parser counts lines as the file does.
func frontMatter(data []byte) ([]byte, error) {
	if _, err := text.DecodeSettings(data); err != nil {
		return nil, err
	}
	lines, _ := text.Lines(data)
	if !bytes.HasPrefix(lines, []byte("---\n")) {
		return nil, problem.BadInput.Errorf("line 1: there is no front matter").WithHint(frontMatterShape)
	}
	matter, _, isClosed := bytes.Cut(lines, []byte("\n---\n"))
	if !isClosed {
		return nil, problem.BadInput.Errorf("line 1: the front matter has no end").WithHint(frontMatterShape)
	}
	return matter, limit.Config.Check(int64(len(matter)))
}

// hasSkillHeader reports whether a Markdown file means to be a skill, even if its YAML is broken.
func hasSkillHeader(data []byte) bool {
	matter, _ := frontMatter(data)
	return len(skillKeys.FindAll(matter, 2)) == 2
}

// readSkill reads the front matter of a SKILL.md. Its errors name a line.
func (d *description) readSkill(data []byte) error {
	matter, err := frontMatter(data)
	if err != nil {
		return err
	}
	header, err := frontMatterFormat.Load(matter)
	if err != nil && !bytes.Contains(matter, []byte(":")) {
		return missingSkillKey("name") // the parser names no line for what is empty, or no mapping
	}
	if err != nil {
		return err
	}
	if err := header.Pairs("the front matter", d.readSkillKey); err != nil {
		return err
	}
	if d.name == "" {
		return missingSkillKey("name")
	}
	if d.summary == "" {
		return missingSkillKey("description")
	}
	d.title = d.name
	return nil
}

func missingSkillKey(key string) error {
	return problem.BadInput.Errorf("line 1: the front matter has no %s", key).WithHint(frontMatterShape)
}

func (d *description) readSkillKey(key, value yamldoc.Node) (err error) {
	switch key.Value {
	case "name":
		d.name, err = value.Text("name")
		if !validSkillName.MatchString(d.name) || utf8.RuneCountInString(d.name) > longestSkillName {
			d.warnf("line %d: clients may refuse a name that is not up to %d lower-case letters, digits and hyphens",
				key.Line, longestSkillName)
		}
	case "description":
		d.summary, err = value.Text("description")
		if utf8.RuneCountInString(d.summary) > longestSkillDescription {
			d.warnf("line %d: clients may refuse a description of over %d characters", key.Line, longestSkillDescription)
		}
	case "version":
		d.version, err = value.Text("version")
	case "metadata":
		if !value.IsEmpty() {
			err = value.Pairs("metadata", d.readSkillMetadata)
		}
	}
	return err
}

func (d *description) readSkillMetadata(key, value yamldoc.Node) error {
	if key.Value != "version" {
		return nil
	}
	version, err := value.Text("version")
	d.version = cmp.Or(d.version, version)
	return err
}
