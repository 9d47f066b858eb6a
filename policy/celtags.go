package policy

import (
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/overloads"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// spellings holds the strings in an expression, since any of them may be compared with a tag.
type spellings struct {
	// whole holds each string under its folded form.
	whole map[string][]string
	// parts holds those that are looked for inside a text.
	parts []part
	// patterns holds its regular expressions.
	patterns []pattern
}

// A part is a piece of text, with a search for it that ignores case.
type part struct {
	text   string
	search *regexp.Regexp
}

func newPart(text string) part {
	return part{text, regexp.MustCompile("(?i)" + regexp.QuoteMeta(strings.ToValidUTF8(text, "")))}
}

func (p part) spell(tag string) string { return p.search.ReplaceAllLiteralString(tag, p.text) }

// A pattern is a regular expression, with the words that it spells out.
type pattern struct {
	exact, anyCase *regexp.Regexp
	words          []part
}

var word = lazy.Regexp(`\pL+`)

func newPattern(text string) (p pattern, err error) {
	for _, w := range word().FindAllString(escapeOrSet().ReplaceAllString(text, " "), -1) {
		p.words = append(p.words, newPart(w))
	}
	if p.exact, err = regexp.Compile(text); err == nil {
		p.anyCase, err = regexp.Compile("(?i)" + text)
	}
	return p, err
}

// spell returns a letter case of tag that p matches, or "" if it finds none.
func (p pattern) spell(tag string) string {
	if !p.anyCase.MatchString(tag) {
		return ""
	}
	cases := []string{tag, strings.ToLower(tag)}
	if len(p.words) > 0 { // a pattern such as [A-Z] asks about the case itself
		cases = append(cases, strings.ToUpper(tag))
	}
	for _, spelled := range cases {
		for _, w := range p.words {
			if !p.exact.MatchString(spelled) {
				spelled = w.spell(spelled)
			}
		}
		if p.exact.MatchString(spelled) {
			return spelled
		}
	}
	return ""
}

func foldTag(s string) string { return strings.ToLower(strings.ToUpper(strings.TrimSpace(s))) }

func spellingsOf(checked *ast.AST) spellings {
	s := spellings{whole: map[string][]string{}}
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
		case overloads.StartsWith, overloads.EndsWith, overloads.Contains, "indexOf", "lastIndexOf", "split", "replace":
			s.parts = append(s.parts, newPart(text))
		case overloads.Matches:
			if p, err := newPattern(text); err == nil {
				s.patterns = append(s.patterns, p)
			}
		}
	}
	return s
}

// respell returns the tags of an entry as the expression spells them, or nil if that
// changes nothing. Where it has several spellings of a tag, the others follow the tags.
func (s spellings) respell(v *view) []any {
	if len(s.whole) == 0 {
		return nil
	}
	members := v.readable()
	i := slices.IndexFunc(members, func(m member) bool { return m.name == "tags" })
	if i < 0 {
		return nil
	}
	isRespelled := func(element jsondoc.Value) bool {
		return slices.ContainsFunc(s.of(element.Text()), func(spelled string) bool { return spelled != element.Text() })
	}
	if !slices.ContainsFunc(slices.Collect(members[i].value.Elements()), isRespelled) {
		return nil
	}
	decoded, _ := decode(members[i].value) // the run on the tags as written has done so too
	tags, _ := decoded.([]any)
	added := map[string]bool{}
	for i, value := range tags {
		tag, _ := value.(string)
		spelled := s.of(tag)
		if len(spelled) > 0 && !slices.Contains(spelled, tag) {
			tag, tags[i] = spelled[0], spelled[0]
		}
		for _, other := range spelled {
			if other != tag && !added[other] {
				added[other], tags = true, append(tags, other)
			}
		}
	}
	return tags
}

// of returns the expression's spellings of a tag.
func (s spellings) of(tag string) []string {
	spelled := slices.Clip(s.whole[foldTag(tag)])
	for _, p := range s.parts {
		if p.search.MatchString(tag) {
			spelled = append(spelled, p.spell(tag))
		}
	}
	for _, p := range s.patterns {
		if matched := p.spell(tag); matched != "" {
			spelled = append(spelled, matched)
		}
	}
	return spelled
}
