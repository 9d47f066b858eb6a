package gate_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

func (w *world) setPolicy(rules string) {
	w.Helper()
	var err error
	w.opts.Policy, err = policy.Parse([]byte("version: 1\n" + rules))
	testpub.WantError(w, err, "")
}

func TestReconsiderUnderANewPolicy(t *testing.T) {
	for name, c := range map[string]struct {
		rules   string
		reason  policy.Reason
		message string
		outage  bool
	}{
		"it needs a bundle that was not judged": {
			"rules: [require: {provenance: {issuer: 'https://issuer.example', repository: 'https://git.example/acme/pay'}}]",
			policy.NotVerified, "now asks for a check", true,
		},
		"it denies the link": {
			"rules: [{}]\ndeny: [match: {tags: beta}]", policy.Denied, "matches the manifest that lists it", false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			acme := w.server.Publisher("acme.example")
			entry, report := w.entry("acme.example", "pay")
			team := testpub.Manifest(acme.Sign(aic, entry, report.SetText("type", "sigstore-bundle")))
			link := testpub.Entry("urn:air:acme.example:team", "", team).SetText("type", "application/ai-catalog+json")
			w.publish("acme.example", acme.Sign(aic, link.Set("tags", `["beta"]`)))
			w.setPolicy("rules: [{}]")
			before := w.resolve("acme.example").Allowed
			if len(before) == 0 {
				t.Fatal("nothing was allowed to begin with")
			}

			w.setPolicy(c.rules)
			still, refused := w.gate().Reconsider(t.Context(), before[len(before)-1])
			if len(still) != 0 || len(refused) != 1 {
				t.Fatalf("allowed %d, refused %+v", len(still), refused)
			}
			if got := refused[0]; got.Reason != c.reason || !strings.Contains(got.Message, c.message) || got.Outage != c.outage {
				t.Errorf("got %+v", got)
			}
		})
	}
}

// A counter counts what it is handed, even a request whose context has ended.
type counter struct {
	next     http.RoundTripper
	requests atomic.Int64
}

func (c *counter) RoundTrip(req *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.next.RoundTrip(req)
}

func TestALapsedAllowanceSendsNothing(t *testing.T) {
	w := newWorld(t)
	acme := w.server.Publisher("acme.example")
	sent := &counter{next: w.server.Client().Transport}
	w.opts.Verify.HTTPClient = &http.Client{Transport: sent}
	now := acme.IssuedAt
	w.opts.Verify.Now = func() time.Time { return now }
	w.publish("acme.example", w.good(acme, "pay"))
	transport := w.resolve("acme.example").Transport()

	now = acme.ExpiresAt
	sent.requests.Store(0)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://pay.acme.example/mcp", nil)
	testpub.WantError(t, err, "")
	resp, err := transport.RoundTrip(req)
	if err == nil {
		resp.Body.Close()
	}
	testpub.WantError(t, err, "allowance expired")
	if !errors.Is(err, gate.ErrRefused) || sent.requests.Load() != 0 {
		t.Errorf("got %v, after %d requests", err, sent.requests.Load())
	}
}

func TestPinNeedsAPath(t *testing.T) {
	w := newPinWorld(t)
	w.path = ""
	_, err := w.tryPin(pinAll, "tiny.example")
	testpub.WantError(t, err, "needs the path of a lock file")
}

func TestPinNamesTheManifestThatItCouldNotRead(t *testing.T) {
	w := newPinWorld(t)
	link := testpub.Entry("urn:air:tiny.example:team", "https://tiny.example/gone.json", "{}").
		SetText("type", "application/ai-catalog+json")
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example"), link)
	unread := w.pin(pinCheck, "", "tiny.example").Unread
	testpub.WantError(t, errors.Join(unread...), "urn:air:tiny.example:team: none of its entries is pinned")

	_, err := w.tryPin(gate.PinOptions{Entries: []string{"urn:air:tiny.example:mcp:other"}}, "tiny.example")
	testpub.WantError(t, err, "but it may lie in what was not read")
}

func TestPinApprovesNothingWithoutTheProofThatItNeeds(t *testing.T) {
	w := newPinWorld(t)
	w.opts.Log = testlog.New(t).Policy()
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example"))
	source := w.pin(pinAll, "has no verified log proof", "tiny.example")
	testpub.WantError(t, errors.Join(source.Unread...), "has no verified log proof")
	w.wantHeld(tinyID, false)
}

func TestASearchCallsNothingUnpublishedWhileANestedManifestIsDown(t *testing.T) {
	w := newWorld(t)
	link := testpub.Entry("urn:air:acme.example:team", "https://acme.example/gone.json", testpub.Manifest())
	w.publish("acme.example", link.SetText("type", "application/ai-catalog+json"))
	w.results(`{"identifier":"urn:air:acme.example:inner"}`)
	r, err := w.gate().Search(t.Context(), gate.Query{Registry: registry, Text: "a"})
	if err != nil || len(r.Refused) != 1 || !r.Refused[0].Outage {
		t.Errorf("got %+v, %v", r, err)
	}
}
