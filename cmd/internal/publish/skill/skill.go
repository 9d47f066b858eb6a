// Package skill reads an Agent Skill from its Markdown or its archive, and packs one from its folder.
package skill

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/yamldoc"
)

// File is the name of a skill's main file.
const File = "SKILL.md"

// The types of a skill, as ARD's conformance test names them.
const (
	TextType = `text/markdown; profile="urn:air:agent-skills"`
	ZipType  = "application/agent-skills+zip"
	GzipType = "application/agent-skills+gzip"
)

// The bounds that Agent Skills sets, in characters.
const (
	longestName        = 64
	longestDescription = 1024
)

const frontMatterShape = `a skill starts with the lines "---", "name: NAME", "description: TEXT" and "---"`

var (
	frontMatterFormat = yamldoc.Format{Shape: frontMatterShape, Values: limit.ConfigValues}
	validName         = lazy.Regexp(`^[\p{Ll}\p{Lo}\p{N}]+(-[\p{Ll}\p{Lo}\p{N}]+)*$`)
	headerKeys        = lazy.Regexp(`(?m)^(name|description):`)
)

// A Skill is what its front matter says, and the file that holds it.
type Skill struct {
	Name, Description, Version string
	MediaType                  string
	Data                       []byte
	// Packed lists the files that [Skill.Pack] put in Data.
	Packed []string
	// Warnings are what the publisher should know of it.
	Warnings []string
}

func (s *Skill) warnf(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// Read returns the skill in a file, or nil if it holds none.
func Read(data []byte, fileName string) (*Skill, error) {
	s := &Skill{MediaType: TextType, Data: data}
	if isMarkdown(fileName) && (strings.EqualFold(fileName, File) || hasHeader(data)) {
		return s, s.readHeader(data)
	}
	archive := findArchive(data)
	if archive == nil {
		return nil, nil
	}
	s.MediaType = archive.mediaType
	files, err := archive.unpack()
	if err != nil {
		return nil, err
	}
	for _, name := range files.names() {
		if err := leak.Check(name, files[name].data); err != nil {
			return nil, err
		}
	}
	if err := s.readHeader(files[archive.main].data); err != nil {
		return nil, fmt.Errorf("%s: %w", archive.main, err)
	}
	return s, nil
}

func isMarkdown(name string) bool { return strings.EqualFold(path.Ext(name), ".md") }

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

// hasHeader reports whether a Markdown file means to be a skill, even if its YAML is broken.
func hasHeader(data []byte) bool {
	matter, _ := frontMatter(data)
	return len(headerKeys().FindAll(matter, 2)) == 2
}

// readHeader reads the front matter of a SKILL.md. Its errors name a line.
func (s *Skill) readHeader(data []byte) error {
	matter, err := frontMatter(data)
	if err != nil {
		return err
	}
	header, err := frontMatterFormat.Load(matter)
	if err != nil && !bytes.Contains(matter, []byte(":")) {
		return missingKey("name") // the parser names no line for what is empty, or no mapping
	}
	if err != nil {
		return err
	}
	if err := header.Pairs("the front matter", s.readKey); err != nil {
		return err
	}
	if s.Name == "" {
		return missingKey("name")
	}
	if s.Description == "" {
		return missingKey("description")
	}
	return nil
}

func missingKey(key string) error {
	return problem.BadInput.Errorf("line 1: the front matter has no %s", key).WithHint(frontMatterShape)
}

func (s *Skill) readKey(key, value yamldoc.Node) (err error) {
	switch key.Value {
	case "name":
		s.Name, err = value.Text("name")
		if !validName().MatchString(s.Name) || utf8.RuneCountInString(s.Name) > longestName {
			s.warnf("line %d: clients may refuse a name that is not up to %d lower-case letters, digits and hyphens",
				key.Line, longestName)
		}
	case "description":
		s.Description, err = value.Text("description")
		if utf8.RuneCountInString(s.Description) > longestDescription {
			s.warnf("line %d: clients may refuse a description of over %d characters", key.Line, longestDescription)
		}
	case "version":
		s.Version, err = value.Text("version")
	case "metadata":
		if !value.IsEmpty() {
			err = value.Pairs("metadata", s.readMetadata)
		}
	}
	return err
}

func (s *Skill) readMetadata(key, value yamldoc.Node) error {
	if key.Value != "version" {
		return nil
	}
	version, err := value.Text("version")
	s.Version = cmp.Or(s.Version, version)
	return err
}
