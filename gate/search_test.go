package gate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestAVersionMayStandInTheCard(t *testing.T) {
	const id, cardURL = "urn:air:acme.example:a", "https://acme.example/card"
	const card = `{"version": "2.1.0", "remotes": [{"url": "https://acme.example/mcp"}]}`
	unversioned := testpub.Entry(id, cardURL, card).Without("version")
	for name, c := range map[string]struct {
		entry         value
		served        string
		isUnsigned    bool
		versions, typ string
		want          string
		requests      int
	}{
		"the card's":        {entry: unversioned, served: card, versions: "2.1.0", want: "allowed", requests: 1},
		"inline":            {entry: testpub.Entry(id, "", card).Without("version"), versions: "2.1.0", want: "allowed"},
		"another":           {entry: unversioned, served: card, versions: "2.0.0", want: "not_published", requests: 1},
		"a stale one first": {entry: unversioned, served: card, versions: "2.0.0 2.1.0", want: "allowed not_published", requests: 1},
		"none in the card":  {entry: testpub.Entry(id, "", "{}").Without("version"), versions: "2.1.0", want: "not_published"},
		"a changed card":    {entry: unversioned, served: `{"version": "3"}`, versions: "3", want: "artifact_mismatch", requests: 1},
		"the entry has one": {entry: unversioned.SetText("version", "1"), served: card, versions: "2.1.0", want: "not_published"},
		"another type":      {entry: unversioned, served: card, versions: "2.1.0", typ: "text/markdown", want: "not_published"},
		"no card":           {entry: unversioned.SetText("type", "text/markdown"), served: card, versions: "2.1.0", want: "not_published"},
		"a denied entry":    {entry: unversioned, served: card, isUnsigned: true, versions: "2.1.0", want: "unsigned"},
	} {
		w := newWorld(t)
		w.allowAll()
		if !c.isUnsigned {
			c.entry = w.server.Publisher("acme.example").Sign(aic, c.entry)
		}
		w.publish("acme.example", c.entry)
		w.server.Put(cardURL, c.served)
		var hits []gate.Hit
		for version := range strings.FieldsSeq(c.versions) {
			hits = append(hits, gate.Hit{Identifier: id, Version: version, Type: c.typ})
		}
		r, err := w.gate().Check(t.Context(), hits...)
		testpub.WantError(t, err, "")
		got := strings.Repeat("allowed ", len(r.Allowed))
		for _, refusal := range r.Refused {
			got += string(refusal.Cause) + " "
		}
		if got != c.want+" " || w.server.Count(cardURL) != c.requests {
			t.Errorf("%s: got %q after %d requests for the card", name, got, w.server.Count(cardURL))
		}
	}
}

func TestAnotherCardsVersionDoesNotEndASearch(t *testing.T) {
	const id, teamURL = "urn:air:acme.example:a", "https://acme.example/team.json"
	w := newWorld(t)
	w.allowAll()
	acme := w.server.Publisher("acme.example")
	team := testpub.Manifest(acme.Sign(aic, testpub.Entry(id, "", "{}").SetText("version", "1")))
	w.server.Put(teamURL, string(team))
	link := testpub.Entry("urn:air:acme.example:team", teamURL, team).SetText("type", "application/ai-catalog+json")
	w.publish("acme.example", acme.Sign(aic, testpub.Entry(id, "", `{"version": "2"}`).Without("version")), link)
	r, err := w.gate().Check(t.Context(), gate.Hit{Identifier: id, Version: "1"})
	if err != nil || len(r.Allowed) != 1 || r.Allowed[0].Version != "1" || len(r.Refused) > 0 {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestAResultsGatewayIsIgnored(t *testing.T) {
	w := newWorld(t)
	entry := w.good(w.server.Publisher("acme.example"), "weather")
	w.publish("acme.example", entry)
	w.results(string(entry.SetText("gateway", registry+"/mcp/weather")))
	r, err := w.gate().Search(t.Context(), gate.Query{Registry: registry, Text: "weather"})
	testpub.WantError(t, err, "")
	var out strings.Builder
	testpub.WantError(t, r.WriteManifest(&out), "")
	endpoints := fmt.Sprint(r.Allowed[0].Endpoints)
	if len(r.Warnings) > 0 || endpoints != "[https://weather.acme.example/mcp]" || strings.Contains(out.String(), registry) {
		t.Errorf("got %s with %q in %s", endpoints, r.Warnings, out.String())
	}
}
