package policy_test

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/policy"
)

// wantDoubt checks that a policy is refused, or else opens with a warning, that holds want.
func wantDoubt(t *testing.T, text, want string, isRefused bool) {
	t.Helper()
	p, err := policy.Parse([]byte(text))
	if (err != nil) != isRefused {
		t.Errorf("%s\ngot the error %v", text, err)
		return
	}
	var got string
	if isRefused {
		got = problem.Describe(err)
	} else {
		got = strings.Join(p.Warnings(), "\n")
	}
	if !strings.Contains(got, want) || (want == "") != (got == "") {
		t.Errorf("%s\ngot %q, want %q", text, got, want)
	}
}

func TestADenyThatMatchesNothingIsRefused(t *testing.T) {
	for deny, want := range map[string]string{
		`match: {url: "https://acme.example/*"}`:                           `line 4, column 17: url: "https://acme.example/*" is likely to match nothing`,
		`match: {identifier: "urn:air:*.example:a"}`:                       "no wildcards",
		`match: {identifier: "urn:air:a.example:{a,b}"}`:                   "no wildcards",
		`match: {type: "application/*"}`:                                   "no wildcards",
		`match: {"metadata.*": a}`:                                         "no wildcards",
		`match: {tags: [alpha, "beta, gamma"]}`:                            "list each value",
		`match: {version: "<2.0"}`:                                         "ranges",
		`match: {version: 1.x}`:                                            "ranges",
		`match: {"tags[0]": a}`:                                            "no index",
		`match: {publishers: acme.example}`:                                "did you mean publisher?",
		`match: {Identifier: a}`:                                           "did you mean identifier?",
		`match: {tag: a}`:                                                  "did you mean tags?",
		`match: {tpye: a/b}`:                                               "did you mean type?",
		`match: {metdata.tier: a}`:                                         "did you mean metadata?",
		`match: {mediaType: a/b}`:                                          "did you mean type?",
		`match: {owner: acme.example}`:                                     "no such member",
		`match: {publisher.site: acme.example}`:                            "no such member",
		`match: {publisher.id: a}`:                                         "did you mean publisher.identifier?",
		`match: {publisher.displayname: a}`:                                "did you mean publisher.displayName?",
		`match: {media_type: a/b}`:                                         "did you mean type?",
		`match: {entry.tags: a}`:                                           "so write tags",
		`match: {$.tags: a}`:                                               "so write tags",
		`match: {trust_manifests.identity: a}`:                             "signers under require",
		`match: {cel: "true"}`:                                             "no operator or key",
		`match: {not: a}`:                                                  "no operator or key",
		`match: {version: "1.0.0 - 2.0.0"}`:                                "ranges",
		`match: {version: 1.X}`:                                            "ranges",
		`match: {displayName: "^Shop"}`:                                    "patterns",
		`match: {metadata.tier: "^gold$"}`:                                 "patterns",
		`match: {tags: /beta/}`:                                            "patterns",
		`match: {tags: "a,b"}`:                                             "as written, or as a pattern, use cel",
		`match: {updatedAt: "2026"}`:                                       "whole time",
		`match: {identifier: "https://a.example/a https://a.example/b"}`:   "whole identifier",
		`endpoints: 10.0.0.0/255.0.0.0`:                                    "no range",
		`endpoints: "fd00::/8"`:                                            "no range",
		`endpoints: 10.0.0.x`:                                              "no range",
		`endpoints: "*.publisher"`:                                         "write publisher",
		`match: {endpoints: evil.example}`:                                 "beside match",
		`match: {url.host: evil.example}`:                                  "has no members",
		`match: {metadata: a}`:                                             "is an object",
		`match: {url: evil.example}`:                                       "whole URL",
		`match: {url: "https://a.example/a https://a.example/b"}`:          "whole URL",
		`match: {publisher: acme}`:                                         "whole domain",
		`match: {digest: ba7816bf}`:                                        "sha256sum",
		`match: {type: mcp}`:                                               "media type",
		`match: {type: application/mcp-server-card}`:                       "did you mean " + mcpCard,
		`match: {type: application/mcp-sever-card+json}`:                   "did you mean " + mcpCard,
		`match: {identifier: acme.example}`:                                "whole identifier",
		`match: {identifier: "acme.example:mcp:a"}`:                        "whole identifier",
		`match: {identifier: "urn:air:acme.example"}`:                      "whole identifier",
		`match: {identifier: "urn:air:acme.example:mcp:"}`:                 "whole identifier",
		`match: {identifier: "urn:air:.example:a"}`:                        "whole identifier",
		`match: {identifier: "urn:ard:acme.example:a"}`:                    "whole identifier",
		`match: {publisher: a.example, identifier: "urn:air:b.example:a"}`: "every key must hold",
		`endpoints: [evil.example, "evil.*"]`:                              "write publisher",
		`endpoints: ".evil.example"`:                                       "write publisher",
		`endpoints: "*.10.0.0.1"`:                                          "write publisher",
		`endpoints: "2130706433"`:                                          "write publisher",
		`endpoints: "https://a.example/, https://b.example/"`:              "write publisher",
		`endpoints: 10.0.0.0/8`:                                            "no range",
		`endpoints: evil`:                                                  "with a dot",
		`endpoints: publishers`:                                            "did you mean publisher?",
	} {
		wantDoubt(t, denying(deny), want, true)
		wantDoubt(t, denying(deny+", mode: warn"), want, false)
	}
}

func TestADenyThatMayMatchOpens(t *testing.T) {
	for deny, want := range map[string]string{
		`match: {publisher.tier: gold}`: "no such member",
		`match: {identifier: com.tiny/search, metadata.path: /mcp/, updatedAt: "2026-03-31T12:00:00Z"}`: "",
		`match: {tier: gold}`:                          "no such member",
		`endpoints: "https://*.evil.example:8443/mcp"`: "denies all of *.evil.example",
		`endpoints: [publisher, "*", "*.Evil.example.", "[::1]", "::1", bücher.example, localhost, intranet.]`:                     "",
		`match: {x-tier: gold, "acme:tier": gold, metadata.tier: gold, publisher.name: Bank, tags: c++, url: "https://a.example"}`: "",
		`match: {identifier: ["urn:uuid:1", "https://a.example/?a", "did:web:a.example:b"], version: 1.0.0-rc.1+a}`:                "",
		`match: {publisher: [a.example, b.example], identifier: "urn:air:www.b.example:a"}`:                                        "",
	} {
		wantDoubt(t, denying(deny), want, false)
	}
	wantDoubt(t, everything, "", false)
}

func TestARuleThatMatchesNothing(t *testing.T) {
	const strict = "{match: {type: mcp}, require: {logged: true}}"
	const ofAcme = "{match: {publisher: acme.example, tag: a}, require: {logged: true}}"
	for rules, isRefused := range map[string]bool{
		strict + ", {}":                                              true,
		"{match: {x-tier: gold}}, " + strict:                         true,
		"{match: {tier: gold}}, " + strict:                           true,
		"{match: {tags: [a, 'b*']}}, " + strict:                      true,
		"{}, {match: {type: mcp}, tools: {allow: a}}":                true,
		"{}, {match: {type: mcp}, require: {cel: 'false'}}":          true,
		"{require: {covers: release}}, {match: {type: mcp}}":         true,
		"{match: {identifier: 'urn:air:acme.example:a'}}, " + ofAcme: true,

		strict:                         false,
		"{mode: warn}, " + strict:      false,
		"{match: {tag: a}}, " + strict: false,
		"{}, {match: {type: mcp}}":     false,
		"{}, {match: {type: mcp}, require: {logged: true}, mode: warn}":        false,
		"{match: {publisher: other.example}}, " + ofAcme:                       false,
		"{match: {type: a/b}}, {match: {type: c/d, tag: a}, tools: {deny: a}}": false,
		"{require: {endpoints: publishers}}":                                   false,
	} {
		wantDoubt(t, "version: 1\nrules: ["+rules+"]", "match nothing", isRefused)
	}
	wantDoubt(t, excepting("match: {tag: a}, waives: a, reason: b, until: 2027-03-31"), "match nothing", false)

	if warnings := newWorld(t).parse("version: 1\nrules: [match: &m {tag: a}, match: *m]").Warnings(); len(warnings) != 1 {
		t.Errorf("got %q", warnings)
	}
}

func TestADeniedToolThatMatchesNothing(t *testing.T) {
	for _, pattern := range []string{"^delete", "delete_.*", ".*", "a|b", "a, b", "{a,b}_*", "[!a]*", "mcp__shop__delete"} {
		wantDoubt(t, "version: 1\nrules: [tools: {deny: '"+pattern+"'}]", "match nothing", true)
		wantDoubt(t, "version: 1\nrules: [tools: {allow: '"+pattern+"'}]", "", false)
	}
	wantDoubt(t, `version: 1`+"\n"+`rules: [tools: {deny: ['admin.*', 'd[^a-z]', 'a\+b', 'Write a poem']}]`, "", false)
}
