package policy_test

import (
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

func TestToolRules(t *testing.T) {
	w := newWorld(t)
	signed := w.acme.Sign(aic, entry)
	tools := w.decide(`version: 1
rules:
  - tools: {deny: ["delete_*", "drop?", "rm[0-9]", "d[^a-z]"]}
  - tools: {allow: ["get_*", "*_all", "delete_*", "d*", "rm*"], deny: get_secret}
  - {match: {tags: other}, tools: {deny: "*"}}
`, signed, "").Tools
	for name, want := range map[string]bool{
		"get_weather": true, "get_a/b": true, "list_all": true, "drop": true, "rmdir": true,
		"GET_weather": false, "forget_it": false, "search": false, "": false, "get_secret": false, "get_SECRET": false,
		"delete_all": false, "delete_a/b": false, "delete_\n": false, "dELETE_all": false, " delete_all": false,
		"drops": false, "rm1": false, "dX": false,
	} {
		if tools.Allows(name) != want {
			t.Errorf("%q: want %v", name, want)
		}
	}

	none := w.decide(anyEntry, signed, "").Tools
	if !none.Allows("delete_all") || none.Restricts() || !tools.Restricts() {
		t.Error("only a list restricts")
	}
	one := w.decide("version: 1\nrules: [tools: {deny: a}]", signed, "").Tools
	same := w.decide("version: 1\nrules: [tools: {deny: [a]}]", signed, "").Tools
	opposite := w.decide("version: 1\nrules: [tools: {allow: a}]", signed, "").Tools
	if one.Equal(none) || one.Equal(opposite) || !one.Equal(same) {
		t.Error("Equal does not follow the lists")
	}
}

func TestToolsPinned(t *testing.T) {
	w := newWorld(t)
	const toolsURL, list = "https://acme.example/tools.json", `{"tools": []}`
	w.server.Put(toolsURL, list)
	tools := testpub.Attestation("MCP-Tools", toolsURL, list)
	pinned := requiring("tools: pinned")
	plain := w.acme.Sign(aic, entry)

	const waived = "\nexceptions: [{waives: 'rules[0]', until: 2999-01-01, reason: a}]"
	for text, restricts := range map[string]bool{
		pinned: true, requiring("attestations: [type: MCP-Tools]"): true,
		pinned + waived: false, "version: 1\nrules: [tools: {allow: '*'}]": false,
	} {
		if w.decide(text, w.acme.Sign(aic, entry, tools), "").Tools.Restricts() != restricts {
			t.Errorf("%s\nwant %v", text, restricts)
		}
	}
	w.wantOutage(pinned, plain, policy.ToolsNotPinned, false)
	w.decide(pinned, w.acme.Sign(aic, entry, tools.Without("digest")), policy.ToolsNotPinned)
	w.decide(pinned, w.assessor.SignRelease(aic, plain, tools), policy.ToolsNotPinned)
	w.server.Handle(toolsURL, failing)
	w.wantOutage(pinned, w.acme.Sign(aic, entry, tools), policy.ToolsNotPinned, true)

	unsigned := w.approve(w.serve(remotes("https://acme.example/mcp")))
	w.decide(pinned, unsigned, policy.ToolsNotPinned)
	listing := w.listing("", unsigned)
	listing.Candidates[0].Tools, listing.Candidates[0].ToolsEndpoint = []byte(list), "https://acme.example/mcp"
	w.record(noOptions, listing)
	w.decide(pinned, unsigned, "")
}
