package jsondoc

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// Render returns the text of d with edited as its root. Whatever the edit left
// alone keeps its bytes, and what it added follows the indentation and line
// ends around it. It fails if [Parse] would find the result too deep.
func (d Document) Render(edited Value) ([]byte, error) {
	if tooDeep(string(edited)) >= 0 {
		return nil, limit.Depth.Exceeded()
	}
	start := d.start()
	r, at := d.newRenderer(len(edited))
	r.write(d.Text[:start])
	r.patch(d.Root, edited, at)
	r.write(d.Text[start+len(d.Root):])
	return r.out, nil
}

// start returns the offset of the root in the text.
func (d Document) start() int { return len(d.Text) - len(strings.TrimLeft(d.Text, whitespace)) }

// newRenderer returns a renderer with the document's indentation, for a value
// of some size, and the layout that the root stands in.
func (d Document) newRenderer(size int) (*renderer, layout) {
	r := &renderer{out: make([]byte, 0, 2*size), unit: "  "}
	at := layout{line: "\n", colon: ": ", comma: " "}
	if (d.Root.IsObject() || d.Root.IsArray()) && !d.Root.IsEmpty() {
		own := layoutOf(d.Root, slices.Collect(d.Root.items), at)
		r.unit = strings.TrimLeft(own.line, "\r\n")
		at.line = strings.TrimRight(own.line, " \t")
	}
	return r, at
}

// RenderList is [Document.Render] in two steps, for a root that is mostly one
// array. It renders the member called name, which must be there, with elements
// in it. The rest of the root need not be known until finish is called, and
// holds an empty array in that place.
func (d Document) RenderList(name string, elements []Value) (finish func(rest Value) ([]byte, error), err error) {
	list := Array(Array(elements...)) // as deep as it lies in the root
	if tooDeep(string(list)) >= 0 {
		return nil, limit.Depth.Exceeded()
	}
	list = list[1 : len(list)-1]

	it, _ := d.Root.find(name)
	start := d.start()
	shell := Document{Root: d.Root[:it.value] + "[]" + d.Root[it.end:]}
	shell.Text = d.Text[:start] + string(shell.Root) + d.Text[start+len(d.Root):]
	r, at := shell.newRenderer(len(list))
	r.patch(d.Root[it.value:it.end], list, layoutOf(shell.Root, slices.Collect(shell.Root.items), at))

	return func(rest Value) ([]byte, error) {
		around, err := shell.Render(rest)
		if err != nil {
			return nil, err
		}
		place, _ := Value(around[start:]).find(name)
		out := slices.Insert(r.out, 0, around[:start+place.value]...)
		return append(out, around[start+place.end:]...), nil
	}, nil
}

// A layout says how the items of one object or array are set.
type layout struct {
	line  string // the line end and indentation before each; "" if they share a line
	colon string
	comma string // what follows a comma on a shared line
}

// layoutOf reads the layout of v from its items.
func layoutOf(v Value, items []item, outer layout) layout {
	last := items[len(items)-1]
	l := layout{colon: outer.colon}
	if v.IsObject() {
		l.colon = ":"
		if last.value-last.nameEnd > 1 {
			l.colon = ": "
		}
	}
	l.comma = l.colon[1:]
	for _, it := range slices.Backward(items) {
		lead := string(v[it.lead:it.name])
		if i := strings.LastIndexAny(lead, "\r\n"); i >= 0 {
			if strings.HasSuffix(lead[:i+1], "\r\n") {
				i--
			}
			l.line = lead[i:]
			break
		}
	}
	return l
}

type renderer struct {
	out  []byte
	unit string // one level of indentation
}

func (r *renderer) write(s string) { r.out = append(r.out, s...) }

// patch writes edited in the place of old, which stood in a container laid out as at.
func (r *renderer) patch(old, edited Value, at layout) {
	if old == edited {
		r.write(string(old))
		return
	}
	if old.IsEmpty() || edited.IsEmpty() || old[0] != edited[0] || !old.IsObject() && !old.IsArray() {
		r.fresh(edited, at)
		return
	}
	// Most containers are small enough for their items to stay on the stack.
	olds, news := make([]item, 0, 16), make([]item, 0, 16)
	for it := range old.items {
		olds = append(olds, it)
	}
	for it := range edited.items {
		news = append(news, it)
	}
	l := layoutOf(old, olds, at)
	r.write(string(old[:1]))
	for i, from := range pair(old, olds, edited, news) {
		it := news[i]
		if i > 0 {
			r.write(",")
		}
		if from < 0 {
			r.freshItem(edited, it, i, l)
			continue
		}
		was := olds[from]
		r.write(string(old[was.lead:was.value]))
		r.patch(old[was.value:was.end], edited[it.value:it.end], l)
	}
	r.write(string(old[olds[len(olds)-1].end:]))
}

// pair returns, for each edited item, the old one that it continues, or -1.
func pair(old Value, olds []item, edited Value, news []item) []int {
	from := make([]int, len(news))
	next := 0
	for i, it := range news {
		rest := olds[next:]
		found := min(len(rest)-1, 0)
		if old.IsObject() {
			name := edited[it.name:it.nameEnd].Text()
			found = slices.IndexFunc(rest, func(o item) bool { return old[o.name:o.nameEnd].Text() == name })
		} else if removed := len(rest) - (len(news) - i); removed > 0 {
			same := func(o item) bool { return old[o.value:o.end] == edited[it.value:it.end] }
			found = max(slices.IndexFunc(rest[:removed+1], same), 0)
		}
		from[i] = -1
		if found >= 0 {
			from[i] = next + found
			next += found + 1
		}
	}
	return from
}

// fresh writes a value that has no layout of its own to keep.
func (r *renderer) fresh(v Value, at layout) {
	if !v.IsObject() && !v.IsArray() {
		r.write(string(v))
		return
	}
	inner := at
	if at.line != "" {
		inner.line += r.unit
	}
	r.write(string(v[:1]))
	n := 0
	for it := range v.items {
		if n > 0 {
			r.write(",")
		}
		r.freshItem(v, it, n, inner)
		n++
	}
	if n > 0 {
		r.write(at.line)
	}
	r.write(string(v[len(v)-1:]))
}

func (r *renderer) freshItem(v Value, it item, index int, l layout) {
	r.write(l.line)
	if l.line == "" && index > 0 {
		r.write(l.comma)
	}
	if v.IsObject() {
		r.write(string(v[it.name:it.nameEnd]))
		r.write(l.colon)
	}
	r.fresh(v[it.value:it.end], l)
}

// Indent returns v as a file: two spaces to a level, and a final newline.
func (v Value) Indent() []byte {
	r := renderer{out: make([]byte, 0, len(v)+len(v)/4), unit: "  "}
	r.fresh(v, layout{line: "\n", colon: ": "})
	return append(r.out, '\n')
}

// Compact returns v on one line.
func (v Value) Compact() Value {
	var r renderer
	r.fresh(v, layout{colon: ":"})
	return Value(r.out)
}
