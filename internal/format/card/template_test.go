package card

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

func TestAValueStaysInItsPlace(t *testing.T) {
	for _, c := range []struct{ template, value, want string }{
		{"https://acme.example/mcp/{v}", "team-7", "https://acme.example/mcp/team-7"},
		{"https://acme.example/{v}/mcp", "a b?c#%2e", "https://acme.example/a%20b%3Fc%23%252e/mcp"},
		{"https://acme.example/mcp/{v}", "..", "one segment"},
		{"https://acme.example/mcp/{v}", "../admin", "one segment"},
		{"/{v}", "/evil.example", "one segment"},
		{"/mcp?a={v}&b=1", "x&b=2#", "https://acme.example/mcp?a=x%26b%3D2%23&b=1"},
		{"https://{v}.acme.example/mcp", "eu-1", "https://eu-1.acme.example/mcp"},
		{"https://{v}.acme.example/mcp", "evil.example/", "must be letters"},
		{"https://{v}acme.example/mcp", "a.b", "must be letters"},
		{"https://acme.example:{v}/mcp", "8443", "https://acme.example:8443/mcp"},
		{"https://acme.example:{v}/mcp", "1@evil.example", "must be letters"},
		{"https://acme.co{v}", "m", "end of the host"},
		{"https://acme.co{v}:443/mcp", "m", "end of the host"},
		{"{v}://acme.example/mcp", "https://evil.example/", "must be letters"},
		{"{v}://acme.example/mcp", "https", "https://acme.example/mcp"},
		{"https://{v}/mcp", "git.corp.example:8443", "https://git.corp.example:8443/mcp"},
		{"https://{v}/mcp", "corp.example/admin?", "must be a host"},
		{"{v}/mcp", "https://corp.example/git/", "https://corp.example/git/mcp"},
		{"{v}/mcp", "https://corp.example/admin?", "must be a URL"},
		{"{v}/mcp", "http://corp.example", "plain http"},
	} {
		got := readWith(t, fmt.Sprintf(`{"remotes":[{"url":%q}]}`, c.template), map[string]string{"v": c.value})
		isURL := strings.HasPrefix(c.want, "https:")
		if isURL && describe(got) != "streamable-http "+c.want || !isURL && !strings.Contains(got.Problem, c.want) {
			t.Errorf("%s with %s: got %s (%s), want %s", c.template, c.value, describe(got), got.Problem, c.want)
		}
	}
}

func TestWhichValueCounts(t *testing.T) {
	for _, c := range []struct{ variable, given, want string }{
		{`{"value":"fixed","default":"usual"}`, "mine", "example/fixed"},
		{`{"default":"usual"}`, "mine", "example/mine"},
		{`{"default":"usual/path"}`, "", "example/usual/path"},
		{`{"choices":["eu/a","us"]}`, "eu/a", "example/eu/a"},
		{`{"choices":["eu","us"],"default":"us"}`, "mine", `v must be one of ["eu" "us"]`},
		{`{"choices":["eu","us"]}`, "", `urn:air:acme.example:a=v=VALUE, one of ["eu" "us"]`},
		{`{"isSecret":true}`, "mine", "v is a secret"},
		{`{"isSecret":true}`, "", "gives none to a secret"},
	} {
		values := map[string]string{}
		if c.given != "" {
			values["v"] = c.given
		}
		got := readWith(t, `{"remotes":[{"url":"/{v}","variables":{"v":`+c.variable+`}}]}`, values)
		if !strings.HasSuffix(describe(got), c.want) && !strings.Contains(got.Problem, c.want) {
			t.Errorf("%s with %q: got %s (%s), want %s", c.variable, c.given, describe(got), got.Problem, c.want)
		}
	}
}

func FuzzFillURL(f *testing.F) {
	f.Add("eu", "team-7")
	f.Add("a.example/", "%2e%2e")
	f.Fuzz(func(t *testing.T, a, b string) {
		c := readWith(t, `{"remotes":[{"url":"https://{a}.acme.example/x/{b}/y?q={b}"}]}`, map[string]string{"a": a, "b": b})
		for _, endpoint := range c.Endpoints {
			u, err := url.Parse(endpoint.URL)
			if err != nil || !strings.HasSuffix(u.Host, ".acme.example") || u.Path != "/x/"+b+"/y" || u.Query().Get("q") != b {
				t.Errorf("%q and %q gave %s", a, b, endpoint.URL)
			}
		}
	})
}
