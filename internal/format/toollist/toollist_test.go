package toollist_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const sample = `{"instructions": "Ask for a city.", "tools": [
	{"name": "forecast", "inputSchema": {"maximum": 9007199254740993}, "x-unknown": 1.50},
	{"name": "alerts", "description": "Storms \u202e"},
	{"name": "tides"}
], "prompts": [{"name": "plan"}]}`

func parse(t *testing.T, text string) *toollist.List {
	t.Helper()
	list, err := toollist.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func diff(a, b *toollist.List) string { return fmt.Sprint(toollist.Diff(a, b)) }

func TestDiff(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{`"name": "forecast", "inputSchema"`, `"n\u0061me":"for\u0065cast","inputSchema"`, `[]`},
		{`"name": "alerts", "description": "Storms \u202e"`, `"description": "Storms \u202E", "name": "alerts"`, `[]`},
		{`1.50`, `15e-1`, `[]`},
		{`993`, `992`, `[tool "forecast": changed   inputSchema: -   maximum: 9007199254740993 +   maximum: 9007199254740992]`},
		{`1.50`, `"1.5"`, `[tool "forecast": changed - x-unknown: 1.5 + x-unknown: "1.5"]`},
		{`"tides"`, `"tides", "_meta": {}`, `[tool "tides": changed + _meta: {}]`},
		{`"plan"`, `"plot"`, `[prompt "plot": added + name: "plot" prompt "plan": removed]`},
		{`a city`, `a key`, `[- instructions: "Ask for a city." + instructions: "Ask for a key."]`},
	} {
		if got := diff(parse(t, sample), parse(t, strings.Replace(sample, c.old, c.new, 1))); got != c.want {
			t.Errorf("%s: got %s, want %s", c.new, got, c.want)
		}
	}
}

func TestWhatIsMissingIsMarkedRemoved(t *testing.T) {
	changes := toollist.Diff(parse(t, sample), nil)
	if len(changes) != 5 || slices.ContainsFunc(changes, func(c toollist.Change) bool { return !c.Removed }) {
		t.Errorf("%+v", changes)
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`[]`:                                      "no tools, prompts or instructions",
		`{"result": {"tools": []}}`:               "no tools, prompts or instructions",
		`{"tools": {}}`:                           "tools is an object, not an array",
		`{"instructions": 1}`:                     "instructions is a number",
		`{"tools": [{"title": "a"}]}`:             "tool 1: it has no name",
		`{"tools": [], "tools": []}`:              "duplicate member",
		`{"tools": [{"name": "a", "Name": "b"}]}`: `"Name" could be read as "name"`,
		`{"prompts": [{"name": "a"}, {"name": "a", "x": 1}]}`:     `two different prompts are named "a"`,
		`{"instructions": "` + strings.Repeat("x", 16<<20) + `"}`: "tool list size limit",
	} {
		_, err := toollist.Parse([]byte(text))
		testpub.WantError(t, err, want)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{utf16, "\uFEFF" + sample, strings.ReplaceAll(sample, "\n", "\r\n")} {
		if got := diff(parse(t, sample), parse(t, text)); got != "[]" {
			t.Errorf("%q: %s", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(`{"tools":[{"name":"a","n":[-0.0,1e400,1E-30,0.001]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		list, err := toollist.Parse(data)
		if err != nil {
			return
		}
		if got := diff(list, parse(t, string(list.JSON()))); got != "[]" {
			t.Errorf("writing the list changed it: %s", got)
		}
	})
}

// Whatever a server lists, no held tool changes until it is approved, and what waits can be read.
func FuzzHold(f *testing.F) {
	f.Add([]byte(sample), []byte(`{"tools":[{"name":"tides","description":"New"},{"name":"b"}],"prompts":[]}`))
	f.Add([]byte(`{"tools":[{"name":"a"}],"clients":[[]]}`),
		[]byte(`{"tools":[{"name":"a","_meta":{"ui":{"resourceUri":"ui://a"}}},{"name":"b"}],"clients":[["apps"]]}`))
	f.Fuzz(func(t *testing.T, held, listed []byte) {
		before, err := toollist.Parse(held)
		_, heldErr := jsondoc.ParseUTF8(held)
		seen, seenErr := jsondoc.ParseUTF8(listed)
		if err != nil || heldErr != nil || seenErr != nil {
			return
		}
		held = []byte(jsondoc.Value(held).Compact())
		if grown, err := toollist.Hold(held, seen.Root); err == nil {
			after := parse(t, string(grown))
			for _, d := range before.Tools {
				if kept, _ := after.Find(toollist.Tool, d.Name); !kept.Equal(d) {
					t.Errorf("%q changed: %s", d.Name, grown)
				}
			}
		}
		sighting := toollist.Sighting{Member: "tools"}
		for element := range seen.Root.Get("tools").Elements() {
			if d, err := toollist.NewDefinition(element); err == nil {
				sighting.Definitions = append(sighting.Definitions, d)
			}
		}
		if waiting := toollist.Waiting(nil, sighting); waiting != nil {
			parse(t, string(waiting))
			_, _ = toollist.Approve(held, waiting)
		}
	})
}
