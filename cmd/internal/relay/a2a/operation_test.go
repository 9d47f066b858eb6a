package a2a

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

func TestEveryOperationOfBothVersionsIsRelayed(t *testing.T) {
	w := newWorld(t)
	for _, request := range []string{
		"POST message:send", "POST message:stream", "GET tasks/1?historyLength=2", "GET tasks/card", "GET tasks/a:b",
		"GET tasks?contextId=c&includeArtifacts=true&pageSize=1&page_token=t&status=s&statusTimestampAfter=x",
		"POST tasks/1:cancel", "POST tasks/1:subscribe", "GET tasks/1:subscribe",
		"POST tasks/1/pushNotificationConfigs", "GET tasks/1/pushNotificationConfigs",
		"GET tasks/1/pushNotificationConfigs/2", "DELETE tasks/1/pushNotificationConfigs/2",
	} {
		method, path, _ := strings.Cut(request, " ")
		for _, prefix := range []string{"", "v1/", "ours/"} {
			if got := w.do(method, prefix+path, "").Body.String(); got != method+" /rest/"+prefix+path {
				t.Errorf("%s %s: got %s", method, prefix+path, got)
			}
		}
	}
}

func TestNothingElseIsRelayed(t *testing.T) {
	w := newWorld(t)
	for _, request := range []string{
		"POST evil", "POST evil/message:send", "POST evil/v1/message:send", "POST ours/evil/message:send", "POST ours",
		"POST message:send/evil", "POST Message:send", "GET message:send", "POST tasks", "POST tasks/evil", "PUT tasks/1",
		"POST tasks/:cancel", "POST tasks/1:evil", "GET tasks/1/evil", "GET card", "TRACE tasks", "POST ~3/message:send",
	} {
		method, path, _ := strings.Cut(request, " ")
		wantRefusal(t, w.do(method, path, ""), http.StatusNotFound, "no_operation")
	}
	wantRefusal(t, w.do(http.MethodGet, "", ""), http.StatusMethodNotAllowed, "bad_method")
	wantRefusal(t, w.do(http.MethodPost, "?agent=evil", "{}"), http.StatusBadRequest, "bad_query")

	w.Owner = func(url string) string { return map[string]string{"https://agent.example/rest/v1": "urn:other"}[url] }
	wantRefusal(t, w.do(http.MethodPost, "v1/message:send", "{}"), http.StatusForbidden, "other_endpoint")
	if requests := w.upstream.Requests(); len(requests) > 0 {
		t.Errorf("the agent was asked for %q", requests)
	}
}

func TestTheCardSaysWhichPathsThereAre(t *testing.T) {
	w := newWorld(t)
	w.Endpoints = []card.Endpoint{{Protocol: card.ProtocolA2A, Transport: card.HTTPJSON, URL: "https://agent.example/a"}}
	for _, c := range []struct {
		members, path string
		status        int
	}{
		{`"protocolVersion": "1.0"`, "message:send", http.StatusOK},
		{`"protocolVersion": "1.0"`, "v1/message:send", http.StatusNotFound},
		{`"protocolVersion": "0.3"`, "v1/message:send", http.StatusOK},
		{`"tenant": "org/team"`, "org/team/message:send", http.StatusOK},
		{`"tenant": "org/team"`, "org/message:send", http.StatusNotFound},
	} {
		w.Card = []byte(`{"supportedInterfaces": [` +
			`{"url": "https://agent.example/a", "protocolBinding": "HTTP+JSON", ` + c.members + `}]}`)
		if got := w.do(http.MethodPost, c.path, "{}"); got.Code != c.status {
			t.Errorf("%+v: got %d %s", c, got.Code, got.Body)
		}
	}
}

func TestOnlyTheCardsTenantIsNamed(t *testing.T) {
	w := newWorld(t)
	for _, c := range [][2]string{
		{"", `{"params": {"tenant": "ours"}}`}, // which is another interface's
		{"", `{"Params": {"TENANT": "evil"}}`},
		{"", `{"params": {"tenant": ["evil"]}}`},
		{"?tenant=evil", `{}`},
		{"ours/message:send", `{"tenant": "evil"}`},
		{"message:send?tenant=ours&Tenant=evil", `{}`},
	} {
		wantRefusal(t, w.do(http.MethodPost, c[0], c[1]), http.StatusForbidden, "other_tenant")
	}
	for _, body := range []string{`{"tenant": "ours"}`, `{"tenant": ""}`, `{"tenant": null}`, `{"metadata": {"tenant": 1}}`} {
		if got := w.do(http.MethodPost, "message:send", body); got.Code != http.StatusOK {
			t.Errorf("%s: got %s", body, got.Body)
		}
	}

	w.upstream.Put("https://agent.example/*", strings.Replace(testCard, "ours", "evil", 1))
	got := jsondoc.Value(w.do(http.MethodGet, "extendedAgentCard", "").Body.String())
	if got.Get("name").Text() != "Agent" || strings.Contains(string(got), "evil") {
		t.Errorf("the extended card is %s", got)
	}
}
