package jsondoc

import (
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// The functions here find the edges of values in text that jsontext has
// already accepted, and so check nothing. A decoder for each level would take
// more time than verification has to spare. FuzzParse holds the two together.

// An item is a member of an object or an element of an array, as offsets.
type item struct {
	lead       int // just past the comma or opening bracket
	name       int // the name's opening quote; for an element, the value
	nameEnd    int
	value, end int
}

// items yields what the object or array v holds.
func (v Value) items(yield func(item) bool) { scanItems(string(v), nil, yield) }

// scanItems yields the items of the object or array at the start of s, and
// returns the offset past it. If skip is set, it finds the end of each value.
func scanItems(s string, skip func(item) int, yield func(item) bool) int {
	for lead := 1; ; {
		i := skipSpace(s, lead)
		if s[i] == '}' || s[i] == ']' {
			return i + 1
		}
		it := item{lead: lead, name: i, nameEnd: i, value: i}
		if s[0] == '{' {
			it.nameEnd = skipString(s, i)
			it.value = skipSpace(s, skipSpace(s, it.nameEnd)+1)
		}
		if skip != nil {
			it.end = skip(it)
		} else {
			it.end = skipValue(s, it.value)
		}
		if !yield(it) {
			return it.end
		}
		lead = skipSpace(s, it.end)
		if s[lead] == ',' {
			lead++
		}
	}
}

func skipSpace(s string, i int) int {
	for s[i] <= ' ' {
		i++
	}
	return i
}

// skipString returns the offset past the string that opens at i.
func skipString(s string, i int) int {
	for {
		n := strings.IndexByte(s[i+1:], '"')
		if n < 0 {
			return len(s) // for tooDeep, which may be given any text
		}
		i += 1 + n
		escapes := 0
		for s[i-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return i + 1
		}
	}
}

// skipLiteral returns the offset past the number or keyword that starts at i.
func skipLiteral(s string, i int) int {
	for i < len(s) && s[i] > ' ' && s[i] != ',' && s[i] != '}' && s[i] != ']' {
		i++
	}
	return i
}

var structural = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true}

func skipValue(s string, i int) int {
	if s[i] == '"' {
		return skipString(s, i)
	}
	if s[i] != '{' && s[i] != '[' {
		return skipLiteral(s, i)
	}
	for depth := 0; ; i++ {
		for !structural[s[i]] {
			i++
		}
		switch s[i] {
		case '"':
			i = skipString(s, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
}

// tooDeep returns the offset at which s passes the depth limit, or -1.
func tooDeep(s string) int {
	for i, depth := 0, 0; i < len(s); i++ {
		if !structural[s[i]] {
			continue
		}
		switch s[i] {
		case '"':
			i = skipString(s, i) - 1
		case '{', '[':
			depth++
			if depth > limit.Depth.Max {
				return i
			}
		case '}', ']':
			depth--
		}
	}
	return -1
}

// numbers yields every number in v, without its sign.
func (v Value) numbers(yield func(string) bool) {
	s := string(v)
	for i := 0; i < len(s); i++ {
		if c := s[i]; c == '"' {
			i = skipString(s, i) - 1
		} else if '0' <= c && c <= '9' {
			start := i
			i = skipLiteral(s, i)
			if !yield(s[start:i]) {
				return
			}
		}
	}
}
