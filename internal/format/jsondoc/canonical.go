package jsondoc

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// Names were found unique when the text was parsed.
var jcs = json.JoinOptions(jsontext.CanonicalizeRawInts(true), jsontext.CanonicalizeRawFloats(true),
	jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(true))

// Canonical returns the JCS (RFC 8785) bytes of v. It refuses a number that
// JCS would round, since two readers could then see different values under
// one signature.
func (v Value) Canonical() ([]byte, error) {
	if err := v.CheckNumbers(); err != nil {
		return nil, err
	}
	return jsontext.AppendFormat(make([]byte, 0, len(v)), v, jcs)
}

// CheckNumbers returns the error of [Value.Canonical], without its work.
func (v Value) CheckNumbers() error {
	for n := range v.numbers {
		if !survivesDouble(n) {
			return problem.BadInput.Errorf("the number %s does not survive a round trip through a double", text.Shorten(n, 40)).
				WithHint("write it as a string")
		}
	}
	return nil
}

// Equal reports whether a and b are the same value, however they are spelled.
func Equal(a, b Value) bool {
	if a == b || a == "" || b == "" {
		return a == b
	}
	x, errA := a.Canonical()
	y, errB := b.Canonical()
	return errA == nil && errB == nil && bytes.Equal(x, y)
}

// Marshal returns the JCS bytes of a Go value.
func Marshal(v any) ([]byte, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	return Value(data).Canonical()
}

func survivesDouble(literal string) bool {
	if len(literal) <= 15 && !strings.ContainsAny(literal, "eE") {
		return true
	}
	f, err := strconv.ParseFloat(literal, 64)
	return err == nil && digits(literal) == digits(strconv.FormatFloat(f, 'e', -1, 64))
}

// digits returns the significant digits of an unsigned number.
func digits(literal string) string {
	if i := strings.IndexAny(literal, "eE"); i >= 0 {
		literal = literal[:i]
	}
	return strings.Trim(strings.Replace(literal, ".", "", 1), "0")
}
