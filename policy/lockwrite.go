package policy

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
	w := lockWriter{newline: "\n"}
	size := 0
	for _, identifier := range slices.Sorted(maps.Keys(l.entries)) {
		for _, a := range l.entries[identifier].list {
			entries = append(entries, a)
			size += roomFor(len(a.EntryCopy) + len(a.ArtifactCopy))
		}
	}
	for _, publisher := range slices.Sorted(maps.Keys(l.publishers)) {
		if pin := l.publishers[publisher]; !pin.implied {
			publishers = append(publishers, pin)
			size += roomFor(0)
		}
	}
	for _, identifier := range slices.Sorted(maps.Keys(l.tools)) {
		for _, pin := range l.tools[identifier] {
			tools = append(tools, pin)
			size += roomFor(len(pin.List))
		}
	}
	if l.crlf {
		w.newline = "\r\n"
	}

	// Growing by doubling would hold a large lock three times over.
	w.out.Grow(min(size, int(limit.Lock.Max)))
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

// roomFor estimates, from above, the size of a record that holds n bytes of copies.
func roomFor(n int) int {
	n += 512
	return n + min(layoutBudget(n), 2*n)
}

// layoutBudget is how much white space a record of n bytes may gain.
func layoutBudget(n int) int { return n/8 + 4096 }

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
func (w *lockWriter) record(record any) {
	compact, err := json.Marshal(record)
	if err != nil {
		w.err = cmp.Or(w.err, err)
		return
	}
	compact = text.SafeJSON(compact)
	levels := affordableLevels(compact)

	written := 0
	for g := range gapsIn(compact) {
		if g.level > levels {
			continue
		}
		w.out.Write(compact[written:g.offset])
		written = g.offset
		if g.afterColon {
			w.out.WriteByte(' ')
		} else {
			w.startLine(g.indent)
		}
	}
	w.out.Write(compact[written:])
}

// affordableLevels returns how many levels of a record can be broken into lines.
func affordableLevels(compact []byte) int {
	var cost []int // by level
	for g := range gapsIn(compact) {
		if g.level > len(cost) {
			cost = append(cost, 0)
		}
		cost[g.level-1] += 1 + 2*g.indent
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

// A gap is a place in compact JSON where indented JSON has white space.
type gap struct {
	offset int
	// level counts the objects and arrays around it.
	level int
	// indent is that of the line which starts here, unless it is afterColon.
	indent     int
	afterColon bool
}

func gapsIn(compact []byte) iter.Seq[gap] {
	return func(yield func(gap) bool) {
		level := 0
		for i := 0; i < len(compact); i++ {
			var g gap
			switch compact[i] {
			case '"':
				i = closingQuote(compact, i)
				continue
			case '{', '[':
				if next := compact[i+1]; next == '}' || next == ']' {
					i++ // an empty one has no gaps
					continue
				}
				level++
				g = gap{offset: i + 1, level: level, indent: recordIndent + level}
			case ',':
				g = gap{offset: i + 1, level: level, indent: recordIndent + level}
			case ':':
				g = gap{offset: i + 1, level: level, afterColon: true}
			case '}', ']':
				g = gap{offset: i, level: level, indent: recordIndent + level - 1}
				level--
			default:
				continue
			}
			if !yield(g) {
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
