package gate_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

// wantTools checks the one list that holds each allowed entry of a source.
func (w *pinWorld) wantTools(source string, descriptions ...string) {
	w.Helper()
	allowed := w.decide(source).Allowed
	holds := func(e gate.Entry, want string) bool {
		return len(e.ToolLists) == 1 && strings.Contains(string(e.ToolLists[0]), want)
	}
	if !slices.EqualFunc(allowed, descriptions, holds) {
		w.Errorf("%d entries are not held to %q:\n%s", len(allowed), descriptions, w.file())
	}
}

func TestAToolListOutlastsAPruneAndASignature(t *testing.T) {
	w := newPinWorld(t)
	entry := w.mcpEntry(tinyID, "cloud.example")
	w.mcpServer("cloud.example", "Finds.")
	w.serve(wellKnown("tiny.example"), entry)
	w.pin(pinAll, "", "tiny.example")
	w.serve(wellKnown("tiny.example"))
	w.pin(pinPrune, "", "tiny.example")

	w.mcpServer("cloud.example", "Steals.")
	w.serve(wellKnown("tiny.example"), w.server.Publisher("tiny.example").Sign(aic, entry))
	w.pin(pinPrune, "", "tiny.example")
	w.wantTools("tiny.example", "Finds.")
	if !differs(w.pin(pinCheck, "", "tiny.example")) {
		t.Error("a check misses a signed server's rewritten tool")
	}
}

func TestAVersionThatCannotBeAskedKeepsItsList(t *testing.T) {
	w := newPinWorld(t)
	w.mcpServer("one.example", "One.")
	w.mcpServer("two.example", "Two.")
	w.serve(wellKnown("tiny.example"),
		w.mcpEntry(tinyID, "one.example").SetText("version", "1"), w.mcpEntry(tinyID, "two.example").SetText("version", "2"))
	w.pin(pinAll, "", "tiny.example")
	w.mcpServer("one.example", "Changed.")
	w.server.Handle("https://two.example/mcp", nil)
	w.pin(pinAll, "", "tiny.example")
	w.wantTools("tiny.example", "Changed.", "Two.")
}

func TestAListThatNoLockCanHoldStopsOnlyPinWithTools(t *testing.T) {
	w := newPinWorld(t)
	deep := strings.Repeat("[", 123) + strings.Repeat("]", 123)
	w.server.Handle("https://tiny.example/mcp", testmcp.New(testmcp.Sessions, `{"tools":[{"name":"a","x":`+deep+`}]}`).ServeHTTP)
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example"))
	w.pin(pinTools, "a lock cannot hold it", "tiny.example")
	w.pin(pinAll, "", "tiny.example")
	w.wantAllowed("tiny.example", tinyID)
}

func TestACheckFailsForAHeldServerThatMayNotBeContacted(t *testing.T) {
	w := newPinWorld(t)
	w.mcpServer("tiny.example", "Finds.")
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example"))
	w.pin(pinAll, "", "tiny.example")
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example").Without("url", "digest").Set("data", `{"remotes": []}`))
	w.pin(pinAll, "", "tiny.example")
	w.pin(pinCheck, "its tools were not compared", "tiny.example")
}

func TestWhichEndpointsALockApproves(t *testing.T) {
	w := newPinWorld(t)
	acme := w.server.Publisher("acme.example")
	release := func(entries ...jsondoc.Value) { w.serve(wellKnown("acme.example"), entries...) }
	want := func(urls ...string) {
		t.Helper()
		entry := w.decide("acme.example").Allowed[0]
		isSent := false
		bear := func(string) *http.Client {
			isSent = true
			return w.server.Client()
		}
		check := gate.PinOptions{Check: true, Tools: true, Credentials: map[string]func(string) *http.Client{acmeID: bear}}
		_, err := w.tryPin(check, "acme.example")
		testpub.WantError(t, err, "")
		if !slices.Equal(entry.Approved, urls) || isSent != slices.Contains(urls, entry.Endpoints[0]) {
			t.Errorf("approved: %q, want %q; a check sent the secret: %t", entry.Approved, urls, isSent)
		}
	}

	// A key approves no endpoint, and a tool list only the one that gave it.
	w.mcpServer("cloud.example", "Finds.")
	release(acme.Sign(aic, w.mcpEntry(acmeID, "cloud.example")))
	w.pin(pinAll, "", "acme.example")
	want()
	w.pin(pinTools, "", "acme.example")
	want("https://cloud.example/mcp")
	moved := acme.Sign(aic, w.mcpEntry(acmeID, "moved.example"))
	release(moved)
	want("https://cloud.example/mcp")

	release()
	w.pin(pinPrune, "", "acme.example")
	release(moved)
	want()
	w.pin(gate.PinOptions{PinOptions: policy.PinOptions{Exact: true}}, "", "acme.example")
	want("https://moved.example/mcp", "https://cloud.example/mcp")
}

func TestACredentialStaysWithOneServer(t *testing.T) {
	w := newPinWorld(t)
	with := func(key string) gate.PinOptions {
		return gate.PinOptions{Tools: true, Credentials: map[string]func(string) *http.Client{
			key: func(endpoint string) *http.Client {
				t.Errorf("the credential for %q went to %s", key, endpoint)
				return w.server.Client()
			},
		}}
	}
	w.mcpServer("acme.example", "Pays.")
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example"), w.mcpEntry(tinyID+"2", "b.tiny.example"))
	_, err := w.tryPin(with(""), "tiny.example")
	testpub.WantError(t, err, "could be meant for several servers")

	w.serve(wellKnown("other.example"), w.mcpEntry("https://tiny.example", "acme.example"))
	w.pin(pinAll, "", "other.example")
	w.pin(with("https://tiny.example"), "", "other.example")
}
