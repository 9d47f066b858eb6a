package jsondoc

import (
	"iter"
	"strings"
)

// Leaves yields the strings, numbers, booleans and nulls that a dot path of ARD's
// filters leads to from v. An array, at any step, stands for each of its elements.
func (v Value) Leaves(path string) iter.Seq[Value] {
	return func(yield func(Value) bool) { v.walkPath(path, yield) }
}

// walkPath reports whether yield wants more.
func (v Value) walkPath(path string, yield func(Value) bool) bool {
	switch {
	case v.IsArray():
		for element := range v.Elements() {
			if !element.walkPath(path, yield) {
				return false
			}
		}
	case v.IsObject() && path != "":
		for name, value := range v.Members() {
			rest, found := CutPath(path, name)
			if found && !value.walkPath(rest, yield) {
				return false
			}
		}
	case !v.IsObject() && path == "":
		return yield(v)
	}
	return true
}

// CutPath returns what follows a member's name in a dot path, if the path starts
// with that name. A name may hold dots of its own, as those of extensions do.
func CutPath(path, name string) (rest string, found bool) {
	rest, found = strings.CutPrefix(path, name)
	if !found || rest == "" {
		return "", found
	}
	return strings.CutPrefix(rest, ".")
}
