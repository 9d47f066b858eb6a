package document

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/lazy"
)

// Remove deletes the member or the element at path. The comments around it stay.
func (e *Editor) Remove(path ...string) {
	for range e.Get(path...).parts {
		if parts := e.Get(path...).parts; len(parts) > 0 {
			e.removePart(parts[len(parts)-1])
		}
	}
}

func (e *Editor) removePart(p *part) {
	switch {
	case p.form == section:
		e.apply(splice{span: span{len(strings.TrimRight(e.Source[:p.start], " \t\r\n")), p.end}})
	case p.form == line:
		e.apply(e.cutWithBlanks(p.span))
	case p.previous > 0 && strings.TrimSpace(e.Source[p.previous:p.start]) == ",":
		e.apply(splice{span: span{p.previous, p.end}})
	default:
		e.removeItem(p)
	}
}

// removeItem deletes an item that is the first, or follows a comment.
func (e *Editor) removeItem(p *part) {
	next := skipFiller(e.Source, p.end)
	switch {
	case e.Source[next] == ',':
		e.apply(e.cutWithBlanks(span{p.start, next + 1}))
	case p.previous > 0:
		comma := skipFiller(e.Source, p.previous)
		e.apply(splice{span: span{comma, comma + 1}}, e.cutWithBlanks(p.span))
	default:
		e.apply(e.cutWithBlanks(p.span))
	}
}

// cutWithBlanks deletes a span with its line, if nothing else is on that, and else with the blanks after it.
func (e *Editor) cutWithBlanks(s span) splice {
	before, startsLine := strings.CutSuffix(strings.TrimRight(e.Source[:s.start], " \t"), "\n")
	end := len(e.Source) - len(strings.TrimLeft(e.Source[s.end:], " \t"))
	if startsLine && end == lineEnd(e.Source, end) {
		return splice{span: span{len(strings.TrimSuffix(before, "\r")), end}}
	}
	return splice{span: span{s.start, end}}
}

var filler = lazy.Regexp(`^(?:\s|(?://|#).*|/\*(?s:.*?)\*/)*`)

// skipFiller returns where the blanks and comments at an offset end, in either syntax.
func skipFiller(text string, offset int) int { return offset + len(filler().FindString(text[offset:])) }

// A Clipping is the text of a member that was taken out of the editor's table.
type Clipping struct {
	// After names the member that it followed, or is "".
	After string
	Text  string
}

// Clip removes a member, and returns what [Editor.Paste] needs to put it back.
func (e *Editor) Clip(name string) (clippings []Clipping) {
	var after string
	for _, sibling := range e.Children[:max(e.index(name), 0)] {
		if !isSection(sibling) {
			after = sibling.Name
		}
	}
	n := e.Get(name)
	for i, p := range n.parts {
		text := e.Source[n.keys[i].start:p.end]
		if p.form == section {
			text = "[" + text // the table may have another name by then
		}
		clippings = append(clippings, Clipping{after, text})
		after = name
	}
	e.Remove(name)
	return clippings
}

// Paste puts a clipping back where it was, or first if that place has gone. A TOML section goes last.
func (e *Editor) Paste(c Clipping) {
	header, hasHeader := strings.CutPrefix(c.Text, "[")
	after := e.Get(c.After)
	first := slices.IndexFunc(e.Children, func(n *Node) bool { return !isSection(n) })
	switch {
	case first < 0 || hasHeader && !isSection(e.Node):
		e.Err = errLayout
	case hasHeader:
		last := len(e.parts) - 1
		start := e.Source[e.parts[last].start:e.keys[last].end]
		e.apply(insertion(e.parts[last].end, e.lineBreak()+e.lineBreak()+start+"."+header))
	case after.Kind == Absent || isSection(after):
		e.AddBefore([]string{c.Text}, e.Children[first].Name)
	default:
		e.Add(c.Text, c.After)
	}
}
