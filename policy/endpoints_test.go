package policy_test

import (
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

// remotes returns an MCP Server Card.
func remotes(urls ...string) value {
	var list []value
	for _, url := range urls {
		list = append(list, jsondoc.Absent.SetText("type", "streamable-http").SetText("url", url))
	}
	return jsondoc.Absent.Set("remotes", jsondoc.Array(list...))
}

var (
	ownHosts  = requiring(`endpoints: [publisher, API.partner.example, "*.cloud.example", "::1"]`)
	evilHosts = denying(`endpoints: [Evil.example., "*.EVIL.example", bücher.example, 10.0.0.1]`)
)

// connects checks an entry against ownHosts and evilHosts.
func (w *world) connects(e value, meetsRequire, passesDeny bool) {
	w.Helper()
	required, denied := policy.EndpointNotAllowed, policy.Denied
	if meetsRequire {
		required = ""
	}
	if passesDeny {
		denied = ""
	}
	w.decide(ownHosts, e, required)
	w.decide(evilHosts, e, denied)
}

func TestEndpoints(t *testing.T) {
	type want struct{ meetsRequire, passesDeny bool }
	own, other, evil := want{true, true}, want{false, true}, want{false, false}
	unknown := evil
	for url, want := range map[string]want{
		"https://acme.example/mcp":          own,
		"https://a.b.ACME.example.:8443/":   own,
		"https://api.partner.example/":      own,
		"https://a.b.cloud.example/":        own,
		"http://[0:0:0:0:0:0:0:1]:8080/":    own,
		"/mcp":                              own,
		"https://{tenant}.acme.example/{v}": own,
		"https://acme.example:{port}/":      own,

		"https://notacme.example/":            other,
		"https://acme.example.other.example/": other,
		"https://a.api.partner.example/":      other,
		"https://cloud.example/":              other,
		"https://notevil.example/":            other,
		"https://apİ.partner.example/":        other,
		"http://localhost:3000/":              other,

		"https://evil.example/":          evil,
		"HTTPS://EVIL.EXAMPLE.:443/":     evil,
		"https://ｅｖｉｌ。example/":          evil,
		"https://a.b.evil.example/":      evil,
		"https://xn--bcher-kva.example/": evil,
		"https://[::ffff:10.0.0.1]/":     evil,
		"//evil.example/mcp":             evil,
		"http://evil.example/":           evil,
		"wss://evil.example/":            evil,
		"evil.example/mcp":               evil,
		"https://{tenant}.evil.example/": evil,

		"https://acme.example@evil.example/":  unknown,
		`https://evil.example\.acme.example/`: unknown,
		"https://%65vil.example/":             unknown,
		"https://0xa.1/":                      unknown,
		"https://{host}/mcp":                  unknown,
		"https://evil.example{path}":          unknown,
		"${BASE}/mcp":                         unknown,
	} {
		t.Run(url, func(t *testing.T) {
			w := newWorld(t)
			// One address decides, wherever it stands.
			w.connects(w.acme.Sign(aic, w.serve(remotes("https://acme.example/first", url))), want.meetsRequire, want.passesDeny)
		})
	}
}

func TestEndpointsOfEachKindOfEntry(t *testing.T) {
	w := newWorld(t)
	evil := remotes("https://evil.example/")
	w.connects(w.acme.Sign(aic, testpub.Entry(id, "", evil)), false, false)
	w.connects(w.acme.Sign(aic, w.serve(evil).SetText("type", "Application/MCP-Server+JSON; v=1")), false, false)
	w.connects(w.acme.Sign(aic, w.serve(`{"url": "https://evil.example/"}`).SetText("type", "application/agent-card+json")), false, false)

	// These lead nowhere.
	w.connects(w.acme.Sign(aic, w.serve(card)), true, true)
	w.connects(w.acme.Sign(aic, w.serve(`{"url": "https://forge.example/a", "websiteUrl": "https://forge.example/a"}`)), true, true)
	w.connects(w.acme.Sign(aic, w.serve("# Skill").SetText("type", "text/markdown")), true, true)
	w.connects(w.acme.Sign(aic, w.serve(testpub.Manifest()).SetText("type", "application/ai-catalog+json")), true, true)

	// These might lead anywhere.
	w.connects(w.acme.Sign(aic, w.serve("<html>")), false, false)
	w.connects(w.acme.Sign(aic, w.serve(`{"url": "https://acme.example/", "url": "https://evil.example/"}`)), false, false)
	w.connects(w.acme.Sign(aic, w.serve(remotes(strings.Fields(strings.Repeat("https://acme.example/ ", 101))...))), false, false)
	w.connects(w.acme.Sign(aic, testpub.Entry(id, "", remotes("/mcp"))), false, false)

	w.connects(w.approve(w.serve(evil).Without("digest")), false, false)
	w.connects(w.approve(w.serve(remotes("/mcp")).Without("digest")), true, true)
	w.serve(evil)
	w.decide(ownHosts, entry.Without("digest", "tags", "extensions"), policy.LockChanged)
}

func TestRelativeEndpointNeedsASignedURL(t *testing.T) {
	w := newWorld(t)
	release := w.acme.SignRelease(aic, w.serve(remotes("/mcp")))
	w.decide(requiring("covers: release"), release, "")
	w.decide(requiring("covers: release, endpoints: publisher"), release, policy.EndpointNotAllowed)
}

func TestEndpointOfAnUnpinnedEntryIsItsURL(t *testing.T) {
	w := newWorld(t)
	w.allowUnpinned()
	live := func(url string) value { return entry.Without("digest").SetText("url", url) }
	w.connects(w.acme.Sign("ard", live("https://acme.example/mcp")), true, true)
	w.connects(w.acme.Sign("ard", live("https://evil.example/mcp")), false, false)
	w.connects(w.acme.Sign("ard", live("https://evil.example/mcp").SetText("type", "application/other")), false, false)
	w.decide(expression(`has(artifact.name)`), w.acme.Sign("ard", live("https://acme.example/mcp")), policy.CELError)
	if n := w.server.Count("https://acme.example/mcp") + w.server.Count("https://evil.example/mcp"); n != 0 {
		t.Errorf("%d requests to a live server", n)
	}
	w.connects(w.approve(live("https://acme.example/mcp")), true, true)
	w.connects(w.approve(live("https://evil.example/mcp")), false, false)
}

func TestEndpointsComeOnlyFromVerifiedBytes(t *testing.T) {
	w := newWorld(t)
	in := w.input(w.acme.Sign(aic, w.serve(remotes("https://evil.example/"))))
	in = w.readArtifact(in)
	p := w.parse(evilHosts)
	for _, content := range []value{"", remotes("https://acme.example/")} {
		in.Artifact.Content = []byte(content)
		if d := p.Decide(in); d.Reason != policy.Denied {
			t.Errorf("got %+v", d)
		}
	}
	in.Artifact = nil
	if d := p.Decide(in); !d.CheckArtifact || d.Allow {
		t.Errorf("got %+v for an entry that was verified beforehand", d)
	}
}

func TestEndpointsAreDecidedLast(t *testing.T) {
	w := newWorld(t)
	signed := w.acme.Sign(aic, w.serve(remotes("https://evil.example/")))
	w.decide(requiring(`endpoints: publisher, cel: 'has(artifact.a)', logged: true`)+"\ndeny: [endpoints: evil.example]", signed, policy.NotLogged)
	if n := w.server.Count(cardURL); n != 0 {
		t.Errorf("%d requests for a denied entry", n)
	}
}

func TestDenyEndpointsWithMatch(t *testing.T) {
	w := newWorld(t)
	signed := w.acme.Sign(aic, w.serve(remotes("https://evil.example/")))
	w.decide(denying("match: {publisher: acme.example}, endpoints: evil.example"), signed, policy.Denied)
	w.decide(denying("match: {publisher: other.example}, endpoints: evil.example"), signed, "")
	w.decide(denying("match: {publisher: acme.example}, endpoints: other.example"), signed, "")
	w.decide(denying("endpoints: 'https://user@Evil.example:443/mcp'"), signed, policy.Denied)

	release := w.acme.SignRelease(aic, w.serve(remotes("https://evil.example/")))
	w.decide(requiring("covers: release")+"\ndeny: [{match: {tags: a}, endpoints: evil.example}]", release, policy.Denied)
}

func TestExcludes(t *testing.T) {
	w := newWorld(t)
	nested := testpub.Parse(t, testpub.Manifest(entry.SetText("type", "application/ai-catalog+json"))).Entries()[0]
	for deny, want := range map[string]bool{
		"match: {tags: finance}":                                true,
		"match: {url: 'https://ACME.example:443/weather.json'}": true,
		"match: {tags: other}":                                  false,
		"match: {tags: finance}, mode: warn":                    false,
		"endpoints: '*'":                                        false,
		"match: {tags: finance}, endpoints: '*'":                false,
	} {
		if _, got := w.parse(denying(deny)).Excludes(nested); got != want {
			t.Errorf("%s: got %v", deny, got)
		}
	}
}
