package jsondoc_test

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestParse(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for _, c := range []struct{ text, want string }{
		{"{\n  \"a\": 1,\n  \"\\u0061\": 2\n}", "line 3, column 3: duplicate member /a"},
		{"{\"é\": \"\xff\"}", "line 1, column 8: not UTF-8"},
		{"{\x00\"\x00", "save the file as UTF-8"},
		{`{"a": "\ud800"}`, "surrogate"},
		{`{"a": 1,}`, "no comma before a closing bracket"},
		{`{"a": 1} {}`, "line 1, column 10: more text follows"},
		{`{"a": [`, "ends too early"},
		{`{"a": "b\"`, "ends too early"},
		{"\uFEFF\uFEFF{}", "line 1, column 1"},
		{" \n", "it is empty"},
		{"<!doctype html>", "this is HTML"},
		{nested(128), ""},
		{nested(129), "JSON depth limit of 128"},
		{nested(20000), "JSON depth limit of 128"},
		{`"` + nested(200) + `"`, ""},
	} {
		_, err := jsondoc.Parse([]byte(c.text))
		testpub.WantError(t, err, c.want)
	}
}

func TestByteOrderMarks(t *testing.T) {
	const text = `{"name": "Zoë"}`
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{"\uFEFF" + text, utf16} {
		if doc, err := jsondoc.Parse([]byte(saved)); err != nil || doc.Text != text {
			t.Errorf("Parse(%q) = %q, %v", saved, doc.Text, err)
		}
		if _, err := jsondoc.ParseUTF8([]byte(saved)); err == nil {
			t.Errorf("ParseUTF8(%q) took a byte order mark", saved)
		}
	}
}

func TestCanonicalNumbers(t *testing.T) {
	for literal, want := range map[string]string{
		"1.0": "1", "-0": "0", "1E2": "100", "0.1": "0.1", "9007199254740992": "9007199254740992", "1e21": "1e+21",
		"0.30000000000000004": "0.30000000000000004", "5e-324": "5e-324", "1.500000000000000000000": "1.5", "0e999": "0",
		"9007199254740993": "", "-9007199254740993": "", "1e999": "", "1e-999": "", "0.10000000000000001": "",
	} {
		got, err := jsondoc.Value(`{"1e999":[` + literal + `]}`).Canonical()
		if want == "" {
			testpub.WantError(t, err, "does not survive")
		} else if string(got) != `{"1e999":[`+want+`]}` {
			t.Errorf("%s became %s, %v", literal, got, err)
		}
	}
}

func TestRenderKeepsLayout(t *testing.T) {
	add := func(v jsondoc.Value) jsondoc.Value { return v.Set("new", `{"x":[1,2],"y":{}}`) }
	for name, c := range map[string]struct {
		text string
		edit func(jsondoc.Value) jsondoc.Value
		want string
	}{
		"tabs and CRLF": {"{\r\n\t\"a\": 1.0\r\n}\r\n", add,
			"{\r\n\t\"a\": 1.0,\r\n\t\"new\": {\r\n\t\t\"x\": [\r\n\t\t\t1,\r\n\t\t\t2\r\n\t\t],\r\n\t\t\"y\": {}\r\n\t}\r\n}\r\n"},
		"minified": {`{"a":"\u00e9"}`, add, `{"a":"\u00e9","new":{"x":[1,2],"y":{}}}`},
		"one line": {`{ "a": 1 }`, add, `{ "a": 1, "new": {"x": [1, 2], "y": {}} }`},
		"removed member": {"{\n    \"a\": 1,\n\n    \"b\" : [ 2 ],\n    \"c\": 3\n}", func(v jsondoc.Value) jsondoc.Value { return v.Without("a", "c") },
			"{\n\n    \"b\" : [ 2 ]\n}"},
		"removed element": {"{\"a\": [\n { \"x\":1 },\n {\"y\":  2}\n]}", func(v jsondoc.Value) jsondoc.Value {
			return v.Set("a", jsondoc.Array(slices.Collect(v.Get("a").Elements())[1]))
		}, "{\"a\": [\n {\"y\":  2}\n]}"},
	} {
		doc, _ := jsondoc.Parse([]byte(c.text))
		if got, err := doc.Render(c.edit(doc.Root)); string(got) != c.want {
			t.Errorf("%s: got %q, %v\nwant %q", name, got, err, c.want)
		}
	}
	doc, _ := jsondoc.Parse([]byte("{}"))
	_, err := doc.Render(doc.Root.Set("a", jsondoc.Value(strings.Repeat("[", 128)+strings.Repeat("]", 128))))
	testpub.WantError(t, err, "JSON depth limit")
}

func TestDiff(t *testing.T) {
	var got []string
	for _, c := range jsondoc.Diff(`{"same":1.0,"a/b":"x","gone":true,"list":[1,3]}`, `{"list":[1,2,3],"a/b":"y","same":1,"new":{ }}`) {
		got = append(got, c.String())
	}
	if want := []string{`/a~1b: "x" -> "y"`, "/gone: removed true", "/list/1: added 2", "/new: added {}"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// walk builds a value from our scanner's view of it.
func walk(v jsondoc.Value) any {
	switch {
	case v.IsObject():
		object := map[string]any{}
		for name, member := range v.Members() {
			object[name] = walk(member)
		}
		return object
	case v.IsArray():
		array := []any{}
		for element := range v.Elements() {
			array = append(array, walk(element))
		}
		return array
	case v.IsString():
		return v.Text()
	}
	var scalar any
	_ = json.Unmarshal([]byte(v), &scalar)
	return scalar
}

var seeds = []string{
	`{"a":[1,-2.5e3,{"b\"\\":"\\\"]"}],"":null}`, "\uFEFF{\r\n\t\"a\" : [ ] ,\"b\":{ }\r\n}\n", `[[true],false,"\ud83d\ude00"]`, `12`, `"x"`,
}

func FuzzParse(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		doc, err := jsondoc.Parse(data)
		var want any
		if err != nil || json.Unmarshal([]byte(doc.Root), &want) != nil {
			return
		}
		if got := walk(doc.Root); !reflect.DeepEqual(got, want) {
			t.Fatalf("we read %#v, the library %#v", got, want)
		}
		if canonical, err := doc.Root.Canonical(); err == nil && !reflect.DeepEqual(walk(jsondoc.Value(canonical)), want) {
			t.Fatalf("the canonical form %s is another value", canonical)
		}
	})
}

func FuzzEdit(f *testing.F) {
	for i, seed := range seeds {
		f.Add([]byte(seed), "a", []byte(seeds[(i+1)%len(seeds)]))
	}
	f.Fuzz(func(t *testing.T, data []byte, name string, other []byte) {
		doc, err := jsondoc.Parse(data)
		value, otherErr := jsondoc.Parse(other)
		if err != nil || otherErr != nil || strings.ToValidUTF8(name, "") != name {
			return
		}
		if same, _ := doc.Render(doc.Root); !bytes.Equal(same, []byte(doc.Text)) {
			t.Fatalf("no edit gave %q", same)
		}
		set := doc.Root.Set(name, value.Root)
		if set.Get(name) != value.Root || set.Without(name).Get(name) != "" {
			t.Fatalf("setting %q gave %s", name, set)
		}
		for _, edited := range []jsondoc.Value{set, doc.Root.Without(name), value.Root} {
			rendered, err := doc.Render(edited)
			if err != nil {
				continue // too deep
			}
			again, err := jsondoc.ParseUTF8(rendered)
			if err != nil || !reflect.DeepEqual(walk(again.Root), walk(edited)) {
				t.Fatalf("%s was rendered as %q: %v", edited, rendered, err)
			}
			if edited.CheckNumbers() == nil && len(jsondoc.Diff(edited, again.Root)) > 0 {
				t.Fatalf("%s differs from its rendering", edited)
			}
		}
	})
}
