package lock

import (
	"bytes"
	"cmp"
	"iter"
	"maps"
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
	for _, identifier := range slices.Sorted(maps.Keys(l.entries)) {
		for _, a := range l.entries[identifier].list {
			entries = append(entries, a)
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

	w := writer{newline: "\n"}
	if l.crlf {
		w.newline = "\r\n"
	}
	w.out.WriteByte('{')
	w.section("entries", entries)
	w.section("publishers", publishers)
	w.section("tools", tools)
	w.startLine(1)
	w.out.WriteString(`"version": ` + string(jsondoc.Int(fileVersion)) + w.newline + "}" + w.newline)
	if w.err != nil {
		return nil, w.err
	}
	if int64(w.out.Len()) > limit.Lock.Max {
		return nil, limit.Lock.Exceeded()
	}
	return w.out.Bytes(), nil
}

// layoutBudget is how much white space a record of n bytes may gain.
func layoutBudget(n int) int { return n/8 + 4096 }

// A writer lays out a lock file. It keeps its first error.
type writer struct {
	out     bytes.Buffer
	newline string
	err     error
}

func (w *writer) startLine(indent int) {
	w.out.WriteString(w.newline)
	for range indent {
		w.out.WriteString("  ")
	}
}

func (w *writer) section(name string, records []any) {
	if len(records) == 0 {
		return
	}
	w.startLine(1)
	w.out.WriteString(string(jsondoc.String(name)) + ": [")
	for i, record := range records {
		if i > 0 {
			w.out.WriteByte(',')
		}
		w.startLine(recordIndent)
		w.record(record)
	}
	w.startLine(1)
	w.out.WriteString("],")
}

// recordIndent is that of a record's own braces.
const recordIndent = 2

// record writes one value to a line where it can. Indentation can make a card
// many times its size, so the deeper levels of a large one stay on one line.
func (w *writer) record(record any) {
	compact, err := json.Marshal(record)
	if err != nil {
		w.err = cmp.Or(w.err, err)
		return
	}
	compact = text.SafeJSON(compact)
	levels := affordableLevels(compact)

	written := 0
	for s := range spacesIn(compact) {
		if s.level > levels {
			continue
		}
		w.out.Write(compact[written:s.offset])
		written = s.offset
		if s.afterColon {
			w.out.WriteByte(' ')
		} else {
			w.startLine(s.indent)
		}
	}
	w.out.Write(compact[written:])
}

// affordableLevels returns how many levels of a record can be broken into lines.
func affordableLevels(compact []byte) int {
	var cost []int // by level
	for s := range spacesIn(compact) {
		if s.level > len(cost) {
			cost = append(cost, 0)
		}
		cost[s.level-1] += 1 + 2*s.indent
	}
	budget := layoutBudget(len(compact))
	for level := range cost {
		budget -= cost[level]
		if budget < 0 {
			return max(level, 1)
		}
	}
	return len(cost)
}

// A space is a place in compact JSON where indented JSON has white space.
type space struct {
	offset int
	// level counts the objects and arrays around it.
	level int
	// indent is that of the line which starts here, unless it is afterColon.
	indent     int
	afterColon bool
}

func spacesIn(compact []byte) iter.Seq[space] {
	return func(yield func(space) bool) {
		level := 0
		for i := 0; i < len(compact); i++ {
			var s space
			switch compact[i] {
			case '"':
				i = closingQuote(compact, i)
				continue
			case '{', '[':
				if next := compact[i+1]; next == '}' || next == ']' {
					i++ // an empty one has no spaces
					continue
				}
				level++
				s = space{offset: i + 1, level: level, indent: recordIndent + level}
			case ',':
				s = space{offset: i + 1, level: level, indent: recordIndent + level}
			case ':':
				s = space{offset: i + 1, level: level, afterColon: true}
			case '}', ']':
				s = space{offset: i, level: level, indent: recordIndent + level - 1}
				level--
			default:
				continue
			}
			if !yield(s) {
				return
			}
		}
	}
}

// closingQuote returns the end of the string that opens at i.
func closingQuote(compact []byte, i int) int {
	for i++; compact[i] != '"'; i++ {
		if compact[i] == '\\' {
			i++
		}
	}
	return i
}
