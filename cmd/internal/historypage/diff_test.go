package historypage

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog/audit"
)

func TestDiff(t *testing.T) {
	digest := func(tail string) string { return `"sha256:` + strings.Repeat("a", 64-len(tail)) + tail + `"` }
	blob := func(char string) string { return `"data:text/plain;base64,` + strings.Repeat(char, 400) + `"` }
	attached := testpub.NewSigner(t, "assessor.example").Statement("did:web:acme.example", "SOC2", "").Get("uri")
	words := strings.Repeat("x ", 900)
	// want is part of the new value, with what is marked in braces.
	for _, c := range []struct{ old, edited, want string }{
		{`"Reads the forecast for a city ` + words + `"`, `"Sends the forecast for any city ` + words + `"`, `"{Sends }the forecast for {any }city`},
		{`"1.0.0"`, `"1.1.0"`, `{"1.1.0"}`},
		{``, `{"a":[{"b":1}]}`, "\n  \"a\": [\n"},
		{blob("A"), blob("B"), `[data:text/plain;base64, 423 characters, hash `},
		{``, string(attached), `SOC2 statement in the name of did:web:assessor.example, about did:web:acme.example`},
		{`1`, digest(""), `sha256:aaaaaaaaaaaa…"`},
		{`[` + digest("") + `]`, `[` + digest("b") + `]`, `aab}"`},
		{`"a ` + words + `b"`, `"c ` + words + `d"`, `"{c x x `},
		{`"a"`, "\"a\u202e\"", `\u202e`},
	} {
		got := ""
		for _, s := range rowOf(audit.Member{Old: []byte(c.old), New: []byte(c.edited)}).New {
			if s.Changed {
				s.Text = "{" + s.Text + "}"
			}
			got += s.Text
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("got %q, want %q in it", got, c.want)
		}
	}

	got := ""
	for _, g := range diffOf(audit.Change{Artifact: []audit.Member{{Path: "/url"}}, Members: []audit.Member{
		{Path: "/digest", Old: []byte(digest("")), New: []byte(digest("b"))},
		{Path: "/trustManifest/a", New: []byte("1")},
		{Path: "/trustManifest/b", New: []byte("1")},
		{Path: "/trustManifests/x/a", New: []byte("1")},
		{Path: "/version"},
	}}) {
		for _, r := range g.Rows {
			got += r.Path + " "
		}
	}
	if want := "/version /url /trustManifest/b /trustManifests/x/a /digest "; got != want {
		t.Errorf("got the rows %q, want %q", got, want)
	}
}
