//go:build unix

package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	evilAgent = "urn:air:acme.example:agent:evil"
	denyEvil  = allowAll + `deny: [{match: {identifier: ["` + evilAgent + `"]}}]` + "\n"
)

func restCard(url string) jsondoc.Value {
	return jsondoc.Value(fmt.Sprintf(`{"name":"agent","url":%q,"preferredTransport":"HTTP+JSON"}`, url))
}

func TestADeniedAgentIsNotReachedBelowAnAllowedOne(t *testing.T) {
	const rest = "urn:air:acme.example:agent:rest"
	w := newWorld(t, denyEvil)
	w.Put("https://a.example/*", "{}")
	evil := agentCard("https://a.example/agents/evil").SetText("url", "https://a.example/agents/tasks/evil")
	w.publish(agentEntry(helper, agentCard("https://a.example/agents")),
		agentEntry(rest, restCard("https://a.example/agents")), agentEntry(evilAgent, evil))
	g := w.start("acme.example")

	g.do("/a2a/"+helper+"/evil", sendMessage).want(t, "404 no_operation")
	g.do("/a2a/"+helper+"/?agent=evil", sendMessage).want(t, "400 bad_query")
	g.do("/a2a/"+rest+"/evil", sendMessage).want(t, "404 no_operation")
	g.do("/a2a/"+rest+"/evil/message:send", "{}").want(t, "404 no_operation")
	for _, path := range []string{"tasks/evil", "tasks/EVIL/", "tasks/%65vil/pushNotificationConfigs"} {
		g.do("/a2a/"+rest+"/"+path, "").want(t, "403 other_endpoint")
	}
	for _, request := range w.Requests() {
		if strings.Contains(request, "a.example") {
			t.Errorf("%s was asked for", request)
		}
	}
	g.do("/a2a/"+helper+"/", sendMessage).want(t, "200")
	g.do("/a2a/"+rest+"/v1/message:send", "{}").want(t, "200")
	g.do("/a2a/"+rest+"/tasks/evil2", "").want(t, "200")
}

// The card of a denied entry is not fetched, so the gate must remember where it led.
func TestAnEndpointIsStillKnownOnceItsEntryIsDenied(t *testing.T) {
	const cardURL = "https://acme.example/evil.json"
	w := newWorld(t, allowAll)
	w.Put("https://a.example/*", "{}")
	card := restCard("https://a.example/agents/v1")
	w.Put(cardURL, string(card))
	evil := testpub.Entry(evilAgent, cardURL, card).SetText("type", string(mediatype.A2ACard))
	w.publish(agentEntry(helper, restCard("https://a.example/agents")), evil)
	g := w.start("acme.example")
	g.do("/a2a/"+evilAgent+"/message:send", "{}").want(t, "200")

	w.setPolicy(denyEvil)
	g.awaitLog(`"msg":"decision"`, evilAgent, `"outcome":"denied"`)
	g.awaitRefreshes("ok", 2)
	g.do("/a2a/"+helper+"/v1/message:send", "{}").want(t, "403 other_endpoint")

	w.publish(agentEntry(helper, restCard("https://a.example/agents")), evil.SetText("version", "9.0.0"))
	g.awaitRefreshes("ok", 2)
	g.do("/a2a/"+helper+"/v1/message:send", "{}").want(t, "403 other_endpoint")

	w.publish(agentEntry(helper, restCard("https://a.example/agents")))
	eventually(t, "the path is free, since nothing is listed there", func() bool {
		return g.do("/a2a/"+helper+"/v1/message:send", "{}").status == http.StatusOK
	})
}

func TestAnEndpointIsStillKnownBesideAnAllowedVersion(t *testing.T) {
	const cardURL, nestedURL = "https://acme.example/old.json", "https://acme.example/nested.json"
	for name, lose := range map[string]func(*world){
		"denied": func(w *world) { w.setPolicy(allowAll + "deny: [{match: {tags: [old]}}]\n") },
		"down": func(w *world) {
			w.Handle(nestedURL, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, allowAll)
			w.Put("https://a.example/*", "{}")
			card := restCard("https://a.example/agents/v1")
			w.Put(cardURL, string(card))
			old := testpub.Entry(helper, cardURL, card).SetText("type", string(mediatype.A2ACard))
			old = old.SetText("version", "1.0.0").Set("tags", `["old"]`)
			w.Put(nestedURL, string(testpub.Manifest(w.acme.Sign(catalog.AICatalog, old))))
			link := testpub.Entry("urn:air:acme.example:catalog:old", nestedURL, "{}").Without("digest")
			newer := agentEntry(helper, restCard("https://a.example/agents")).SetText("version", "2.0.0")
			w.Put("https://acme.example/.well-known/ard.json", string(testpub.Manifest(
				link.SetText("type", string(mediatype.Catalog)), w.acme.Sign(catalog.AICatalog, newer))))
			g := w.start("acme.example", "--grace", "0s")
			outcome := func() string { return g.do("/a2a/"+helper+"/v1/message:send", "{}").outcome() }
			g.do("/a2a/"+helper+"/v1/message:send", "{}").want(t, "200")

			lose(w)
			eventually(t, "the old version is not allowed", func() bool { return outcome() != "200" })
			g.awaitRefreshes("ok", 2)
			g.do("/a2a/"+helper+"/v1/message:send", "{}").want(t, "403 other_endpoint")

			w.publish(newer)
			eventually(t, "the path is free", func() bool { return outcome() == "200" })
		})
	}
}
