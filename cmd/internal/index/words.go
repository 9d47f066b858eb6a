package index

import (
	"slices"
	"strings"
	"unicode"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// stopWords are English words of grammar and courtesy, which say nothing of a need.
var stopWords = strings.Fields(`
	a about above after again all also am an and any are as at be because been before being below between both
	but by can could d did do does doing down during each few for from further had has have having he hello her
	here hers hey hi him his how i if in into is it its just like ll m me more most my myself need no nor not of
	off on once only or other our ours out over own please re s same she should so some such t than thank thanks
	that the their them then there these they this those through to too under until up us ve very want was we
	were what when where which while who whom why will with would you your yours`)

// words returns the runs of letters and digits in text.
func words(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.In(r, unicode.L, unicode.N, unicode.M) })
}

// matchExpression returns an FTS5 query for any of the words of text, or "" if
// it has none. A word is only letters and digits, and is quoted, so nothing in
// text can act as an operator.
func matchExpression(text string) (string, error) {
	all := words(strings.ToLower(text))
	slices.Sort(all)
	all = slices.Compact(all)
	if len(all) > limit.QueryWords.Max {
		return "", problem.BadInput.Errorf("the query's text is %w", limit.QueryWords.Exceeded())
	}
	telling := slices.DeleteFunc(slices.Clone(all), func(word string) bool { return slices.Contains(stopWords, word) })
	if len(telling) == 0 {
		telling = all // a resource may well be called "Who" or "Hello"
	}
	if len(telling) == 0 {
		return "", nil
	}
	return `"` + strings.Join(telling, `" OR "`) + `"`, nil
}

// uniqueWords returns each word of names once. "WeatherTool" is found as
// itself, and as "weather" and "tool".
func uniqueWords(names string) string {
	var all []string
	for _, word := range words(names) {
		all = append(all, strings.ToLower(word))
		for _, part := range camelParts(word) {
			all = append(all, strings.ToLower(part))
		}
	}
	slices.Sort(all)
	return strings.Join(slices.Compact(all), " ")
}

// camelParts splits "readPDFFile" into "read", "PDF" and "File".
func camelParts(word string) []string {
	var parts []string
	letters := []rune(word)
	start := 0
	for i := 1; i < len(letters); i++ {
		afterLower := !unicode.IsUpper(letters[i-1])
		beforeLower := i+1 < len(letters) && unicode.IsLower(letters[i+1])
		if unicode.IsUpper(letters[i]) && (afterLower || beforeLower) {
			parts = append(parts, string(letters[start:i]))
			start = i
		}
	}
	return append(parts, string(letters[start:]))
}
