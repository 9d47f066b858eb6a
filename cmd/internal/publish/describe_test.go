package publish

import (
	"archive/zip"
	"bytes"
	"errors"
	"testing"

	"github.com/ardsign/ardsign/internal/format/mediatype"
)

func TestDescribe(t *testing.T) {
	const skill = "---\r\nname: PDF Forms\r\ndescription: Fills in forms\r\n---\r\nSteps.\r\n"
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	member, err := writer.Create("pdf/SKILL.md")
	if err == nil {
		_, err = member.Write([]byte(skill))
	}
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}

	mcp, a2a := string(mediatype.MCPCard), string(mediatype.A2ACard)
	for _, c := range []struct{ file, content, mediaType, name string }{
		{"server.json", "\ufeff" + `{"name":"io.acme/Wetter Dienst","remotes":[]}`, mcp, "wetter-dienst"},
		{"card.json", `{"serverInfo":{"name":"shop"},"transport":{"endpoint":"/mcp"}}`, mcp, "shop"},
		{"card.json", `{"name":"天気","endpoint":"https://acme.example/mcp"}`, mcp, "card"},
		{"agent.json", `{"name":"A/B tester","supportedInterfaces":[]}`, a2a, "a-b-tester"},
		{"package.json", `{"name":"left-pad","version":"1.0.0"}`, "application/json", "package"},
		{"team.json", `{"specVersion":"1.0","entries":[]}`, string(mediatype.Catalog), "team"},
		{"forms.md", skill, skillText, "pdf-forms"},
		{"SKILL.md", "---\n: [\n---\n", skillText, ""},
		{"README.md", "# Title\n", "text/markdown", "readme"},
		{"x.zip", archive.String(), skillArchive, "pdf-forms"},
		{"model.bin", "\x00\x01", "application/octet-stream", "model"},
	} {
		d, err := describe([]byte(c.content), c.file, "")
		if err != nil || d.mediaType != c.mediaType || d.name != c.name {
			t.Errorf("%s: got %s %q, want %s %q: %v", c.content, d.mediaType, d.name, c.mediaType, c.name, err)
		}
	}
}

func FuzzDescribe(f *testing.F) {
	f.Add([]byte(`{"name":"a/b","remotes":[],"skills":[{"examples":["x"]}]}`), "a.json")
	f.Add([]byte("---\nname: a\ndescription: b\n---\n"), "SKILL.md")
	f.Fuzz(func(t *testing.T, data []byte, file string) {
		d, err := describe(data, file, "")
		if err == nil && d.name != "" && !validName.MatchString(d.name) {
			t.Errorf("%q cannot end an identifier", d.name)
		}
		if n := len(d.representativeQueries()); n > 5 {
			t.Errorf("%d queries", n)
		}
	})
}
