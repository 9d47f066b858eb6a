package wire

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Canonical returns one spelling for all JSON that means the same as v: members
// are sorted, and white space and needless escapes are gone. Unlike JCS it
// rounds no number, so that 2^53 and 2^53+1 stay apart.
func Canonical(v jsondoc.Value) (jsondoc.Value, error) {
	var out strings.Builder
	err := writeCanonical(&out, v, 0)
	return jsondoc.Value(out.String()), err
}

// Key returns one spelling for an id, which a peer may echo in another.
func Key(id jsondoc.Value) string {
	switch {
	case id == jsondoc.Absent, id.IsObject(), id.IsArray():
		return ""
	case id.IsString():
		return canonicalString(id)
	}
	return canonicalLiteral(string(id))
}

func writeCanonical(out *strings.Builder, v jsondoc.Value, depth int) error {
	if depth > limit.Depth.Max {
		return limit.Depth.Exceeded()
	}
	if !v.IsObject() && !v.IsArray() {
		out.WriteString(Key(v))
		return nil
	}

	// An element is an item without a label.
	type item struct {
		label string
		value jsondoc.Value
	}
	var items []item
	for name, member := range v.Members() {
		items = append(items, item{string(jsondoc.String(name)) + ":", member})
	}
	slices.SortFunc(items, func(a, b item) int { return strings.Compare(a.label, b.label) })
	for element := range v.Elements() {
		items = append(items, item{value: element})
	}

	out.WriteByte(v[0])
	for i, it := range items {
		if i > 0 {
			out.WriteByte(',')
		}
		out.WriteString(it.label)
		if err := writeCanonical(out, it.value, depth+1); err != nil {
			return err
		}
	}
	out.WriteByte(v[len(v)-1])
	return nil
}

func canonicalString(v jsondoc.Value) string {
	if !strings.Contains(string(v), `\`) {
		return string(v)
	}
	decoded, err := jsontext.AppendUnquote(nil, v)
	if err != nil {
		return string(v) // decoding would make all halves of surrogate pairs alike
	}
	return string(jsondoc.String(string(decoded)))
}

// canonicalLiteral respells a number by moving its decimal point, and so loses
// no digit.
func canonicalLiteral(literal string) string {
	if literal == "true" || literal == "false" || literal == "null" {
		return literal
	}
	unsigned, negative := strings.CutPrefix(literal, "-")
	mantissa, power, hasPower := strings.Cut(strings.ToLower(unsigned), "e")
	var exponent int64
	if hasPower {
		parsed, err := strconv.ParseInt(power, 10, 32)
		if err != nil {
			return literal // so large an exponent equals only its own spelling
		}
		exponent = parsed
	}

	// The value is digits times ten to the exponent.
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	exponent += int64(len(padded) - len(digits) - len(fraction))
	if digits == "" {
		return "0"
	}
	if negative {
		return "-" + placePoint(digits, exponent)
	}
	return placePoint(digits, exponent)
}

// placePoint writes digits times ten to the exponent as a person would.
func placePoint(digits string, exponent int64) string {
	const maxZeros = 20
	point := int64(len(digits)) + exponent
	switch {
	case exponent > maxZeros, point < -maxZeros:
		return digits + "e" + strconv.FormatInt(exponent, 10)
	case exponent >= 0:
		return digits + strings.Repeat("0", int(exponent))
	case point > 0:
		return digits[:point] + "." + digits[point:]
	}
	return "0." + strings.Repeat("0", int(-point)) + digits
}
