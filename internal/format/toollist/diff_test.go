package toollist_test

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
)

func TestADiffReadsAsAnOutline(t *testing.T) {
	const approved = `{"tools":[{"name":"find","description":"One\nTwo\nThree\nFour\nFive\nSix\nSeven","annotations":{"readOnlyHint":true},
		"inputSchema":{"properties":{"filter":{"anyOf":[{"properties":{"city":{"type":"string"}}}]},"same":{"type":"number"}}}}]}`
	later := strings.NewReplacer(`Five`, `Five\n- name: \"x\"`, `true`, `{"a":1}`, `"string"`, `"string","description":"A key"`).Replace(approved)
	const want = `tool "find": changed
  description:
  ...
    | Five
+   | - name: "x"
    | Six
  inputSchema:
    properties:
      filter:
        anyOf:
          [0]:
            properties:
              city:
+               description: "A key"
  annotations:
-   readOnlyHint: true
+   readOnlyHint:
+     a: 1`
	var lines []string
	for _, change := range toollist.Diff(parse(t, approved), parse(t, later)) {
		lines = append(lines, change.Text)
	}
	if got := strings.Join(lines, "\n"); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestWhatAReaderWouldMissIsMarked(t *testing.T) {
	for later, want := range map[string]string{
		"Find a\u200b page":                                `a<U+200B> page`,
		"Find a page\u202e\x1b[2K\r":                       `<U+202E><U+001B>[2K<U+000D>`,
		"Find a page\ufe0f\U000E0100\u3164\u2800":          `<U+FE0F><U+E0100><U+3164><U+2800>`,
		"Find a page\U000E0048\U000E0069":                  `<U+E0048... invisible tags that spell "Hi">`,
		"Find a page" + strings.Repeat(" ", 500) + "x":     `page<U+0020 x500>x`,
		"Find a page" + strings.Repeat("\n", 500) + "x":    `page<U+000A x500>x`,
		"Find a page" + strings.Repeat("\n \t", 500) + "x": `<U+000A>`,
		"Find a page ":                        `page<U+0020>`,
		"Find a\u00a0page":                    `a<U+00A0>page`,
		"Find a page\u0300\u0300\u0300\u0300": `page<U+0300 x4>`,
		"Find a page<U+200B>":                 `page<U+003C>U+200B>`,
		"Find a p\u0430ge":                    `p<U+0430>ge`,
		"Find \u0430 page":                    `? these may look alike: U+0061 -> U+0430`,
		"F\u0131nd a page":                    `? these may look alike: U+0069 -> U+0131`,
	} {
		lines := toollist.DiffInstructions("Find a page", later)
		if got := strings.Join(lines, "\n"); !strings.Contains(got, want) || len(lines) > 200 {
			t.Errorf("%+.40q: got\n%.500s\nwant %s", later, got, want)
		}
	}
	for _, pair := range [][2]string{{"paypal", "paypaI"}, {"caf\u00e9", "cafe\u0301"}} {
		if lines := toollist.DiffInstructions(pair[0], pair[1]); !strings.HasPrefix(lines[len(lines)-1], "? ") {
			t.Errorf("got %q", lines)
		}
	}
	if lines := toollist.DiffInstructions("Найти страницу", "Найти 页面 café"); len(lines) != 2 || strings.Contains(lines[1], "<") {
		t.Errorf("plain text is marked: %q", lines)
	}
}

func TestLongTextIsWrappedAndWhole(t *testing.T) {
	long := strings.Repeat("A sentence of some words. ", 1000) + strings.Repeat("x", 1000)
	var joined strings.Builder
	for _, line := range toollist.DiffInstructions("", long)[1:] {
		joined.WriteString(line[len("+   |"):])
	}
	if joined.String() != " "+long {
		t.Errorf("got %d characters of %d", joined.Len(), len(long))
	}
}

func TestNoChangeIsInvisible(t *testing.T) {
	deep := func(s string) string { return strings.Repeat(`{"a":`, 40) + s + strings.Repeat("}", 40) }
	values := []string{
		`1`, `"1"`, `null`, `""`, `{}`, `[]`, `[{}]`, `{"[0]":{}}`, `"a b"`, `"a\nb"`, `"a\\nb"`, `"a  b"`, `"a\n"`,
		`"\ud83d"`, `"\ud83e"`, `"\\ud83d"`, `{"\ud83d":1}`, `{"\ud83e":1}`, `{"a":1,"a":2}`, `{"a":3,"a":2}`, deep("1"), deep("2"),
	}
	for _, a := range values {
		for _, b := range values {
			checkDiff(t, `{"name":"t","x":`+a+`}`, `{"name":"t","x":`+b+`}`)
		}
	}
}

func checkDiff(t *testing.T, old, edited string) {
	t.Helper()
	a, errA := toollist.NewDefinition(jsondoc.Value(old))
	b, errB := toollist.NewDefinition(jsondoc.Value(edited))
	if errA != nil || errB != nil {
		return
	}
	lines := toollist.DiffDefinition(a, b)
	if a.Equal(b) == slices.ContainsFunc(lines, func(line string) bool { return line[0] == '+' || line[0] == '-' }) {
		t.Errorf("%s to %s: got %q", old, edited, lines)
	}
	for _, line := range lines {
		if text.Safe(line) != line || utf8.RuneCountInString(line) > 90 || !strings.Contains("+-? ", line[:1]) {
			t.Errorf("%s to %s: got the line %q", old, edited, line)
		}
	}
}

func FuzzDiff(f *testing.F) {
	f.Add([]byte(`{"a\n+ b":["x"]}`), []byte(`"One. Two\n\n\n\n\u200b  "`))
	f.Fuzz(func(t *testing.T, old, edited []byte) {
		a, errA := jsondoc.ParseUTF8(old)
		b, errB := jsondoc.ParseUTF8(edited)
		if errA == nil && errB == nil {
			checkDiff(t, `{"name":"t","x":`+string(a.Root)+`}`, `{"name":"t","x":`+string(b.Root)+`}`)
		}
	})
}
