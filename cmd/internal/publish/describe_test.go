package publish

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ardsign/ardsign/cmd/internal/publish/skill"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const markdown = "---\r\nname: PDF Forms\r\ndescription: Fills in forms\r\n---\r\nSteps.\r\n"

// zipped returns a zip of one file.
func zipped(t *testing.T, name, content string) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	testpub.WantError(t, archive.AddFS(fstest.MapFS{name: {Data: []byte(content)}}), "")
	testpub.WantError(t, archive.Close(), "")
	return packed.String()
}

// tarred returns a tar.gz with a SKILL.md, and other members that have no content.
func tarred(t *testing.T, markdown string, others ...tar.Header) string {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	testpub.WantError(t, archive.WriteHeader(&tar.Header{Name: "./SKILL.md", Size: int64(len(markdown))}), "")
	_, err := io.WriteString(archive, markdown)
	for _, header := range others {
		err = errors.Join(err, archive.WriteHeader(&header))
	}
	testpub.WantError(t, errors.Join(err, archive.Close(), compressor.Close()), "")
	return packed.String()
}

func TestDescribe(t *testing.T) {
	mcp, a2a := string(mediatype.MCPCard), string(mediatype.A2ACard)
	for _, c := range []struct{ file, content, mediaType, name string }{
		{"server.json", "\ufeff" + `{"name":"io.acme/Wetter Dienst","remotes":[]}`, mcp, "wetter-dienst"},
		{"card.json", `{"serverInfo":{"name":"shop"},"transport":{"endpoint":"/mcp"}}`, mcp, "shop"},
		{"card.json", `{"name":"天気","endpoint":"https://acme.example/mcp"}`, mcp, "card"},
		{"agent.json", `{"name":"A/B tester","supportedInterfaces":[]}`, a2a, "a-b-tester"},
		{"package.json", `{"name":"left-pad","version":"1.0.0"}`, "application/json", "package"},
		{"team.json", `{"specVersion":"1.0","entries":[]}`, string(mediatype.Catalog), "team"},
		{"forms.md", markdown, skill.TextType, "pdf-forms"},
		{"SKILL.md", "\xff\xfe" + strings.Join(strings.Split(markdown, ""), "\x00") + "\x00", skill.TextType, "pdf-forms"},
		{"post.md", "---\ntitle: [\n---\n", "text/markdown", "post"},
		{"README.md", "# Title\n", "text/markdown", "readme"},
		{"x.zip", zipped(t, "pdf/SKILL.md", markdown), skill.ZipType, "pdf-forms"},
		{"x.tar.gz", tarred(t, markdown), skill.GzipType, "pdf-forms"},
		{"x.zip", zipped(t, "a/b/SKILL.md", ""), "application/zip", "x"},
		{"x.tgz", "\x1f\x8b", "application/gzip", "x"},
		{"model.bin", "\x00\x01", "application/octet-stream", "model"},
	} {
		d, err := describe(c.file, []byte(c.content), c.file, "")
		if err != nil || d.mediaType != c.mediaType || d.name != c.name {
			t.Errorf("%s: got %s %q, want %s %q: %v", c.content, d.mediaType, d.name, c.mediaType, c.name, err)
		}
	}
}

func TestBadSkills(t *testing.T) {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	testpub.WantError(t, err, "")
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	link := func(target string) tar.Header {
		return tar.Header{Name: "a/b", Typeflag: tar.TypeSymlink, Linkname: target}
	}
	whole := tarred(t, markdown+strings.Repeat("Steps. ", 100_000))
	for _, c := range []struct{ file, content, want string }{
		{"SKILL.md", "# Title\n", "SKILL.md: line 1: there is no front matter"},
		{"SKILL.md", "---\nname: a\n", "line 1: the front matter has no end"},
		{"SKILL.md", "---\n---\n", "line 1: the front matter has no name"},
		{"SKILL.md", "---\ndescription: b\n---\n", "line 1: the front matter has no name"},
		{"SKILL.md", "---\nname: a\n---\n", "line 1: the front matter has no description"},
		{"SKILL.md", "\ufeff---\r\nname: a\r\ndescription: Use when: asked\r\n---\r\n", "line 3: "},
		{"SKILL.md", "---\ntitle: a\nsummary: b: c\n---\n", "line 3: "},
		{"forms.md", "---\nname: a\ndescription: Use when: asked\n---\n", "line 3: "},
		{"SKILL.md", "---\nname: [a]\ndescription: b\n---\n", "line 2: name must be one value"},
		{"SKILL.md", "---\nname: a\ndescription: b\nname: c\n---\n", "line 4: name is also on line 2"},
		{"SKILL.md", "---\nname: a\ndescription: b\nmetadata: c\n---\n", "line 4: metadata must be a mapping"},
		{"SKILL.md", "---\nname: a\ndescription: b\nversion: $V\n---\n", "is a placeholder"},
		{"SKILL.md", "-\x00-\x00-\x00", "UTF-16"},
		{"x.tgz", tarred(t, "---\nname: a\ndescription:\n---\n"), "x.tgz: SKILL.md: line 3: description"},
		{"x.tgz", tarred(t, markdown, tar.Header{Name: "../a"}), "../a leads out of the archive"},
		{"x.tgz", tarred(t, markdown, tar.Header{Name: "/a"}), "/a leads out of the archive"},
		{"x.tgz", tarred(t, markdown, link("../../c")), "a/b leads out of the archive"},
		{"x.tgz", tarred(t, markdown, link("/c")), "a/b leads out of the archive"},
		{"x.tgz", tarred(t, markdown, link("../c"), tar.Header{Name: "./", Typeflag: tar.TypeDir}), ""},
		{"x.tgz", whole[:len(whole)/2], "cannot be unpacked"},
		{"x.tgz", tarred(t, markdown+key), "private key"},
	} {
		_, err := describe(c.file, []byte(c.content), c.file, "")
		testpub.WantError(t, err, c.want)
	}
}

func TestASkillThatClientsMayRefuse(t *testing.T) {
	long := "---\nname: PDF\ndescription: " + strings.Repeat("a", 1025) + "\n---\n"
	d, err := describe(skill.File, []byte(long), skill.File, "")
	if err != nil || len(d.skill.Warnings) != 2 || !strings.HasPrefix(d.skill.Warnings[0], "line 2: ") {
		t.Errorf("%v: %v", d.skill, err)
	}
}

func FuzzDescribe(f *testing.F) {
	f.Add([]byte(`{"name":"a/b","remotes":[],"skills":[{"examples":["x"]}]}`), "a.json")
	f.Add([]byte("---\nname: a\ndescription: b\n---\n"), "SKILL.md")
	f.Fuzz(func(t *testing.T, data []byte, file string) {
		d, err := describe(file, data, file, "")
		if err == nil && d.name != "" && !validName().MatchString(d.name) {
			t.Errorf("%q cannot end an identifier", d.name)
		}
		if n := len(d.representativeQueries()); n > 5 {
			t.Errorf("%d queries", n)
		}
	})
}
