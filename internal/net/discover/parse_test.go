package discover

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

var linkFields = map[string][]link{
	`<a>; rel=ard`:                              {{target: "a", rel: "ard"}},
	`<a,b;c>;REL = "x ard" , <d>`:               {{target: "a,b;c", rel: "x ard"}, {target: "d"}},
	`<a>; title="x, <b>; rel=ard"; rel=next`:    {{target: "a", rel: "next"}},
	`<a>; title="\"; rel=ard; \\"; rel="n\ext"`: {{target: "a", rel: "next"}},
	`<a>; rel=next; rel=ard`:                    {{target: "a", rel: "next"}},
	`<a>; rel; rel=ard`:                         {{target: "a"}},
	`, <a>; crossorigin; rel=ard ;anchor="#x"`:  {{target: "a", rel: "ard", anchor: "#x"}},
	`<a>; title*=UTF-8''x%2c; rel=ard,,<b>`:     {{target: "a", rel: "ard"}, {target: "b"}},
	`<a>; rel=ard, b; rel=ard, <c>`:             {{target: "a", rel: "ard"}},
	`<a; rel=ard`:                               nil,
	``:                                          nil,
}

func TestParseLinks(t *testing.T) {
	for field, want := range linkFields {
		if got := parseLinks(field); !slices.Equal(got, want) {
			t.Errorf("%s: got %+v, want %+v", field, got, want)
		}
	}
}

// Whatever was read is read again once it is written with quotes.
func FuzzLinkHeader(f *testing.F) {
	for field := range linkFields {
		f.Add(field)
	}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace
	f.Fuzz(func(t *testing.T, field string) {
		links := parseLinks(field)
		var written strings.Builder
		for _, l := range links {
			fmt.Fprintf(&written, `<%s>; title="%s"; rel="%s"; anchor="%s", `, l.target, escape(l.target+",;"), escape(l.rel), escape(l.anchor))
		}
		if again := parseLinks(written.String()); !slices.Equal(again, links) {
			t.Errorf("%+v became %+v", links, again)
		}
	})
}

func FuzzPage(f *testing.F) {
	f.Add([]byte(`<base href=/a/><link rel="ard" href=m><template><link></template><body>` + script(`{"@graph":[`+entry("a")+`]}`)))
	f.Add([]byte(script(manifest("a"))))
	f.Fuzz(func(t *testing.T, body []byte) {
		p := parsePage(body)
		p.URL = site + "/"
		if len(p.htmlLinks(relARD))+len(p.htmlLinks(relAICatalog)) < len(p.links) {
			t.Errorf("kept a link of another relation: %+v", p.links)
		}
		if m, err := embedded(p.scripts); m != nil && (err != nil || !strings.Contains(m.JSON(), `"entries"`) && !strings.Contains(m.JSON(), `\`)) {
			t.Errorf("made %s, with the error %v", m.JSON(), err)
		}
	})
}

func FuzzRobots(f *testing.F) {
	f.Add([]byte("User-agent: *\r\nAgentmap: /a # b\n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, u := range parseRobots(body) {
			if u == "" || strings.ContainsAny(u, "#\r\n") {
				t.Errorf("read %q", u)
			}
		}
	})
}
