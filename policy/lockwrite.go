package policy

import (
	"bytes"
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Marshal returns the lock file: sorted JSON, to be kept in version control. A
// record's lines depend on that record alone, so a change shows only where it is.
func (l *Lock) Marshal() ([]byte, error) {
	var entries, publishers, tools []any
	w := lockWriter{newline: "\n"}
	size := 0
	for _, identifier := range slices.Sorted(maps.Keys(l.entries)) {
		for _, a := range l.entries[identifier].list {
			entries = append(entries, a)
			size += 512 + len(a.EntryCopy) + len(a.ArtifactCopy)
		}
	}
	for _, publisher := range slices.Sorted(maps.Keys(l.publishers)) {
		if pin := l.publishers[publisher]; !pin.implied {
			publishers = append(publishers, pin)
		}
	}
	for _, identifier := range slices.Sorted(maps.Keys(l.tools)) {
		for _, pin := range l.tools[identifier] {
			tools = append(tools, pin)
		}
	}
	if l.crlf {
		w.newline = "\r\n"
	}

	// Growing by doubling would hold a large lock three times over.
	w.out.Grow(min(size+size/4, int(limit.Lock.Max)))
	w.out.WriteByte('{')
	w.section("entries", entries)
	w.section("publishers", publishers)
	w.section("tools", tools)
	w.startLine(1)
	w.out.WriteString(`"version": ` + string(jsondoc.Int(lockVersion)) + w.newline + "}" + w.newline)
	if w.err != nil {
		return nil, w.err
	}
	if int64(w.out.Len()) > limit.Lock.Max {
		return nil, limit.Lock.Exceeded()
	}
	return w.out.Bytes(), nil
}

// A lockWriter lays out a lock file. It keeps its first error.
type lockWriter struct {
	out     bytes.Buffer
	newline string
	err     error
}

func (w *lockWriter) startLine(indent int) {
	w.out.WriteString(w.newline)
	for range indent {
		w.out.WriteString("  ")
	}
}

func (w *lockWriter) section(name string, records []any) {
	if len(records) == 0 {
		return
	}
	w.startLine(1)
	w.out.WriteString(string(jsondoc.String(name)) + ": [")
	for i, record := range records {
		if i > 0 {
			w.out.WriteByte(',')
		}
		w.startLine(2)
		w.record(record)
	}
	w.startLine(1)
	w.out.WriteString("],")
}

// record writes one value to a line where it can. Indentation can make a card
// many times its size, so the deeper levels of a large one stay on one line.
func (w *lockWriter) record(record any) {
	compact, err := json.Marshal(record)
	if err != nil {
		w.err = cmp.Or(w.err, err)
		return
	}
	value := jsondoc.Value(text.SafeJSON(compact))
	start := w.out.Len()
	end := start + len(value) + len(value)/4 + 4096
	for _, levels := range []int{12, 6, 4, 3, 2} {
		if w.value(value, 2, levels, end) {
			return
		}
		w.out.Truncate(start)
	}
	w.value(value, 2, 1, math.MaxInt)
}

// value writes compact JSON, with its outer levels broken into lines. It gives
// up, and returns false, once the output has passed the offset end.
func (w *lockWriter) value(v jsondoc.Value, indent, levels, end int) bool {
	if levels == 0 || v.IsEmpty() || !v.IsObject() && !v.IsArray() {
		w.out.WriteString(string(v))
		return w.out.Len() <= end
	}
	w.out.WriteByte(v[0])
	separator := ""
	item := func(label string, item jsondoc.Value) bool {
		w.out.WriteString(separator)
		separator = ","
		w.startLine(indent + 1)
		w.out.WriteString(label)
		return w.value(item, indent+1, levels-1, end)
	}
	for name, member := range v.Members() {
		if !item(string(text.SafeJSON([]byte(jsondoc.String(name))))+": ", member) {
			return false
		}
	}
	for element := range v.Elements() {
		if !item("", element) {
			return false
		}
	}
	w.startLine(indent)
	w.out.WriteByte(v[len(v)-1])
	return true
}
