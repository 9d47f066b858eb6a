package jsondoc

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// String returns s as a JSON string.
func String(s string) Value {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(s)+2), s) // bad UTF-8 becomes U+FFFD
	return Value(quoted)
}

// Int returns n as a JSON number.
func Int(n int64) Value { return Value(strconv.FormatInt(n, 10)) }

// Array returns an array of values.
func Array(values ...Value) Value {
	size := 2
	for _, v := range values {
		size += len(v) + 1
	}
	var b strings.Builder
	b.Grow(size)
	b.WriteByte('[')
	for i, v := range values {
		if i > 0 {
			b.WriteByte(',')
		}
		b.WriteString(string(v))
	}
	b.WriteByte(']')
	return Value(b.String())
}

// Set returns the object v with a member replaced in place or added at the
// end. An absent v counts as an empty object, and an absent value deletes.
func (v Value) Set(name string, value Value) Value {
	if value == "" {
		return v.Without(name)
	}
	if it, ok := v.find(name); ok {
		if v[it.value:it.end] == value {
			return v
		}
		return v[:it.value] + value + v[it.end:]
	}
	if !v.IsObject() || v.IsEmpty() {
		return "{" + String(name) + ":" + value + "}"
	}
	return v[:len(v)-1] + "," + String(name) + ":" + value + "}"
}

// SetText is [Value.Set] for a string. A member that already holds s keeps
// its spelling, and an empty s deletes.
func (v Value) SetText(name, s string) Value {
	if s == "" {
		return v.Without(name)
	}
	if v.Get(name).Text() == s {
		return v
	}
	return v.Set(name, String(s))
}

// Without returns the object v less the named members. Another value, or an
// object that has none of them, is returned as it is.
func (v Value) Without(names ...string) Value {
	return v.Filter(func(name string) bool { return !slices.Contains(names, name) })
}

// Filter returns the object v with only the members that keep accepts.
func (v Value) Filter(keep func(name string) bool) Value {
	return v.Map(func(name string, member Value) Value {
		if !keep(name) {
			return ""
		}
		return member
	})
}

// Map returns the object v with each member replaced by what edit returns for
// it, or deleted if that is absent.
func (v Value) Map(edit func(name string, member Value) Value) Value {
	if !v.IsObject() {
		return v
	}
	parts, changed := append(make([]string, 0, 48), "{"), false
	for it := range v.items {
		member := edit(v[it.name:it.nameEnd].Text(), v[it.value:it.end])
		changed = changed || member != v[it.value:it.end]
		if member == "" {
			continue
		}
		if len(parts) > 1 {
			parts = append(parts, ",")
		}
		parts = append(parts, string(v[it.name:it.value]), string(member))
	}
	if !changed {
		return v
	}
	return Value(strings.Join(append(parts, "}"), ""))
}

// OrAbsent returns v, or the absent value if v holds nothing.
func (v Value) OrAbsent() Value {
	if v.IsEmpty() {
		return ""
	}
	return v
}
