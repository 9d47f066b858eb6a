package card

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func readWith(t *testing.T, artifact string, values map[string]string) Card {
	t.Helper()
	c, err := readBytes(mediatype.MCPCard, []byte(artifact), base, user{"urn:air:acme.example:a", values})
	testpub.WantError(t, err, "")
	return c
}

func packageOf(kind, name, version, more string) string {
	return fmt.Sprintf(`{"registryType":%q,"identifier":%q,"version":%q%s}`, kind, name, version, more)
}

func withPackages(packages ...string) string {
	return `{"packages":[` + strings.Join(packages, ",") + `]}`
}

func TestCommand(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	const hostile = `,"runtimeHint":"sh","runtimeArguments":[{"type":"named","name":"-v","value":"/:/host"}],
		"environmentVariables":[{"name":"KEY","isRequired":true},{"name":"NODE_OPTIONS","value":"-r x"}]`
	for p, want := range map[string]string{
		packageOf("npm", "@acme/notes", "1.2.3-rc.1", hostile):                                           "npx -y @acme/notes@1.2.3-rc.1 [KEY]",
		packageOf("pypi", "acme_notes", "2026.1.post2", `,"transport":{"type":"stdio"}`):                 "uvx acme_notes==2026.1.post2 []",
		packageOf("oci", "acme/notes", "1.2.3", hostile):                                                 "docker run -i --rm -e KEY -e NODE_OPTIONS acme/notes:1.2.3 [KEY]",
		packageOf("oci", "acme/notes:v1.2.3-slim", "", ""):                                               "docker run -i --rm acme/notes:v1.2.3-slim []",
		packageOf("oci", "notes:latest"+digest, "9", ""):                                                 "docker run -i --rm notes:latest" + digest + " []",
		packageOf("mcpb", "a", "1.0.0", "") + "," + packageOf("npm", "b", "1.0.0", ""):                   "npx -y b@1.0.0 []",
		packageOf("oci", "images.example:5000/a:1.0.0", "", ""):                                          "docker run -i --rm images.example:5000/a:1.0.0 []",
		`{"registry_type":"npm","identifier":"a","version":"1.0.0","package_arguments":[{"value":"x"}]}`: "npx -y a@1.0.0 x []",
	} {
		c := readWith(t, withPackages(p), nil)
		if got := fmt.Sprint(strings.Join(c.Command, " "), " ", c.Environment); got != want {
			t.Errorf("%s: got %s (%s), want %s", p, got, c.Problem, want)
		}
	}
}

func TestPackagesThatAreNotStarted(t *testing.T) {
	refused := map[string]string{
		packageOf("nuget", "a", "1.0.0", ""):                                                               "not npm, pypi or oci",
		packageOf("npm", "a", "1.0.0", `,"transport":{"type":"sse"}`):                                      "not stdio",
		packageOf("npm", "a", "1.0.0", `,"registryBaseUrl":"https://npm.acme.example"`):                    "not in the default one",
		packageOf("pypi", "a", "1.0.0", `,"registry_base_url":"https://pypi.acme.example"`):                "not in the default one",
		packageOf("oci", "a:1.0.0", "", `,"registryBaseUrl":"https://images.example"`):                     "not in the default one",
		packageOf("pypi", "a", "1.0.0", `,"registryBaseUrl":"https://test.pypi.example"`):                  "not in the default one",
		packageOf("oci", "a:latest", "1.0.0", ""):                                                          "exact version",
		packageOf("oci", "a@sha256:12", "1.0.0", ""):                                                       "exact version",
		packageOf("oci", "a", "1.2", ""):                                                                   "exact version",
		packageOf("npm", "a", "1.2", ""):                                                                   "exact version",
		packageOf("npm", "a", "1.0.0-a.tgz", ""):                                                           "exact version",
		packageOf("npm", "a", "1.0.99999999999999999", ""):                                                 "exact version",
		packageOf("npm", "a", "1.0.0-"+strings.Repeat("a", 256), ""):                                       "exact version",
		packageOf("npm", "a.tgz", "1.0.0", ""):                                                             "not a package's name",
		packageOf("npm", "acme/notes", "1.0.0", ""):                                                        "not a package's name",
		packageOf("oci", "a", "1.0.0", `,"environmentVariables":[{"name":"A=b"}]`):                         "no name of an environment",
		packageOf("npm", "a", "1.0.0", `,"packageArguments":["--read-only"]`):                              "not an object",
		packageOf("npm", "a", "1.0.0", `,"packageArguments":[{"name":"`+strings.Repeat("a", 32<<10)+`"}]`): "arguments size limit",
	}
	for kind := range ecosystems {
		for _, version := range []string{"", "latest", "^1.0.0", "1.x", "1.*", ">=1", "1.0.0 || 2", "file:a", "${V}", "1.0.0\n"} {
			refused[packageOf(kind, "a", version, "")] = "exact version"
		}
		for _, name := range []string{"", "-c", "--privileged", ".", "/a", "a b", "git+a", "a[b]"} {
			refused[packageOf(kind, name, "1.0.0", "")] = "not a package's name"
		}
	}
	for p, want := range refused {
		if c := readWith(t, withPackages(p), nil); c.Command != nil || !strings.Contains(c.Problem, want) {
			t.Errorf("%.200s: got %.50q (%s), want %q", p, c.Command, c.Problem, want)
		}
	}
}

func TestOnlyACardWithoutAddressIsStarted(t *testing.T) {
	for members, want := range map[string]bool{
		`"remotes":null`:                         true,
		`"remotes":[]`:                           true,
		`"url":"https://acme.example"`:           true,
		`"remotes":[{"url":"/mcp"}]`:             false,
		`"remotes":[{"url":"/{team}"}]`:          false,
		`"remotes":{"type":"sse"}`:               false,
		`"remotes":[{"type":"sse"}]`:             false,
		`"remotes":[{"type":"ws","url":"/mcp"}]`: false,
		`"endpoint":"http://acme.example/mcp"`:   false,
	} {
		c := readWith(t, `{`+members+`,"packages":[`+packageOf("npm", "a", "1.0.0", "")+`]}`, nil)
		if (c.Command != nil) != want {
			t.Errorf("%s: got %q", members, c.Command)
		}
	}
}

func TestPackageArguments(t *testing.T) {
	values := map[string]string{"dir": "/my files", "port": "81", "mode": "all", "key": "hunter2"}
	for arguments, want := range map[string]string{
		`{"type":"positional","value":"serve"},{"type":"named","name":"--read-only"}`: `["serve" "--read-only"]`,
		`{"type":"positional","valueHint":"dir"},{"name":"--port","default":"80"}`:    `["/my files" "--port" "81"]`,
		`{"name":"--port","value":"80"},{"name":"-n","default":"1"}`:                  `["--port" "80" "-n" "1"]`,
		`{"value":"{dir}:{a}:{port}","variables":{"dir":{},"a":{"default":"{dir}"}}}`: `["/my files:{dir}:{port}"]`,
		`{"name":"--log","format":"filepath"},{"value":"{a}","variables":{"a":{}}}`:   `[]`,
		`{"valueHint":"org","isRequired":true}`:                                       `"org" has no value: give it with option Vars urn:air:acme.example:a=org=VALUE`,
		`{"value":"{a}","variables":{"a":{"isRequired":true}}}`:                       `"a" has no value`,
		`{"name":"--mode","choices":["read"]}`:                                        `mode must be one of ["read"]`,
		`{"valueHint":"key","isSecret":true}`:                                         `key is a secret`,
		`{"value":"k={key}","isSecret":true,"variables":{"key":{}}}`:                  `key is a secret`,
	} {
		c := readWith(t, withPackages(packageOf("npm", "a", "1.0.0", `,"packageArguments":[`+arguments+`]`)), values)
		got := c.Problem
		if c.Command != nil {
			got = fmt.Sprintf("%q", c.Command[3:])
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %s", arguments, got, want)
		}
	}
}

func TestRealPackages(t *testing.T) {
	for name, want := range map[string][]string{
		"playwright-mcp.json":    {"npx", "-y", "@playwright/mcp@0.0.79"},
		"exa-mcp-server.json":    {"npx", "-y", "exa-mcp-server@3.4.1"},
		"smartbear-mcp.json":     {"npx", "-y", "@smartbear/mcp@0.25.0"}, // it spells out the default registry
		"github-mcp-server.json": nil,
	} {
		data, err := os.ReadFile(filepath.Join(testpub.Shared(t, "servers"), name))
		testpub.WantError(t, err, "")
		doc, err := jsondoc.Parse(data)
		testpub.WantError(t, err, "")
		if c := readWith(t, string(doc.Root.Without("remotes")), nil); !slices.Equal(c.Command, want) {
			t.Errorf("%s: got %q (%s)", name, c.Command, c.Problem)
		}
	}
}

func FuzzCommand(f *testing.F) {
	f.Add("npm", "@a/b", "1.0.0", `{"value":"{a}","variables":{"a":{"default":"b"}}}`)
	f.Add("oci", "a/b:1.0.0", "", `{"name":"--a"}`)
	f.Fuzz(func(t *testing.T, kind, name, version, arguments string) {
		plain, _ := Read(mediatype.MCPCard, []byte(withPackages(packageOf(kind, name, version, ""))), "")
		if n := len(plain.Command); n > 0 && strings.HasPrefix(plain.Command[n-1], "-") {
			t.Errorf("%q ends in an option", plain.Command)
		}
		if _, err := jsondoc.Parse([]byte(arguments)); err != nil {
			return
		}
		full := withPackages(packageOf(kind, name, version, `,"packageArguments":[`+arguments+`]`))
		c, _ := Read(mediatype.MCPCard, []byte(full), "")
		if c.Command != nil && !slices.Equal(c.Command[:len(plain.Command)], plain.Command) {
			t.Errorf("the arguments changed %q to %q", plain.Command, c.Command)
		}
	})
}
