package jsondoc

import (
	"iter"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Value is valid JSON text with no whitespace around it. The empty Value
// stands for one that is absent, and every method accepts it.
type Value string

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return v != "" && v[0] == '{' }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return v != "" && v[0] == '[' }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return v != "" && v[0] == '"' }

// Kind describes v for a message: "a string", "null", "missing".
func (v Value) Kind() string {
	switch {
	case v == "":
		return "missing"
	case v == "null":
		return "null"
	case v == `""`:
		return "an empty string"
	case v.IsObject():
		return "an object"
	case v.IsArray():
		return "an array"
	case v.IsString():
		return "a string"
	case v == "true" || v == "false":
		return "a boolean"
	}
	return "a number"
}

// Text returns the string that v holds, or "" if it is not a string.
func (v Value) Text() string {
	if !v.IsString() {
		return ""
	}
	if !strings.Contains(string(v), `\`) {
		return string(v[1 : len(v)-1])
	}
	s, _ := jsontext.AppendUnquote(nil, v) // v is valid
	return string(s)
}

// Members yields the members of an object in order, and nothing for another value.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if v.IsObject() {
			v.items(func(it item) bool { return yield(v[it.name:it.nameEnd].Text(), v[it.value:it.end]) })
		}
	}
}

// MembersAnd is [Value.Members] that, in the same pass, gives visit each
// element of the array called list. That is most of a large document.
func (v Value) MembersAnd(list string, visit func(Value)) iter.Seq2[string, Value] {
	skip := func(it item) int {
		rest := v[it.value:]
		if !rest.IsArray() || v[it.name:it.nameEnd].Text() != list {
			return skipValue(string(v), it.value)
		}
		return it.value + scanItems(string(rest), nil, func(element item) bool {
			visit(rest[element.value:element.end])
			return true
		})
	}
	return func(yield func(string, Value) bool) {
		if v.IsObject() {
			scanItems(string(v), skip, func(it item) bool { return yield(v[it.name:it.nameEnd].Text(), v[it.value:it.end]) })
		}
	}
}

// Elements yields the elements of an array, and nothing for another value.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.IsArray() {
			v.items(func(it item) bool { return yield(v[it.value:it.end]) })
		}
	}
}

// Len returns the number of elements of an array, and 0 for another value.
func (v Value) Len() (n int) {
	for range v.Elements() {
		n++
	}
	return n
}

// Get follows a path of member names.
func (v Value) Get(path ...string) Value {
	for _, name := range path {
		it, ok := v.find(name)
		if !ok {
			return ""
		}
		v = v[it.value:it.end]
	}
	return v
}

func (v Value) find(name string) (item, bool) {
	if v.IsObject() {
		for it := range v.items {
			if v[it.name:it.nameEnd].Text() == name {
				return it, true
			}
		}
	}
	return item{}, false
}

// IsEmpty reports whether v is absent, or an object or array that holds nothing.
func (v Value) IsEmpty() bool {
	return v == "" || (v.IsObject() || v.IsArray()) && skipSpace(string(v), 1) == len(v)-1
}

// MarshalJSON lets a Value stand in a struct that is marshalled.
func (v Value) MarshalJSON() ([]byte, error) { return []byte(v), nil }

// UnmarshalJSON lets a Value stand in a struct that is unmarshalled.
func (v *Value) UnmarshalJSON(data []byte) error {
	doc, err := ParseUTF8(data)
	*v = doc.Root
	return err
}
