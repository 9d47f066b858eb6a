package toollist_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func define(t *testing.T, text string) toollist.Definition {
	t.Helper()
	d, err := toollist.NewDefinition(jsondoc.Value(text))
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestTheOrderOfRequiredCountsOnlyInData(t *testing.T) {
	for members, isSame := range map[string]bool{
		`"inputSchema":{"required":%s}`:                                          true,
		`"outputSchema":{"properties":{"default":{"items":{"required":%s}}}}`:    true,
		`"inputSchema":{"$defs":{"x":{"anyOf":[true,{"not":{"required":%s}}]}}}`: true,
		`"inputSchema":{"dependentRequired":{"x":%s}}`:                           true,
		`"inputSchema":{"dependencies":{"x":{"required":%s}}}`:                   true,
		`"inputSchema":{"default":{"required":%s}}`:                              false,
		`"inputSchema":{"properties":{"x":{"const":{"required":%s}}}}`:           false,
		`"inputSchema":{"properties":{"required":{"enum":%s}}}`:                  false,
		`"inputSchema":{"examples":[{"properties":{"x":{"required":%s}}}]}`:      false,
		`"_meta":{"inputSchema":{"required":%s}}`:                                false,
		`"required":%s`: false,
	} {
		with := func(names string) toollist.Definition {
			return define(t, `{"name":"t",`+fmt.Sprintf(members, names)+`}`)
		}
		if with(`["a","b"]`).Equal(with(`["\u0062", "a"]`)) != isSame || with(`["a","b"]`).Equal(with(`["a"]`)) {
			t.Errorf("%s is compared wrongly", members)
		}
	}
}

const (
	plain    = `{"name":"a"}`
	withView = `{"name":"a","_meta":{"ui":{"resourceUri":"ui://a"}}}`
	both     = `{"instructions":"x","tools":[` + plain + `],"variants":{"instructions":"y","tools":[` + withView + `]}}`
)

func TestADiffShowsVariants(t *testing.T) {
	for old, edited := range map[string]string{"ui://a": "ui://POISON", `"y"`: `"POISON"`} {
		later := parse(t, strings.Replace(both, old, edited, 1))
		for _, approved := range []*toollist.List{nil, parse(t, both)} {
			if got := diff(approved, later); !strings.Contains(got, "POISON") {
				t.Errorf("%s is not in %s", edited, got)
			}
		}
	}
	if got := diff(parse(t, both), parse(t, string(parse(t, both).JSON()))); got != "[]" {
		t.Errorf("writing the list changed it: %s", got)
	}
	_, err := toollist.Parse([]byte(`{"tools":[],"variants":{"tools":[` + plain + `]}}`))
	testpub.WantError(t, err, "is not among the tools")
}

func TestWhatAHeldListGains(t *testing.T) {
	const (
		further  = `{"name":"b"}`
		appOnly  = `{"name":"b","_meta":{"ui":{"visibility":["app"]}}}`
		sampling = `{"sampling":{}}`
		apps     = `{"extensions":{"` + toollist.AppsExtension + `":{}}}`
	)
	seen := func(capabilities, tools string) jsondoc.Value {
		return toollist.NewClient(jsondoc.Value(capabilities)).Saw(jsondoc.Value(`{"tools":[` + tools + `]}`))
	}
	for name, c := range map[string]struct {
		// sights are pairs of capabilities and tools. The last tool is the one in question.
		sights []string
		isHeld bool
	}{
		"a view":                  {[]string{"{}", plain, apps, withView}, true},
		"no view":                 {[]string{apps, withView, "{}", plain}, true},
		"another view":            {[]string{apps, withView, apps, strings.Replace(withView, "//a", "//b", 1)}, false},
		"a third variant":         {[]string{"{}", plain, apps, withView, apps, strings.Replace(withView, "//a", "//b", 1)}, false},
		"a view and a text":       {[]string{"{}", plain, apps, `{"title":"x",` + withView[1:]}, false},
		"a text in the view":      {[]string{"{}", plain, apps, strings.Replace(withView, `"res`, `"x":"y","res`, 1)}, false},
		"a tool for a new client": {[]string{"{}", plain, sampling, further}, true},
		"a tool for the same":     {[]string{sampling, plain, sampling, further}, false},
		"a tool for a lesser one": {[]string{sampling, plain, "{}", further}, false},
		"a tool the second time":  {[]string{"{}", plain, sampling, plain, sampling, further}, false},
		"a tool beside a change":  {[]string{"{}", plain, sampling, `{"name":"a","title":"x"} ,` + further}, false},
		"a tool for an app":       {[]string{"{}", plain, apps, appOnly}, true},
		"a plain tool for an app": {[]string{"{}", plain, apps, further}, false},
	} {
		var held []byte
		for i := 0; i < len(c.sights); i += 2 {
			var err error
			if held, err = toollist.Hold(held, seen(c.sights[i], c.sights[i+1])); err != nil {
				t.Fatal(name, err)
			}
		}
		tools := parse(t, `{"tools":[`+c.sights[len(c.sights)-1]+`]}`).Tools
		last, first := tools[len(tools)-1], define(t, c.sights[1])
		list := parse(t, string(held))
		if list.Counterpart(toollist.Tool, last).Equal(last) != c.isHeld || !list.Counterpart(toollist.Tool, first).Equal(first) {
			t.Errorf("%s: %s", name, held)
		}
	}
	if parse(t, `{"tools":[]}`).Grows(seen(sampling, further)) {
		t.Error("a list that names no clients has grown")
	}
}

func TestWaiting(t *testing.T) {
	a, b := define(t, plain), define(t, `{"name":"b"}`)
	halfPair := define(t, `{"name":"c","title":"\ud83d"}`)
	var waiting []byte
	for _, step := range []struct {
		toollist.Sighting
		want string
	}{
		{toollist.Sighting{Member: "tools", Passed: []string{"a"}, Whole: true}, ""},
		{toollist.Sighting{Member: "tools", Definitions: []toollist.Definition{b, halfPair}}, `{"tools":[{"name":"b"}]}`},
		{toollist.Sighting{Member: "tools", Definitions: []toollist.Definition{a, a}}, `{"tools":[{"name":"a"},{"name":"b"}]}`},
		{toollist.Sighting{Member: "tools", Passed: []string{"a"}}, `{"tools":[{"name":"b"}]}`},
		{toollist.Sighting{Member: "prompts", Whole: true}, `{"tools":[{"name":"b"}]}`},
		{toollist.Sighting{Member: "instructions", Instructions: "x"}, `{"instructions":"x","tools":[{"name":"b"}]}`},
		{toollist.Sighting{Member: "tools", Whole: true}, `{"instructions":"x"}`},
		{toollist.Sighting{Member: "instructions"}, ""},
	} {
		waiting = toollist.Waiting(waiting, step.Sighting)
		if string(waiting) != step.want || step.want == "" && waiting != nil {
			t.Fatalf("%+v: got %s, want %s", step.Sighting, waiting, step.want)
		}
	}

	defer func(was limit.Size) { limit.ToolList = was }(limit.ToolList)
	limit.ToolList.Max = 45
	waiting = toollist.Waiting(nil, toollist.Sighting{Member: "tools", Definitions: []toollist.Definition{a, b}})
	waiting = toollist.Waiting(waiting, toollist.Sighting{Member: "instructions", Instructions: strings.Repeat("x", 45)})
	if string(waiting) != `{"tools":[{"name":"a"}]}` {
		t.Errorf("past the limit: %s", waiting)
	}
}

func TestApproveEndsEveryVariantOfTheOldText(t *testing.T) {
	for waiting, want := range map[string]string{
		`{"instructions":"z","tools":[{"name":"a","title":"z"}]}`: `{"instructions":"z","tools":[{"name":"a","title":"z"}]}`,
		`{"tools":[{"name":"b"}]}`:                                strings.Replace(both, plain, plain+`,{"name":"b"}`, 1),
	} {
		got, err := toollist.Approve([]byte(both), []byte(waiting))
		if string(got) != want {
			t.Errorf("%s: got %s, %v", waiting, got, err)
		}
	}
}

func TestApproveKeepsTheOtherClientsOwnText(t *testing.T) {
	titled := func(title, tool string) string { return `{"title":"` + title + `",` + tool[1:] }
	held := []byte(`{"tools":[` + plain + `]}`)
	for _, step := range []struct{ approved, kept, ended string }{
		{titled("chart", withView), plain, withView},
		{titled("table", plain), titled("chart", withView), plain},
		{titled("map", withView), titled("table", plain), titled("chart", withView)},
	} {
		var err error
		if held, err = toollist.Approve(held, []byte(`{"tools":[`+step.approved+`]}`)); err != nil {
			t.Fatal(err)
		}
		holds := func(tool string) bool {
			return parse(t, string(held)).Counterpart(toollist.Tool, define(t, tool)).Equal(define(t, tool))
		}
		if !holds(step.approved) || !holds(step.kept) || holds(step.ended) {
			t.Errorf("after %s: %s", step.approved, held)
		}
	}
}
