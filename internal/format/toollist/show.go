package toollist

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff/lcs"
	"golang.org/x/text/unicode/norm"

	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// width is the most columns in a row of a diff.
const width = 88

var plainKey = lazy.Regexp(`^[\w$][\w$./-]*$`)

// keyOf spells a member's name so that it cannot pass for another, or for the start of a text's row.
func keyOf(name string) string {
	if plainKey().MatchString(name) {
		return name
	}
	return visible(strconv.Quote(name))
}

func indent(depth int) string { return strings.Repeat("  ", depth) }

func headingOf(depth int, heading string) []string {
	return wrap(indent(depth), indent(depth), heading)
}

// rowsOf shows a member whole: beside its key if it fits there, and otherwise below. There
// "|" starts each line of a text, "=" starts JSON, and a backslash continues either.
func rowsOf(depth int, key string, v jsondoc.Value) []string {
	if v == jsondoc.Absent {
		return nil
	}
	// Half a surrogate pair shows only in JSON.
	isText := v.IsString() && wire.Key(jsondoc.String(v.Text())) == wire.Key(v)
	shown, gutter := visible(string(v)), "= "
	beside := shown
	if isText {
		shown, gutter = visible(v.Text()), "| "
		beside = `"` + shown + `"`
	}
	row := indent(depth) + key + ": " + beside
	if isText == v.IsString() && columns(row) <= width && !strings.Contains(row, "\n") {
		return []string{row}
	}
	rows := headingOf(depth, key+":")
	for line := range strings.SplitSeq(shown, "\n") {
		rows = append(rows, wrap(indent(depth+1)+gutter, indent(depth+1), line)...)
	}
	return rows
}

// wrap breaks a line into rows, and loses no character: a space at a break starts the next row.
// It prefers a sentence's end, so that an edit does not move the breaks in all that follows.
func wrap(first, margin, line string) []string {
	var rows []string
	for prefix := first; ; prefix = margin + `\` {
		end := breakAt(line, width-len(prefix))
		rows = append(rows, strings.TrimSuffix(prefix+line[:end], " "))
		if line = line[end:]; line == "" {
			return rows
		}
	}
}

func breakAt(line string, room int) int {
	word, sentence := 0, 0
	for i, r := range line {
		if r == ' ' && i > 0 && line[i-1] != ' ' {
			word = i
			if strings.ContainsRune(".!?", rune(line[i-1])) {
				sentence = i
			}
		}
		if room -= columnsOf(r); room < 0 {
			return cmp.Or(sentence, word, len(strings.TrimRight(line[:i], " ")), i)
		}
	}
	return len(line)
}

func columns(s string) (n int) {
	for _, r := range s {
		n += columnsOf(r)
	}
	return n
}

// columnsOf errs on the wide side, since a terminal that breaks a row lets a server start one.
func columnsOf(r rune) int {
	const firstWide = 0x1100
	if r >= firstWide {
		return 2
	}
	return 1
}

var (
	// unseen matches what a reader would miss, other than a single invisible character: a mark that is
	// none, tags, three blank lines, spaces that end a line or push its rest away, and a pile of accents.
	unseen = lazy.Regexp(`(?m)<U\+|[\x{E0020}-\x{E007E}]+|\n([\t\r\pZ\p{Cf}]*\n){3,}| +$| {17,}|\p{Mn}{4,}`)
	word   = lazy.Regexp(`[\pL\pM]+`)
)

// visible puts a mark such as <U+200B> for all that a model reads and a person would not.
// No two texts give the same result. Line breaks stay.
func visible(s string) string {
	s = unseen().ReplaceAllStringFunc(s, func(run string) string {
		first, _ := utf8.DecodeRuneInString(run)
		switch {
		case first == '<':
			return "<U+003C>U+"
		case first == ' ' || first == '\n' || unicode.Is(unicode.Mn, first):
			return encode(run, func(rune) bool { return true })
		}
		// Each tag character mirrors one of ASCII.
		spelled := strings.Map(func(r rune) rune { return r - 0xE0000 }, run)
		return fmt.Sprintf("<%U... invisible tags that spell %q>", first, spelled)
	})
	s = word().ReplaceAllStringFunc(s, func(word string) string {
		if !strings.ContainsFunc(word, func(r rune) bool { return r < utf8.RuneSelf }) {
			return word
		}
		return encode(word, func(r rune) bool { return unicode.In(r, unicode.Cyrillic, unicode.Greek) })
	})
	return encode(s, isInvisible)
}

func isInvisible(r rune) bool {
	const blankBraille, objectReplacement, nullNotehead = 0x2800, 0xFFFC, 0x1D159
	return r != '\n' && !unicode.IsPrint(r) || r == blankBraille || r == objectReplacement || r == nullNotehead ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// encode puts a mark for each run of a character that pick picks.
func encode(s string, pick func(rune) bool) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if !pick(r) {
			out.WriteString(s[:size])
			s = s[size:]
			continue
		}
		rest := strings.TrimLeft(s, string(r))
		if count := (len(s) - len(rest)) / size; count > 1 {
			fmt.Fprintf(&out, "<%U x%d>", r, count)
		} else {
			fmt.Fprintf(&out, "<%U>", r)
		}
		s = rest
	}
	return out.String()
}

// lookAlikes returns rows that spell out a change, if each of its edits could be overlooked.
func lookAlikes(old, edited string) []string {
	a, b := []rune(old), []rune(edited)
	var pairs []string
	for _, edit := range lcs.DiffRunes(a, b) {
		was, is := a[edit.Start:edit.End], b[edit.ReplStart:edit.ReplEnd]
		both := string(was) + string(is)
		swapsForeign := len(was) == len(is) && len(both) > len(was)+len(is)
		isOneShape := len(was) > 0 && len(is) > 0 && slices.ContainsFunc(shapes, func(letters string) bool {
			return strings.Trim(both, letters) == ""
		})
		if !swapsForeign && !isOneShape && norm.NFKC.String(string(was)) != norm.NFKC.String(string(is)) {
			return nil
		}
		pairs = append(pairs, codes(was)+" -> "+codes(is))
	}
	if len(pairs) == 0 {
		return nil
	}
	return headingOf(0, "these may look alike: "+strings.Join(pairs, ", "))
}

// shapes holds the characters of ASCII that look like one another.
var shapes = []string{"Il1|", "O0", "rnm"}

func codes(runes []rune) string { return strings.Trim(fmt.Sprintf("%U", runes), "[]") }
