package policy

import (
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/overloads"
)

// spellings holds the strings in an expression, since any of them may be compared with a tag.
type spellings struct {
	// whole holds each string under its folded form.
	whole map[string][]string
	// parts holds those that are looked for inside a text, each with a search that ignores case.
	parts map[string]*regexp.Regexp
	// patterns holds its regular expressions, made to ignore case.
	patterns []*regexp.Regexp
}

func foldTag(s string) string { return strings.ToLower(strings.ToUpper(strings.TrimSpace(s))) }

func spellingsOf(checked *ast.AST) spellings {
	s := spellings{whole: map[string][]string{}, parts: map[string]*regexp.Regexp{}}
	for _, literal := range ast.MatchDescendants(ast.NavigateAST(checked), ast.KindMatcher(ast.LiteralKind)) {
		text, isString := literal.AsLiteral().Value().(string)
		if !isString || text == "" {
			continue
		}
		if folded := foldTag(text); !slices.Contains(s.whole[folded], text) {
			s.whole[folded] = append(s.whole[folded], text)
		}
		call, hasParent := literal.Parent()
		if !hasParent || call.Kind() != ast.CallKind {
			continue
		}
		switch call.AsCall().FunctionName() {
		case overloads.StartsWith, overloads.EndsWith, overloads.Contains:
			if search, err := regexp.Compile("(?i)" + regexp.QuoteMeta(text)); err == nil {
				s.parts[text] = search
			}
		case overloads.Matches:
			if pattern, err := regexp.Compile("(?i)" + text); err == nil {
				s.patterns = append(s.patterns, pattern)
			}
		}
	}
	return s
}

// respell returns the tags of an entry, and after them each other way in which
// the expression spells one. It returns nil if there is no other.
func (s spellings) respell(v *view) []any {
	if len(s.whole) == 0 {
		return nil
	}
	members := v.readable()
	i := slices.IndexFunc(members, func(m member) bool { return m.name == "tags" })
	if i < 0 {
		return nil
	}
	var others []any
	added := map[string]bool{}
	for element := range members[i].value.Elements() {
		for _, spelled := range s.of(element.Text()) {
			if spelled != element.Text() && !added[spelled] {
				added[spelled], others = true, append(others, spelled)
			}
		}
	}
	if others == nil {
		return nil
	}
	decoded, _ := decode(members[i].value) // the run on the tags as written has done so too
	tags, _ := decoded.([]any)
	return append(tags, others...)
}

// of returns the expression's spellings of a tag.
func (s spellings) of(tag string) []string {
	spelled := slices.Clip(s.whole[foldTag(tag)])
	for part, search := range s.parts {
		spelled = append(spelled, search.ReplaceAllLiteralString(tag, part))
	}
	for _, pattern := range s.patterns {
		if pattern.MatchString(tag) {
			return append(spelled, strings.ToLower(tag))
		}
	}
	return spelled
}
