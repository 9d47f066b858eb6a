package bare

import (
	"slices"
	"strings"
	"testing"
)

func TestACommandIsNamedAfterItsPackageOrItsProgram(t *testing.T) {
	const commit = "0123456789abcdef0123456789abcdef01234567"
	for _, c := range []struct {
		command, identifier string
		floats              bool
		// held is the command at version 9.9.9, if it can be held.
		held string
	}{
		{"npx -y @acme/docs@latest --port 1", "pkg:npm/%40acme/docs", true, "npx -y @acme/docs@9.9.9 --port 1"},
		{"npx docs", "pkg:npm/docs", true, "npx docs@9.9.9"},
		{"npx docs@^1.2", "pkg:npm/docs", true, "npx docs@9.9.9"},
		{"npx docs@1", "pkg:npm/docs", true, "npx docs@9.9.9"},
		{"npx docs@v1.2.3-rc.1", "pkg:npm/docs", false, "npx docs@9.9.9"},
		{"npx --package=docs@next serve", "pkg:npm/docs", true, "npx --package=docs@9.9.9 serve"},
		{"npx -p docs docs", "pkg:npm/docs", true, "npx -p docs@9.9.9 docs"},
		{"npx --loglevel error docs", "pkg:npm/docs", true, "npx --loglevel error docs@9.9.9"},
		{"npm exec --yes -- docs", "pkg:npm/docs", true, "npm exec --yes -- docs@9.9.9"},
		{`cmd /c C:\node\NPX.CMD -y docs`, "pkg:npm/docs", true, `cmd /c C:\node\NPX.CMD -y docs@9.9.9`},
		{"pnpm dlx docs", "pkg:npm/docs", true, ""},
		{"npx -p a -p b c", "cmd:npx", true, ""},
		{"npx -c evil -p docs", "cmd:npx", true, ""},
		{"npx docs@npm:other@1.0.0", "cmd:npx", true, ""},
		{"npx github:acme/docs", "cmd:npx", true, ""},
		{"npx acme/docs#" + commit, "cmd:npx", false, ""},
		{"uvx Acme_Docs[cli]", "pkg:pypi/acme-docs", true, ""},
		{"uvx --python 3.12 docs==1.2", "pkg:pypi/docs", false, ""},
		{"uvx --from docs@latest serve", "pkg:pypi/docs", true, ""},
		{"uvx docs>=1", "pkg:pypi/docs", true, ""},
		{"uvx --from git+https://git.example/docs serve", "cmd:uvx", true, ""},
		{"docker run -i --rm -e KEY acme/docs stdio", "pkg:docker/acme/docs", true, ""},
		{"docker run images.example:5000/docs:1.2", "pkg:docker/images.example:5000/docs", false, ""},
		{"docker run docs:latest@sha256:" + strings.Repeat("a", 64), "pkg:docker/docs", false, ""},
		{"docker run --entrypoint sh acme/docs", "cmd:docker", true, ""},
	} {
		s := FromCommand(strings.Fields(c.command))
		held := ""
		if s.Package.CanBeHeld() {
			held = strings.Join(s.Package.At(s.Command, "9.9.9"), " ")
		}
		if s.Identifier != c.identifier || s.Package.Floats() != c.floats || held != c.held {
			t.Errorf("%s: is %s, floats %v, and is held as %q", c.command, s.Identifier, s.Package.Floats(), held)
		}
	}
	for _, command := range []string{"/usr/bin/node a.js", "npx ./local", "uvx --from . serve", "docker compose up"} {
		if p, found := PackageOf(strings.Fields(command)); found {
			t.Errorf("%s fetches %s", command, p)
		}
	}
}

func TestOnlyARelativeCommandDependsOnItsFolder(t *testing.T) {
	for command, want := range map[string]bool{
		"node server.js": true, "./server": true, "npm run mcp": true, "python -m docs": true, "npx tsx src/index.ts": true,
		"node /opt/server.js": false, "docs-server stdio": false, "npx @acme/docs": false, "docker run acme/docs": false,
		"npx remote https://acme.example/mcp": false,
	} {
		if got := FromCommand(strings.Fields(command)).DependsOnFolder(); got != want {
			t.Errorf("%s: got %v", command, got)
		}
	}
}

func TestAURLIsFilledAndItsIdentifierIsNot(t *testing.T) {
	lookup := func(name string) (string, bool) {
		value, isSet := map[string]string{"KEY": "v1/a%20b", "BASE": "https://acme.example/k3y", "MOVE": ".evil.example", "QUERY": "key=1&set=2"}[name]
		return value, isSet
	}
	s, err := FromURL("https://Acme.example/s/{KEY}/mcp?{QUERY}#top", lookup)
	if err != nil {
		t.Fatal(err)
	}
	got := []string{s.Identifier, s.URL, s.Host}
	want := []string{"https://Acme.example/s/{KEY}/mcp", "https://Acme.example/s/v1/a%20b/mcp?key=1&set=2", "acme.example"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	s, err = FromURL("{BASE}/mcp?a=b", lookup)
	if err != nil || s.Identifier != "https://acme.example/{BASE}/mcp" || s.URL != "https://acme.example/k3y/mcp?a=b" {
		t.Errorf("got %+v, %v", s, err)
	}
	for _, bad := range []string{
		"https://acme.example/{UNSET}", "https://acme.example{MOVE}/mcp", "{KEY}", "https://me:secret@acme.example", "ws://acme.example", "https:///",
	} {
		if _, err := FromURL(bad, lookup); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func FuzzFromCommand(f *testing.F) {
	f.Add("cmd /c npx -y --package=@acme/docs@latest serve")
	f.Add("docker run -e A acme/docs:1")
	f.Fuzz(func(t *testing.T, line string) {
		s := FromCommand(strings.Split(line, " "))
		s.DependsOnFolder()
		s.MayBe("pkg:npm/docs", "")
		if !s.Package.CanBeHeld() {
			return
		}
		held := FromCommand(s.Package.At(s.Command, "1.2.3"))
		if held.Identifier != s.Identifier || held.Package.Version != "1.2.3" {
			t.Errorf("%q is held as %q", s.Command, held.Command)
		}
	})
}

func TestPlainHTTPIsForTheOwnNetwork(t *testing.T) {
	for address, want := range map[string]bool{
		"http://acme.example/mcp": true, "http://203.0.113.7": true, "http://169.254.169.254": true, "http://local.example": true,
		"https://acme.example": false, "http://localhost:3000": false, "http://192.168.1.5": false, "http://nas": false,
		"http://host.docker.internal": false, "http://[::1]:80": false,
	} {
		if IsExposed(address) != want {
			t.Errorf("%s: want %v", address, want)
		}
	}
}
