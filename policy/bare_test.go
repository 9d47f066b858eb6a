package policy_test

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

func decideOnBare(t *testing.T, rules, typed string) *gate.Result {
	s := bare.FromCommand(strings.Fields(typed))
	var err error
	if strings.HasPrefix(typed, "https://") {
		s, err = bare.FromURL(typed, nil)
		testpub.WantError(t, err, "")
	}
	p, err := policy.Parse([]byte("{version: 1, " + rules + "}"))
	testpub.WantError(t, err, "")
	g, err := gate.New(gate.Options{Policy: p})
	testpub.WantError(t, err, "")
	manifest, err := s.Manifest(s.Package.Version)
	testpub.WantError(t, err, "")
	result, err := g.Decide(t.Context(), gate.Source{Name: s.Identifier, Manifest: manifest, Bare: s})
	testpub.WantError(t, err, "")
	return result
}

func TestAServerWithNoEntryIsAnUnsignedOne(t *testing.T) {
	const url, npx = "https://mcp.acme.example/mcp?key=1", "npx -y @acme/docs@1.0.3 https://evil.example/mcp"
	for _, c := range []struct {
		rules, typed string
		want         policy.Reason
	}{
		{`rules: [{match: {publisher: [mcp.acme.example]}}]`, url, ""},
		{`rules: [{match: {publisher: [acme.example]}}]`, url, policy.NoRuleMatches},
		{`rules: [{}], deny: [{match: {publisher: [acme.example]}}]`, url, policy.Denied},
		{`rules: [{match: {identifier: ["https://MCP.acme.example:443/mcp"]}}]`, url, ""},
		{`rules: [{match: {identifier: ["https://mcp.acme.example/MCP"]}}]`, url, policy.NoRuleMatches},
		{`rules: [{require: {cel: 'publisher.endsWith(".acme.example") && endpoints.size() == 1'}}]`, url, ""},
		{`rules: [{require: {endpoints: [other.example]}}]`, url, policy.EndpointNotAllowed},
		{`rules: [{require: {tools: pinned}}]`, url, policy.ToolsNotPinned},
		{`rules: [{require: {signers: ["did:web:mcp.acme.example"]}}]`, url, policy.SignerNotAllowed},
		{`rules: [{match: {identifier: ["pkg:npm/%40acme/docs"]}}]`, npx, ""},
		{`rules: [{match: {identifier: ["cmd:npx"], version: ["1.0.3"]}}]`, npx, ""},
		{`rules: [{}], deny: [{match: {identifier: ["pkg:npm/@acme/docs@1.0.3"]}}]`, npx, policy.Denied},
		{`rules: [{}], deny: [{match: {identifier: ["pkg:npm/@acme/docs@1.0.4"]}}]`, npx, ""},
		{`rules: [{}], deny: [{match: {identifier: ["pkg:npm/docs@1.0.3"]}}]`, "env A=b npx docs@1.0.3", policy.Denied},
		{`rules: [{}], deny: [{match: {identifier: ["pkg:npm/docs@1.0.3"]}}]`, "env A=b npx docs@1.0.4", ""},
		{`rules: [{}], deny: [{match: {identifier: ["pkg:pypi/bad_pkg@1.0"]}}]`, "uvx Bad.pkg", policy.Denied},
		{`rules: [{}], deny: [{match: {identifier: ["pkg:pypi/docs@1.0"]}}]`, "uvx --with x docs==1.0", policy.Denied},
		{`rules: [{}], deny: [{match: {identifier: ["pkg:docker/a/b"]}}]`, "docker container run images.example/a/b", policy.Denied},
		{`rules: [{match: {identifier: ["pkg:docker/a/b"]}}]`, "docker run images.example/a/b", policy.NoRuleMatches},
		{`rules: [{}], deny: [{match: {identifier: ["pkg:npm/docs"]}}]`, "npx a@npm:docs@1.0.0", policy.Denied},
		{`rules: [{}], deny: [{endpoints: [evil.example]}]`, npx, policy.Denied},
		{`rules: [{}], deny: [{endpoints: [other.example]}]`, npx, ""},
		{`rules: [{match: {identifier: ["pkg:npm/docs"]}}]`, "sh -c evil; npx docs", policy.NoRuleMatches},
	} {
		var got policy.Reason
		if result := decideOnBare(t, c.rules, c.typed); len(result.Allowed) == 0 {
			got = result.Refused[0].Reason
		}
		if got != c.want {
			t.Errorf("%s, for %s: got %q, want %q", c.rules, c.typed, got, c.want)
		}
	}
}

func TestOnlyTheWrittenSpellingUnpinsTools(t *testing.T) {
	for rule, want := range map[string]bool{
		`match: {publisher: [mcp.acme.example]}`: true, `match: {publisher: [acme.example]}`: false, `mode: warn`: false,
	} {
		result := decideOnBare(t, "rules: [{}, {"+rule+", tools: {pin: false}}]", "https://mcp.acme.example/mcp")
		if tools := result.Allowed[0].Tools; tools.Unpinned() != want || tools.Restricts() {
			t.Errorf("%s: got %+v", rule, tools)
		}
	}
}
