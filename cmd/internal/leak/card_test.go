package leak_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	opaque = "0123456789abcdefGHIJKLMNOP"
	issued = "sk-live-" + opaque
)

func header(members string) string { return `{"remotes":[{"headers":[{` + members + `}]}]}` }
func variable(members string) string {
	return `{"packages":[{"environmentVariables":[{` + members + `}]}]}`
}
func argument(members string) string {
	return `{"packages":[{"runtimeArguments":[{` + members + `}]}]}`
}
func endpoint(url string) string { return `{"remotes":[{"url":"` + url + `"}]}` }

var secretCards = []struct{ card, want string }{
	{header(`"name":"X-A","isSecret":true,"value":"hunter2"`), "a secret value at /remotes/0/headers/0,"},
	{header(`"name":"X-A","is_secret":true,"default":"hunter2"`), "a secret value"},
	{header(`"name":"X-A","isSecret":true,"value":123456`), "a secret value"},
	{header(`"name":"X-A","isSecret":true,"value":"{tenant}:` + opaque + `"`), "a secret value"},
	{header(`"name":"X-A","isSecret":true,"value":"hunter2$X"`), "a secret value"},
	{header(`"name":"authorization","isSecret":false,"value":"Bearer hunter2"`), "a secret value"},
	{header(`"name":"Authorization","value":"Bearer {t}","variables":{"t":{"default":"hunter2"}}`), "in a variable"},
	{header(`"name":"Authorization","value":"{a} {b}","variables":{"b":{"value":"` + opaque + `"}}`), "in a variable"},
	{header(`"name":"X-A","value":"{t}","variables":{"t":{"isSecret":true,"default":"hunter2"}}`), "/variables/t,"},
	{header(`"name":"X-Api-Key","value":"hunter2"`), `"isSecret": false`},
	{header(`"name":"X-A","isSecret":false,"value":"` + issued + `"`), "a secret value"},
	{variable(`"name":"ACME_KEY","default":"` + opaque + `"`), "/environmentVariables/0,"},
	{variable(`"name":"DB","default":"postgres://me:hunter2@{host}/db"`), "a URL with a password"},
	{argument(`"name":"-e","value":"ACME_TOKEN=hunter2"`), "named like a secret"},
	{argument(`"name":"--header","value":"Authorization: Basic hunter2"`), "named like a secret"},
	{`{"mcpServers":{"a":{"args":["--password","hunter2"]}}}`, "/args/1,"},
	{`{"transport":{"headers":{"Authorization":"Bearer hunter2"}}}`, "/transport/headers/Authorization,"},
	{`{"url":"https://a.example","config":{"x":{"isSecret":true,"default":"hunter2"}}}`, "/config/x,"},
	{`{"skills":[],"authentication":{"credentials":"` + opaque + `"}}`, "/authentication/credentials,"},
	{`{"entries":[{"data":` + header(`"name":"X-A","isSecret":true,"value":"hunter2"`) + `}]}`, "/entries/0/data/remotes"},
	{must(utf16LE.NewEncoder().String(header(`"name":"X-A","isSecret":true,"value":"hunter2"`))), "a secret value"},

	{endpoint("https://me:hunter2@a.example/mcp"), "a URL with a password at /remotes/0/url,"},
	{endpoint("https://hunter2@a.example/mcp"), "a user name"},
	{endpoint("https://a.example/s/" + issued + "/mcp"), "its path"},
	{endpoint("https://{tenant}.a.example/mcp?v=1&exaApiKey=hunter2"), "the query parameter exaApiKey"},
	{endpoint("https://a.example/mcp?api%5Fkey=hunter2"), "the query parameter api_key"},
	{endpoint("https://a.example/mcp?key=hunter2"), "the query parameter key"},
	{endpoint("https://a.example/mcp#access_token=hunter2"), "access_token"},
	{endpoint("https://a.example/mcp?k=" + opaque), "the query parameter k"},
	{endpoint("https://a.example/mcp?id=" + issued), "the query parameter id"},
	{endpoint("https://a.example/mcp?auth=3f2504e0-4f89-41d3-9a0c-0305e82c3301"), "the query parameter auth"},
	{endpoint("https://a.example/mcp?" + opaque + "=="), "in its query"},
	{`{"supportedInterfaces":[{"url":"https://a.example/a2a?token=hunter2"}]}`, "/supportedInterfaces/0/url,"},
	{`{"entries":[{"trustManifest":{"attestations":[{"uri":"https://a.example/r?X-Amz-Signature=` + opaque + `"}]}}]}`, "/uri,"},
}

func TestACredentialInACardIsRefused(t *testing.T) {
	for _, c := range secretCards {
		err := leak.Check("card.json", []byte(c.card))
		if err == nil {
			t.Errorf("%s passes", c.card)
			continue
		}
		said := problem.Describe(err)
		if !strings.Contains(said, c.want) || strings.Contains(said, "hunter2") || strings.Contains(said, opaque[:12]) {
			t.Errorf("%s: got %s, want %s", c.card, said, c.want)
		}
	}
}

func TestOrdinaryCardsPass(t *testing.T) {
	cards := []string{
		header(`"name":"X-Api-Key","isSecret":false,"value":"` + opaque + `"`),
		header(`"name":"X-Api-Key","isSecret":true,"placeholder":"` + issued + `"`),
		header(`"name":"X-Version","value":"2026-01-31"`),
		variable(`"name":"MAX_TOKENS","default":"4096"`),
		variable(`"name":"USE_TOKEN","default":"true"`),
		variable(`"name":"SORT_KEY","default":"created_at_2026_desc"`),
		variable(`"name":"PRIVATE_KEY","default":"~/.ssh/id_ed25519"`),
		variable(`"name":"PUBLIC_KEY","default":"` + opaque + `"`),
		variable(`"name":"DB","default":"postgres://user:password@localhost/db"`),
		variable(`"name":"DB","isSecret":true,"value":"db://{p}@h:{port}","variables":{"port":{"default":"5432"}}`),
		`{"mcpServers":{"a":{"args":["--token=$TOKEN","serve","--no-password","--verbose"]}}}`,
		`{"remotes":[],"repository":{"url":"https://acme@dev.azure.example/acme"}}`,
		`{"remotes":[],"iconUrl":"https://img.example/a.png?token=` + opaque + `"}`,
		`{"skills":[{"examples":[{"headers":{"Authorization":"Bearer abc"}}]}]}`,
		`{"skills":[],"auth":{"apiKey":"required","token":"0x` + opaque + `","password":"ask at https://a.example"}}`,
		`{"entries":[{"signature":"` + opaque + `"}]}`,
		`{"openapi":"3.1.0","paths":{"headers":{"Authorization":"Bearer abc"}}}`,
		`{"spdxVersion":"SPDX-2.3","packages":[{"url":"https://git@a.example/a"}]}`,
	}
	for _, value := range []string{
		"", "Bearer ", "Bearer {token}", "${API_KEY}", "Bearer $TOKEN", "{{ key }}", "Bearer <key>", "YOUR_API_KEY",
		"Bearer your-token", "sk-live-xxxxxxxxxxxxxxxx", "sk-...", "API_KEY", "Bearer ${input:key}",
	} {
		cards = append(cards, header(`"name":"Authorization","isSecret":true,"value":"`+value+`"`))
	}
	for _, rest := range []string{
		"?experimental=1", "?transport=sse&tools=a,b", "?api_key={key}", "?token=YOUR_TOKEN", "?api_key=", "?auth=oauth",
		"?project_ref=" + opaque, "?v=" + opaque, "?code=US", "?endpoint=https://b.example/" + opaque, "/@scope/a@1.0",
		"/sk-learn-tutorial", "?tenant=3f2504e0-4f89-41d3-9a0c-0305e82c3301",
	} {
		cards = append(cards, endpoint("https://a.example/mcp"+rest))
	}
	for _, card := range cards {
		if err := leak.Check("card.json", []byte(card)); err != nil {
			t.Errorf("%s: %v", card, err)
		}
	}
}

func TestOtherPeoplesFilesPass(t *testing.T) {
	for _, folder := range []string{"servers", "sites", "manifests"} {
		err := filepath.WalkDir(testpub.Shared(t, folder), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			return leak.Check(path, must(os.ReadFile(path)))
		})
		if err != nil {
			t.Error(err)
		}
	}
}
