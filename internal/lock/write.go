package lock

import (
	"bytes"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Marshal returns the lock file: sorted JSON, to be kept in version control. A
// record's lines depend on that record alone, so a change shows only where it is.
func (l *Lock) Marshal() ([]byte, error) {
	var entries, publishers, servers, tools []any
	version := int64(versionWithoutLogs) // which earlier releases can read
	for _, identifier := range slices.Sorted(maps.Keys(l.entries)) {
		for _, a := range l.entries[identifier].list {
			entries = append(entries, a)
		}
	}
	for _, publisher := range slices.Sorted(maps.Keys(l.publishers)) {
		if pin := l.publishers[publisher]; !pin.implied {
			publishers = append(publishers, pin)
			if len(pin.Logs) > 0 {
				version = fileVersion
			}
		}
	}
	for _, pin := range l.sortedServers() {
		servers, version = append(servers, pin), fileVersion
	}
	for _, identifier := range slices.Sorted(maps.Keys(l.tools)) {
		for _, pin := range l.tools[identifier] {
			tools = append(tools, pin)
		}
	}

	pieces := [][]byte{[]byte("{")}
	for _, section := range []struct {
		name    string
		records []any
	}{{"entries", entries}, {"publishers", publishers}, {"servers", servers}, {"tools", tools}} {
		if len(section.records) == 0 {
			continue
		}
		before := l.newline(1) + `"` + section.name + `": [`
		for _, record := range section.records {
			compact, err := json.Marshal(record)
			if err != nil {
				return nil, err
			}
			pieces = append(pieces, []byte(before+l.newline(recordIndent)), l.layOut(text.SafeJSON(compact)))
			before = ","
		}
		pieces = append(pieces, []byte(l.newline(1)+"],"))
	}
	end := l.newline(1) + `"version": ` + string(jsondoc.Int(version)) + l.newline(0) + "}" + l.newline(0)
	file := bytes.Join(append(pieces, []byte(end)), nil)
	if int64(len(file)) > limit.Lock.Max {
		return nil, limit.Lock.Exceeded()
	}
	return file, nil
}

// newline ends a line, and indents the next.
func (l *Lock) newline(indent int) string {
	if l.crlf {
		return "\r\n" + strings.Repeat("  ", indent)
	}
	return "\n" + strings.Repeat("  ", indent)
}

// recordIndent is that of a record's own braces.
const recordIndent = 2

// layOut gives a record one value to a line where it can. Indentation can make
// a card many times its size, so the deeper levels of a large one stay on one line.
func (l *Lock) layOut(compact []byte) []byte {
	levels := affordableLevels(compact)
	var out []byte
	written := 0
	for s := range spacesIn(compact) {
		if s.level > levels {
			continue
		}
		out = append(out, compact[written:s.offset]...)
		written = s.offset
		if s.afterColon {
			out = append(out, ' ')
		} else {
			out = append(out, l.newline(s.indent)...)
		}
	}
	return append(out, compact[written:]...)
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
	budget := len(compact)/8 + 4096 // the white space that the record may gain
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
