package protect

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

func protectText(text string) (string, []Server, error) {
	return editServers("file", text, func(e *entry) error {
		if e.isProtected() {
			return nil
		}
		return e.protect(launch{program: programName})
	})
}

// samples returns the files of clients.txtar, by name.
func samples(t testing.TB) map[string]string {
	archive, err := txtar.ParseFile("testdata/clients.txtar")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, file := range archive.Files {
		files[file.Name] = string(file.Data)
	}
	return files
}

// wantRoundTrip returns the protected text, once it has been put back byte for byte.
func wantRoundTrip(t *testing.T, text string) string {
	t.Helper()
	protected, servers, err := protectText(text)
	testpub.WantError(t, err, "")
	if len(servers) == 0 || slices.ContainsFunc(servers, func(s Server) bool { return !s.Protected }) {
		t.Errorf("servers: %+v", servers)
	}
	if again, _, _ := protectText(protected); again != protected {
		t.Errorf("a second run gives\n%s", again)
	}
	if undone, servers, err := editServers("file", protected, (*entry).undo); undone != text {
		t.Errorf("undo gives %v, %+v\n%s", err, servers, undone)
	}
	return protected
}

func TestEachClientsShape(t *testing.T) {
	files := samples(t)
	for name, text := range files {
		if strings.HasSuffix(name, ".want") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			if got := wantRoundTrip(t, text); got != files[name+".want"] {
				t.Errorf("got\n%s", got)
			}
			got := wantRoundTrip(t, byteOrderMark+strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n"))
			if strings.Count(got, "\n") != strings.Count(got, "\r\n") || !strings.HasPrefix(got, byteOrderMark) {
				t.Errorf("as Windows saves it: %q", got)
			}
		})
	}
}

func TestRealConfigurations(t *testing.T) {
	for _, path := range testpub.Glob(t, filepath.Join(testpub.Shared(t, "clients"), "*--*")) {
		data, err := os.ReadFile(path)
		testpub.WantError(t, err, "")
		t.Run(filepath.Base(path), func(t *testing.T) { wantRoundTrip(t, string(data)) })
	}
}

func jsonServer(members string) string { return `{"mcpServers": {"a": {` + members + `}}}` }

func TestWhatCannotBeProtectedIsLeft(t *testing.T) {
	const url = `"url": "https://a.example/mcp", `
	for text, want := range map[string]string{
		jsonServer(url + `"headersHelper": "s3cret"`):                                     "a program makes its headers",
		jsonServer(url + `"authProviderType": "google_credentials"`):                      "Google credentials",
		jsonServer(url + `"type": "ws"`):                                                  "neither http nor sse",
		jsonServer(url + `"command": "ardsign", "args": ["connect", "s3cret"]`):           "a URL beside a command",
		jsonServer(url + `"httpUrl": "https://b.example"`):                                "or another URL",
		jsonServer(url + `"headers": ["s3cret"]`):                                         "not given by name",
		jsonServer(url + `"headers": {"Host": "s3cret"}`):                                 "the protocol's own",
		jsonServer(url + `"headers": {"A": "1", "a": "2"}`):                               "could not put it back",
		jsonServer(url + `"oauth": {"tokenUrl": "s3cret"}`):                               "no such OAuth setting (tokenUrl)",
		jsonServer(url + `"oauth": {"redirectUri": "https://s3cret"}`):                    "refuses the value",
		jsonServer(url + `"oauth": {"issuer": "s3cret"}`):                                 "refuses the value",
		jsonServer(url + `"oauth": {"clientId": "me=s3cret"}`):                            "refuses the value",
		jsonServer(url + `"oauth_resource": "s3cret"`):                                    "refuses the value",
		jsonServer(url + `"auth": "s3cret"`):                                              "no such way to sign in",
		jsonServer(`"url": "unix:///s3cret"`):                                             "not http or https",
		jsonServer(`"url": "https://me:s3cret@a.example"`):                                "a user name",
		jsonServer(`"url": "http://a.example/mcp"`):                                       "plain http",
		jsonServer(`"url": "${U:-http://a.example/s3cret}"`):                              "plain http",
		`{"mcp": {"serverCommand": "a s3cret"}}`:                                          "move it to mcpServers",
		`{"mcpServerCommand": "a s3cret"}`:                                                "move it to mcpServers",
		jsonServer(`"command": "ardsign", "args": ["connect", "x"], "command": "a"`):      "command twice",
		jsonServer(`"command": "a", "args": "s3cret"`):                                    "not a list",
		jsonServer(`"command": "a 's3cret'"`):                                             "a line for a shell",
		jsonServer(`"command": "a", "sandboxEnabled": true`):                              "in a sandbox",
		"[mcp_servers.a]\nurl = 'https://a.example'\nbearer_token_env_var = 'ghp_s3cret'": "named like a key",
	} {
		got, servers, err := protectText(text)
		if err != nil || got != text || servers[0].Protected || !strings.Contains(servers[0].Reason, want) ||
			strings.Contains(fmt.Sprint(servers), "s3cret") {
			t.Errorf("%s: %v, %+v\n%s", text, err, servers, got)
		}
	}
}

func TestWhatMayBeSecretLeavesTheURL(t *testing.T) {
	const host, key = "https://a.example/", "https://a.example/{ARDSIGN_URL_PATH_1}/mcp"
	for address, want := range map[string]string{
		"${URL}":                                 "{ARDSIGN_URL}",
		"{env:URL}":                              "{ARDSIGN_URL}",
		"${U:-https://a.example/mcp?key=s3cret}": "{ARDSIGN_URL}",
		"$BASE/mcp?key=s3cret":                   "{ARDSIGN_URL}/mcp?{ARDSIGN_URL_QUERY}",
		"${SCHEME}://a.example/mcp":              "{ARDSIGN_URL}/mcp",
		"https://a.example${REST}":               "{ARDSIGN_URL}",
		host + "${P:-a/b}/mcp":                   key,
		host + "Zk3s3cret9QmXw%3D/mcp":           key,
		host + "sk_live_QWERTYUIOPasdfghjkl/mcp": key,
		host + "qwertyuiopas/mcp":                key,
		host + "1234-5678-9012/mcp":              key,
		host + "@my-team.example/Docs_server-v2": host + "@my-team.example/Docs_server-v2",
	} {
		if got := wantRoundTrip(t, jsonServer(`"url": "`+address+`"`)); !strings.Contains(got, `"connect", "`+want+`"`) {
			t.Errorf("%s: %s", address, got)
		}
	}
}

func TestWhatCountsAsProtected(t *testing.T) {
	for members, want := range map[string]bool{
		`"command": "/bin/ardsign", "args": ["connect", "urn:air:a.example:b", "--policy", "p"]`:   true,
		`"command": "ardsign", "args": ["connect", "urn:air:a.example:b", "--name", "b"]`:          true,
		`"command": "ardsign", "args": ["connect", "--policy", "p", "--", "-id"]`:                  true,
		`"command": "C:\\Program Files\\ardsign.EXE", "args": ["connect", "--", "a"]`:              true,
		`"command": "cmd", "args": ["/c", "ardsign", "connect", "--name", "a", "--", "a"]`:         true,
		`"command": "/bin/sh", "args": ["-c", "A=1 exec ardsign connect https://a.example"]`:       true,
		`"command": "go", "args": ["run", "example.org/cmd/ardsign@v1.0.0", "connect", "--", "a"]`: true,
		`"command": "/bin/sh", "args": ["-c", "ardsign connect a || b"]`:                           false,
		`"command": "node", "args": ["a.js", "ardsign", "connect"]`:                                false,
		`"command": "ardsign", "args": ["demo", "connect"]`:                                        false,
	} {
		text := jsonServer(members)
		undone, servers, err := editServers("file", text, (*entry).undo)
		if err != nil || undone != text || servers[0].Protected != want || servers[0].Reason != "" {
			t.Errorf("%s: %v, %+v\n%s", members, err, servers, undone)
		}
	}
}

func TestEachOfTwoServersWithOneNameIsProtected(t *testing.T) {
	got := wantRoundTrip(t, `{"servers": {"a": {"command": "a"}, "a": {"command": "b"}}, "servers": {"a": {"command": "c"}}}`)
	if strings.Count(got, `"connect"`) != 3 {
		t.Error(got)
	}
}

func TestUndoKeepsLaterEdits(t *testing.T) {
	const start = `"command": "ardsign", "args": ["connect", "https://a.example", "--name", "a", "--header", "X-A=A"]`
	const codex = "[mcp_servers.a]\ncommand = 'ardsign'\nargs = ['connect', 'https://a.example', '--name', 'a']\n"
	for text, want := range map[string]string{
		jsonServer(start + `, "env": {"A": "1"}, "trust": true`):   `{"url": "https://a.example", "headers": {"X-A": "1"}, "trust": true}`,
		jsonServer(start + `, "env": {"A": "1", "B": "2"}`):        `{"url": "https://a.example", "headers": { "X-A": "1" }, "env": {"B": "2"}}`,
		jsonServer(start + `, "type": "stdio", "env": {"A": "1"}`): `"type": "http"`,
		jsonServer(start): "not in its environment",
		jsonServer(start + `, "env": {"A": "1", "ARDSIGN_UNDO": "after =}"}`):                   "no longer fits",
		jsonServer(`"command": "ardsign", "args": ["connect", "{ARDSIGN_URL}", "--name", "a"]`): "no longer fits",
		codex + "cwd = '/'": "Codex refuses",
	} {
		got, servers, err := editServers("file", text, (*entry).undo)
		if err != nil || !strings.Contains(got+servers[0].Reason, want) || (got == text) != (servers[0].Reason != "") {
			t.Errorf("%s: %v, %+v\n%s", text, err, servers, got)
		}
	}
}

func TestAnUnreadableFileIsNamedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"a\": s3cret\n}":                  "file: line 2: not valid JSON",
		"{\n\"a\": {\n":                        "file: line 2: not valid JSON",
		"{\"a\":\n" + strings.Repeat("[", 200): "file: line 2: over the JSON depth limit",
		"{\n// a\r\"servers\": {}\n}":          "file: line 2: a comment holds a line end",
		"// a\u2028{\"servers\": {}}":          "file: line 1: a comment holds a line end",
		"/**/ []":                              "not a JSON object",
		"{\n\"servers\": [1]}":                 "file: line 2: servers must hold servers by name",
		"a = 1\nb = s3cret":                    "file: line 2: not valid TOML",
		"a = 1\n\na = 2":                       "file: line 3: not valid TOML",
		"\n[[mcp_servers]]\ncommand = 'a'":     "file: line 2: mcp_servers must hold servers by name",
		"\xff\xfe{\x00}\x00":                   "file: line 1: not UTF-8",
	} {
		_, _, err := protectText(text)
		testpub.WantError(t, err, want)
		if strings.Contains(fmt.Sprint(err), "s3cret") {
			t.Error(err)
		}
	}
}

func TestAClientsWriteIsNotLost(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mcp.json")
	testpub.WantError(t, os.WriteFile(path, []byte(jsonServer(`"command": "a"`)), 0o600), "")
	for writes, want := range map[int]string{2: "", attempts: "keeps changing"} {
		var last string
		_, err := rewrite(path, func(e *entry) error {
			if writes--; writes >= 0 {
				last = fmt.Sprintf(`"timeout": %d`, writes)
				testpub.WantError(t, os.WriteFile(path, []byte(jsonServer(`"command": "b", `+last)), 0o600), "")
			}
			e.Set(`"edited"`, "command")
			e.Add(`"more": 1`, "command")
			return nil
		})
		testpub.WantError(t, err, want)
		data, _ := os.ReadFile(path)
		if !strings.Contains(string(data), last) || strings.Contains(string(data), "edited") != (want == "") {
			t.Errorf("%s", data)
		}
	}
}

// Whatever is read, the result can be read, says the same of each server, and can be put back.
func FuzzProtect(f *testing.F) {
	for _, text := range samples(f) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _, _ = editServers("file", text, (*entry).undo)
		protected, servers, err := protectText(text)
		if err != nil {
			return
		}
		_, undone, err := editServers("file", protected, (*entry).undo)
		if err != nil || len(undone) != len(servers) {
			t.Fatalf("%v, %+v\n%s", err, undone, protected)
		}
		for i, s := range servers {
			if s.Changed && (!s.Protected || undone[i].Protected) {
				t.Fatalf("%+v, %+v\n%s", s, undone[i], protected)
			}
		}
	})
}
