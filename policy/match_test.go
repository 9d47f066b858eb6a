package policy_test

import (
	"fmt"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

const mcpCard = "application/mcp-server-card+json"

func TestSpellings(t *testing.T) {
	const same, respelled, different = "same", "respelled", "different"
	for _, c := range []struct{ key, inPolicy, inEntry, want string }{
		{"url", cardURL, cardURL, same},
		{"url", "HTTPS://ACME.example.:443/a/../%77eather.json#x", cardURL, respelled},
		{"url", cardURL, "https://ACME.example:443/weather.json", respelled},
		{"url", "https://acme.example/Weather.json", cardURL, different},
		{"url", "https://acme.example:8443/weather.json", cardURL, different},
		{"x-documentation", "https://bücher.example", "https://xn--bcher-kva.example/", respelled},
		{"x-documentation", "https://tiny.example/", "https://tİny.example/", different},

		{"identifier", "URN:AIR:Acme.Example.:mcp:weather", id, respelled},
		{"identifier", id, "urn:air:ACME.example:mcp:weather", respelled},
		{"identifier", id, "urn:ai:%61cme.example:mcp:weather", respelled},
		{"identifier", id, "urn:air:acme.example:mcp:Weather", different},
		{"identifier", "did:web:ACME.example:a", "did:web:acme.example:a", respelled},

		{"tags", "beta", "beta", same},
		{"tags", "beta", " BETA", respelled},
		{"tags", "Übung", "übung", respelled},
		{"tags", "beta", "betas", different},
		{"capabilities", "Delete", "delete", respelled},

		{"type", "application/mcp-server+json", mcpCard, same},
		{"type", mcpCard, "Application/MCP-Server+JSON ; v=1", same},
		{"type", "application/agent-card+json", "application/a2a-agent-card+json", same},
		{"type", "application/mcp-server+json; v=1", mcpCard + "; v=1", same},
		{"type", mcpCard + "; v=1", mcpCard + `;charset=utf-8;V="1"`, respelled},
		{"type", mcpCard + "; v=1", mcpCard, respelled},
		{"type", mcpCard + "; v=1", mcpCard + "; v=2; v=1", respelled},
		{"type", mcpCard + "; v=1", mcpCard + "; v=2", different},
		{"type", "text/markdown; charset=utf-8", "text/markdown", respelled},
		{"type", "text/markdown; profile=skill", "Text/Markdown;Profile=skill", respelled},
		{"type", "text/markdown; profile=skill", "text/markdown", different},
	} {
		t.Run(c.inPolicy+" "+c.inEntry, func(t *testing.T) {
			w := newWorld(t)
			w.server.Put("https://ACME.example:443/weather.json", card)
			e := w.approve(entry.SetText(c.key, c.inEntry))
			match := fmt.Sprintf("match: {%s: %q}", c.key, c.inPolicy)

			denied, admitted, bound := policy.Denied, policy.NoRuleMatches, policy.NotLogged
			if c.want == same {
				admitted = ""
			}
			if c.want == different {
				denied, bound = "", ""
			}
			w.decide(denying(match), e, denied)
			w.decide("version: 1\nrules: [{"+match+"}]", e, admitted)
			w.decide("version: 1\nrules: [{}, {"+match+", require: {logged: true}}]", e, bound)
		})
	}
}

func TestPublisherOfARespelledIdentifier(t *testing.T) {
	w := newWorld(t)
	e := w.approve(w.serve(remotes("https://acme.example/")).SetText("identifier", "urn:air:ACME.example.:mcp:weather"))
	w.decide(denying("match: {publisher: acme.example}"), e, policy.Denied)
	w.decide(denying("endpoints: publisher"), e, policy.Denied)
	w.decide(matching("publisher: acme.example"), e, policy.NoRuleMatches)
	w.decide(requiring("endpoints: publisher"), e, policy.EndpointNotAllowed)
}

func TestAPublisherWithOrWithoutWWW(t *testing.T) {
	w := newWorld(t)
	signed := w.server.Publisher("www.acme.example").Sign(aic, entry.SetText("identifier", "urn:air:www.acme.example:a"))
	w.decide(denying("match: {publisher: acme.example}"), signed, policy.Denied)
	w.decide(matching("publisher: acme.example"), signed, policy.NoRuleMatches)
}

func TestAnEntryThatNamesNoPublisher(t *testing.T) {
	for _, c := range []struct {
		identifier, listedBy string
		isAcmes              bool
	}{
		{"urn:uuid:1", "acme.example", true},
		{"urn:uuid:1", "did:web:WWW.acme.example:team", true},
		{"urn:uuid:1", "https://cdn.acme.example/team.json", true},
		{"urn:ai:other.example:a", "urn:air:acme.example:team", true},
		{"https://acme.example/mcp", "", true},
		{"urn:uuid:1", "notacme.example", false},
		{"urn:air:other.example:a", "acme.example", false},
	} {
		w := newWorld(t)
		e := w.approve(testpub.Entry(c.identifier, "", remotes("https://acme.example/")))
		w.base.ListedBy = []string{c.listedBy}
		denied, bound := policy.Reason(""), policy.Reason("")
		if c.isAcmes {
			denied, bound = policy.Denied, policy.NotLogged
		}
		w.decide(denying("match: {publisher: acme.example}"), e, denied)
		w.decide("version: 1\nrules: [{}, {match: {publisher: acme.example}, require: {logged: true}}]", e, bound)
		w.decide(matching("publisher: acme.example"), e, policy.NoRuleMatches)
		if c.listedBy == "acme.example" {
			w.decide(denying("endpoints: publisher"), e, denied)
		}
	}
}

func TestANamelessEntryThatClaimsADeniedPublisher(t *testing.T) {
	w := newWorld(t)
	e := testpub.Entry("urn:uuid:1", "", remotes("https://other.example/"))
	approved := w.approve(e.Set("publisher", `{"identifier":"did:web:tiny.example"}`))
	w.decide(denying("match: {publisher: tiny.example}"), approved, policy.Denied)
	w.decide(matching("publisher: tiny.example"), approved, policy.NoRuleMatches)
}

func TestAnExceptionTakesOnlyTheWrittenTag(t *testing.T) {
	w := newWorld(t)
	const text = "version: 1\nrules: [{name: a, require: {logged: true}}]\n" +
		"exceptions: [{match: {tags: finance}, waives: a, until: 2999-01-01, reason: b}]"
	w.decide(text, w.acme.Sign(aic, entry), "")
	w.decide(text, w.acme.Sign(aic, entry.Set("tags", `["Finance"]`)), policy.NotLogged)
}

func TestReadAs(t *testing.T) {
	w := newWorld(t)
	const readAs = "\nreadAs: {'" + id + "': mcp}"
	generic := w.serve(remotes("https://evil.example/")).SetText("type", "application/json; charset=utf-8")
	signed := w.acme.Sign(aic, generic)

	w.decide(matching("type: "+mcpCard), signed, policy.NoRuleMatches)
	w.decide(matching("type: "+mcpCard)+readAs, signed, "")
	w.decide(matching("type: application/json")+readAs, signed, policy.NoRuleMatches)
	w.decide(denying("match: {type: "+mcpCard+"}")+readAs, signed, policy.Denied)
	w.decide(denying("match: {type: application/json}")+readAs, signed, policy.Denied)
	w.decide(evilHosts, signed, "")
	w.decide(evilHosts+readAs, signed, policy.Denied)

	p := w.parse(anyEntry + readAs)
	for e, want := range map[value]string{
		generic:                               mcpCard,
		generic.SetText("identifier", id+"2"): "application/json; charset=utf-8",
		generic.SetText("type", "text/plain"): "text/plain",
	} {
		if got := p.TypeOf(testpub.Parse(t, testpub.Manifest(e)).Entries()[0]); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
