package document

import (
	"errors"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// A Syntax is [JSON] or [TOML].
type Syntax struct {
	parse           func(text string) (*Node, error)
	assign, comment string
}

// An Editor edits one table of a text. Paths start at that table. Once an edit
// has failed, the later ones do nothing.
type Editor struct {
	// Node is the table as it is now.
	*Node
	Source string
	Syntax *Syntax
	Err    error

	path []string
}

// Open parses a text, to edit the table at path. Its errors name the line, and quote nothing.
func (s *Syntax) Open(text string, path ...string) (*Editor, error) {
	root, err := s.parse(text)
	if err != nil {
		return nil, err
	}
	return &Editor{Node: root.Get(path...), Source: text, Syntax: s, path: path}, nil
}

var errLayout = errors.New("it is laid out in a way that cannot be edited in place")

// A splice replaces a span.
type splice struct {
	span
	text string
}

func insertion(offset int, text string) splice { return splice{span{offset, offset}, text} }

// apply takes splices in the order of the text.
func (e *Editor) apply(splices ...splice) {
	if e.Err != nil {
		return
	}
	text := e.Source
	for _, s := range slices.Backward(splices) {
		text = text[:s.start] + s.text + text[s.end:]
	}
	next, err := e.Syntax.Open(text, e.path...)
	if err != nil || len(splices) == 0 {
		e.Err = errLayout
		return
	}
	*e = *next
}

// Raw returns a value as it is spelled.
func (e *Editor) Raw(path ...string) string {
	value := e.Get(path...).value
	return e.Source[value.start:value.end]
}

// Line returns the number of the line on which a member starts.
func (e *Editor) Line(member *Node) int { return lineAt(e.Source, member.keys[0].start) }

// Quote spells a string, for either syntax.
func Quote(s string) string { return string(jsondoc.String(s)) }

// QuoteLike is [Quote] that keeps to the single quotes of a model, if it can.
func QuoteLike(model, s string) string {
	quoted := Quote(s)
	if strings.HasPrefix(model, "'") && !strings.ContainsAny(quoted, `'\`) {
		return "'" + s + "'"
	}
	return quoted
}

// ListOf spells a list on one line.
func ListOf(values ...string) string { return "[" + strings.Join(values, ", ") + "]" }

// TableOf spells a table on one line.
func TableOf(members ...string) string { return "{ " + strings.Join(members, ", ") + " }" }

// Member spells a name and a value.
func (e *Editor) Member(name, value string) string {
	return e.keyLike("", name) + e.Syntax.assign + value
}

var bareKey = lazy.Regexp(`^[\w-]+$`)

func (e *Editor) keyLike(model, name string) string {
	isBare := model == "" || bareKey().MatchString(model)
	if e.Syntax == TOML && isBare && bareKey().MatchString(name) {
		return name
	}
	return QuoteLike(model, name)
}

// Set replaces the value at path.
func (e *Editor) Set(value string, path ...string) {
	if old := e.Get(path...).value; old.end > 0 {
		e.apply(splice{old, value})
		return
	}
	e.Err = errLayout
}

// Rename gives the member at path another name.
func (e *Editor) Rename(name string, path ...string) {
	var splices []splice
	for _, key := range e.Get(path...).keys {
		splices = append(splices, splice{key, e.keyLike(e.Source[key.start:key.end], name)})
	}
	e.apply(splices...)
}

// Add puts a member or an element after the one at path, laid out like that one.
func (e *Editor) Add(text string, path ...string) {
	p, prefix := e.neighbour(path)
	gap := e.gapBefore(p)
	if p.form == line {
		e.apply(insertion(p.end, gap+prefix+text))
		return
	}
	// A comment stays on the line that it is about.
	rest := e.Source[p.end:lineEnd(e.Source, p.end)]
	afterComma, hasComma := strings.CutPrefix(strings.TrimSpace(rest), ",")
	switch isCommented := strings.HasPrefix(strings.TrimSpace(afterComma), e.Syntax.comment); {
	case !isCommented || gap == " ":
		e.apply(insertion(p.end, ","+gap+prefix+text))
	case hasComma:
		e.apply(insertion(p.end+len(rest), gap+prefix+text+","))
	default:
		e.apply(insertion(p.end, ","), insertion(p.end+len(rest), gap+prefix+text))
	}
}

// Append adds a member to the table at path, which must have one.
func (e *Editor) Append(member string, path ...string) {
	var last string
	for _, child := range e.Get(path...).Children {
		last = child.Name
	}
	e.Add(member, append(path, last)...)
}

// AddBefore puts members or elements before the one at path.
func (e *Editor) AddBefore(texts []string, path ...string) {
	p, prefix := e.neighbour(path)
	separator := e.gapBefore(p)
	if p.form == item {
		separator = "," + separator
	}
	e.apply(insertion(p.start, prefix+strings.Join(texts, separator+prefix)+separator))
}

// neighbour returns the part beside which something is added, and the start of its dotted key.
func (e *Editor) neighbour(path []string) (p *part, prefix string) {
	n := e.Get(path...)
	if n.Kind == Absent || isSection(n) {
		e.Err = errLayout
		return &part{}, ""
	}
	p = n.parts[len(n.parts)-1]
	if len(n.keys) > 0 {
		prefix = e.Source[p.start:n.keys[len(n.keys)-1].start]
	}
	return p, prefix
}

func isSection(n *Node) bool {
	return slices.ContainsFunc(n.parts, func(p *part) bool { return p.form == section })
}

// gapBefore returns a line break and the indentation of p if p starts its line, and else a blank.
func (e *Editor) gapBefore(p *part) string {
	before := strings.TrimRight(e.Source[:p.start], " \t")
	if p.form == item && !strings.HasSuffix(before, "\n") {
		return " "
	}
	return e.lineBreak() + e.Source[len(before):p.start]
}

func (e *Editor) lineBreak() string {
	if strings.Contains(e.Source, "\r\n") {
		return "\r\n"
	}
	return "\n"
}
