package policy

import (
	"regexp/syntax"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// A price bounds the work of a call from above, in bytes looked at or written.
// The receiver is the first operand. Any operand may be of the wrong type.
type price func(operands []ref.Val) int64

// elementWeight is the work of visiting one element of a list or a map.
const elementWeight = 32

// priceOf returns the price of a function, or nil if its time does not grow
// with its operands. One that is not named here pays for a pass over them all.
func priceOf(function string, operands []ast.Expr) price {
	switch function {
	case operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional,
		operators.NotStrictlyFalse, operators.OptSelect, "or", "orValue", "hasValue", "value", "first", "last",
		overloads.TypeConvertDyn, overloads.TypeConvertType:
		return nil
	case operators.Add:
		// The macros map and filter append in place, if their accumulator is left as it is.
		if operands[0].Kind() == ast.IdentKind && strings.HasPrefix(operands[0].AsIdent(), "@") {
			return nil
		}
		return priceOfText
	case overloads.Size:
		return priceOfText
	case operators.In:
		return priceOfIn
	case overloads.Contains, "indexOf", "lastIndexOf":
		return priceOfSearch
	case "split":
		return priceOfSplit
	case "replace":
		return priceOfReplace
	case "join":
		return priceOfJoin
	case "format":
		return priceOfFormat
	case overloads.Matches:
		if pattern := operands[1]; pattern.Kind() == ast.LiteralKind {
			states := statesOf(textOf(pattern.AsLiteral()))
			return func(operands []ref.Val) int64 { return product(length(operands[0]), states) }
		}
		return priceOfMatch
	}
	return priceOfPass
}

func priceOfPass(operands []ref.Val) int64 {
	var work int64
	for _, operand := range operands {
		work = addWeight(work, operand)
	}
	return work
}

// priceOfText is for a call that passes over a string, but not over a list.
func priceOfText(operands []ref.Val) int64 {
	var work int64
	for _, operand := range operands {
		work += length(operand)
	}
	return work
}

// priceOfRange is for the start of a loop, which may copy a map's keys.
func priceOfRange(operands []ref.Val) int64 {
	if _, isMap := operands[0].(traits.Mapper); isMap {
		return count(operands[0]) * elementWeight
	}
	return 0
}

func priceOfIn(operands []ref.Val) int64 {
	if _, isMap := operands[len(operands)-1].(traits.Mapper); isMap {
		return priceOfPass(operands[:1])
	}
	return priceOfPass(operands)
}

// priceOfSearch takes the worst case, in which each place starts a near match.
func priceOfSearch(operands []ref.Val) int64 {
	return priceOfText(operands) + product(length(operands[0]), length(operands[1]))
}

func priceOfSplit(operands []ref.Val) int64 {
	search := priceOfSearch(operands)
	if search > maxWork() {
		return search
	}
	pieces := strings.Count(textOf(operands[0]), textOf(operands[1]))
	return search + int64(pieces)*elementWeight
}

func priceOfReplace(operands []ref.Val) int64 {
	search := priceOfSearch(operands)
	if search > maxWork() {
		return search
	}
	places := strings.Count(textOf(operands[0]), textOf(operands[1]))
	return search + product(int64(places), length(operands[2]))
}

func priceOfJoin(operands []ref.Val) int64 {
	separators := product(count(operands[0]), priceOfText(operands[1:]))
	return priceOfPass(operands) + separators
}

// priceOfFormat allows for a number, which can print as some 400 digits.
func priceOfFormat(operands []ref.Val) int64 { return 16 * priceOfPass(operands) }

// priceOfMatch is for a pattern that is known only now, and must be compiled.
func priceOfMatch(operands []ref.Val) int64 {
	pattern := textOf(operands[1])
	// A few bytes can name a Unicode class. With a flag they can have every
	// letter of a range folded, which takes milliseconds.
	parsing := product(int64(len(pattern)), 1_000)
	if strings.Contains(pattern, "(?") {
		parsing = product(parsing, 50)
	}
	if parsing > maxWork() {
		return parsing
	}
	const compilingOneState = 100
	return parsing + product(length(operands[0])+compilingOneState, statesOf(pattern))
}

// statesOf estimates the size of a pattern's program, without compiling it.
// Matching takes up to one step for each state and byte.
func statesOf(pattern string) int64 {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return 0 // the call will fail in the same way
	}
	return states(parsed)
}

func states(re *syntax.Regexp) int64 {
	n := int64(1)
	if re.Op == syntax.OpLiteral {
		n = int64(len(re.Rune))
	}
	for _, sub := range re.Sub {
		n += states(sub)
	}
	if re.Op == syntax.OpRepeat {
		n = product(n, int64(max(re.Min, re.Max, 1)))
	}
	return n
}

// addWeight adds the work of a pass over v and all that it holds. It stops at
// the limit, since a short expression can build a list that holds itself many times over.
func addWeight(work int64, v ref.Val) int64 {
	switch v := v.(type) {
	case *types.Optional:
		if v.HasValue() {
			return addWeight(work, v.GetValue())
		}
	case traits.Iterable:
		values, isMap := v.(traits.Mapper)
		for items := v.Iterator(); work <= maxWork() && items.HasNext() == types.True; {
			item := items.Next()
			work = addWeight(work+elementWeight, item)
			if isMap {
				work = addWeight(work+elementWeight, values.Get(item))
			}
		}
	}
	return work + length(v)
}

// length returns the bytes of a string or of bytes, and 0 for any other value.
func length(v ref.Val) int64 {
	if b, isBytes := v.(types.Bytes); isBytes {
		return int64(len(b))
	}
	return int64(len(textOf(v)))
}

func textOf(v ref.Val) string {
	s, _ := v.(types.String)
	return string(s)
}

// count returns the elements of a list or a map, and 0 for any other value.
func count(v ref.Val) int64 {
	container, isContainer := v.(interface {
		traits.Iterable
		traits.Sizer
	})
	if !isContainer {
		return 0
	}
	n, _ := container.Size().(types.Int)
	return min(int64(n), maxWork())
}

// product multiplies two amounts of work, and stops just past the limit.
func product(a, b int64) int64 {
	over := maxWork() + 1
	return min(min(a, over)*min(b, over), over)
}
