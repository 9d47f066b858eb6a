package policy_test

import (
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

const teams = anyEntry + `
labels: [{match: {publisher: other.example}, labels: phi}]
access:
  - {name: readers, callers: {groups: [a, b], level: 2}, tools: {allow: "get_*"}}
  - {name: writers, callers: {groups: b}, match: {publisher: acme.example}, tools: {deny: ["delete_*", get_secret]}}
  - {name: ci, callers: {subject: "spiffe://acme.example/ci/*"}, match: {displayName: Named}}
  - {name: clinic, callers: {subject: carol}, match: {label: phi}}
  - {name: one, callers: {subject: dave}, match: {identifier: "urn:air:acme.example:mcp:one"}}
`

func inGroup(group, level string) policy.Caller {
	return policy.Caller{Subject: "alice", Claims: map[string][]string{"groups": {"staff", group}, "level": {level}}}
}

func TestGrants(t *testing.T) {
	w := newWorld(t)
	p, named := w.parse(teams), entry.SetText("displayName", "Named")
	signed := w.input(w.acme.Sign(aic, named)).Entry
	ci := policy.Caller{Subject: "spiffe://acme.example/ci/a"}
	for _, c := range []struct {
		caller     policy.Caller
		tool, want string
	}{
		{inGroup("a", "2"), "", "readers"},
		{inGroup("a", "2"), "put", ""},
		{inGroup("a", "1"), "", ""},
		{inGroup("A", "2"), "", ""},
		{inGroup("b", "2"), "get_a", "readers, writers"},
		{inGroup("b", "2"), "get_secret", "readers"},
		{inGroup("b", "2"), "Delete_all", ""},
		{ci, "delete_all", "ci"},
		{policy.Caller{Subject: "spiffe://acme.example/cid"}, "", ""},
		{policy.Caller{Subject: "eve", Claims: map[string][]string{"subject": {ci.Subject}}}, "", ""},
		{policy.Caller{Subject: "carol"}, "", ""},
		{policy.Caller{}, "", ""},
	} {
		grant := p.Grant(c.caller, signed)
		allows := grant.Allows() && (c.tool == "" || grant.AllowsTool(c.tool))
		if grant.Items(c.tool) != c.want || allows != (c.want != "") {
			t.Errorf("%v, %q: got %q, want %q", c.caller, c.tool, grant.Items(c.tool), c.want)
		}
	}

	for why, e := range map[string]value{
		"an unsigned member": w.acme.SignRelease(aic, named), "another spelling": w.acme.Sign(aic, named.SetText("displayName", "named")),
	} {
		if p.Grant(ci, w.input(e).Entry).Allows() {
			t.Errorf("%s earned a grant", why)
		}
	}
	if !w.parse(anyEntry).Grant(ci, signed).AllowsTool("a") || w.parse(anyEntry+"\naccess: []").Grant(ci, signed).Allows() {
		t.Error("only a policy without access grants everything")
	}
}

func TestWhoMayLearnOfARefusal(t *testing.T) {
	p := newWorld(t).parse(teams)
	const acme, other = "urn:air:acme.example:mcp:one", "urn:air:other.example:mcp:one"
	for identifier, callers := range map[string][]policy.Caller{
		acme: {inGroup("b", "1"), {Subject: "dave"}}, other: {{Subject: "carol"}},
	} {
		for _, caller := range callers {
			if p.MayGrant(caller, acme) != (identifier == acme) || p.MayGrant(caller, other) != (identifier == other) {
				t.Errorf("%v may not learn of just %s", caller, identifier)
			}
		}
	}
}

func TestAccessThatCannotMeanWhatItSays(t *testing.T) {
	for item, want := range map[string]string{
		`callers: {groups: "fin*"}`:                    "would match only itself",
		`callers: {subject: "*"}`:                      "would match only itself",
		`callers: {subject: "spiffe://a.example/ci*"}`: "not the SPIFFE ID",
		`callers: {subject: "spiffe://a.example"}`:     "not the SPIFFE ID",
		`callers: {a: b}, tools: {deny: "delete_.*"}`:  "would grant what it is meant to withhold",
	} {
		_, err := policy.Parse([]byte(anyEntry + "\naccess: [{" + item + "}]"))
		testpub.WantError(t, err, want)
	}
}
