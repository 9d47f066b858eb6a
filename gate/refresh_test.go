package gate_test

import (
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

// A trackedWorld is a signed site with one entry, and a tracker that follows it.
type trackedWorld struct {
	*pinWorld
	acme    *testpub.Signer
	now     time.Time
	tracker *gate.Tracker
}

const trackedID = "urn:air:acme.example:weather"

func newTrackedWorld(t *testing.T) *trackedWorld {
	w := &trackedWorld{pinWorld: newPinWorld(t)}
	w.acme = w.server.Publisher("acme.example")
	w.now = w.acme.IssuedAt
	w.opts.Verify.Now = func() time.Time { return w.now }
	w.release(w.mcpEntry(trackedID, "acme.example"))
	var err error
	w.tracker, err = gate.NewTracker(w.opts, gate.Tracking{Refresh: time.Hour}, namedSources("acme.example")...)
	testpub.WantError(t, err, "")
	return w
}

func (w *trackedWorld) release(entry jsondoc.Value) {
	w.acme.IssuedAt = w.acme.IssuedAt.Add(time.Second)
	w.server.Put(wellKnown("acme.example"), string(w.acme.Snapshot(testpub.Manifest(w.acme.Sign(aic, entry)))))
}

// want refreshes, and checks the entry's endpoint or the cause or reason of its refusal.
func (w *trackedWorld) want(want string) {
	w.Helper()
	w.tracker.Refresh(w.Context(), "acme.example")
	v := w.tracker.Update().Verdicts[0]
	if len(v.Allowed) > 0 && v.Allowed[0].Endpoints[0] == want {
		return
	}
	if len(v.Allowed) > 0 || string(v.Refused[0].Cause) != want && string(v.Refused[0].Reason) != want {
		w.Errorf("got %d allowed and %+v, want %s", len(v.Allowed), v.Refused, want)
	}
}

func TestARefreshWithNoBodyStillJudgesAfresh(t *testing.T) {
	for want, change := range map[string]func(*trackedWorld){
		"expired":           func(w *trackedWorld) { w.now = w.acme.ExpiresAt },
		"signature_invalid": func(w *trackedWorld) { w.server.Publisher("acme.example") },
		"artifact_mismatch": func(w *trackedWorld) { w.server.Put("https://acme.example/card.json", "{}") },
		"https://other.example/mcp": func(w *trackedWorld) {
			w.release(w.mcpEntry(trackedID, "other.example"))
		},
		"denied": func(w *trackedWorld) {
			var err error
			w.opts.Policy, err = policy.Parse([]byte("{version: 1, rules: [{}], deny: [{match: {publisher: [acme.example]}}]}"))
			testpub.WantError(w, err, "")
			testpub.WantError(w, w.tracker.Swap(w.opts), "")
		},
	} {
		t.Run(want, func(t *testing.T) {
			w := newTrackedWorld(t)
			w.want("https://acme.example/mcp")
			w.server.Sent.Store(0)
			w.want("https://acme.example/mcp")
			w.want("https://acme.example/mcp")
			if sent := w.server.Sent.Load(); sent > 0 {
				t.Errorf("%d bytes were sent again", sent)
			}
			change(w)
			w.want(want)
		})
	}
}

func TestAMismatchFromAWrongNotModifiedEndsAtTheNextRefresh(t *testing.T) {
	const cardURL = "https://acme.example/card.json"
	w := newTrackedWorld(t)
	releaseAt := func(endpoint string) {
		card := `{"remotes": [{"type": "streamable-http", "url": "` + endpoint + `"}]}`
		w.server.Handle(cardURL, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `"always"`)
			if r.Header.Get("If-None-Match") != "" {
				w.WriteHeader(http.StatusNotModified)
				return
			}
			_, _ = io.WriteString(w, card)
		})
		w.release(testpub.Entry(trackedID, cardURL, jsondoc.Value(card)))
	}
	releaseAt("https://acme.example/1")
	w.want("https://acme.example/1")
	releaseAt("https://acme.example/2")
	w.want("artifact_mismatch")
	w.want("https://acme.example/2")
}

func TestACardIsReadAgainUnderOtherRules(t *testing.T) {
	const card = `{"remotes": [{"type": "streamable-http", "url": "https://acme.example/{team}",
		"variables": {"team": {"default": "a"}}}]}`
	w := newTrackedWorld(t)
	w.release(testpub.Entry(trackedID, "", card))
	w.want("https://acme.example/a")
	w.opts.Vars = map[string]map[string]string{trackedID: {"team": "b"}}
	testpub.WantError(t, w.tracker.Swap(w.opts), "")
	w.want("https://acme.example/b")
}

// relativeCard has an endpoint that depends on where it is served.
const relativeCard = `{"remotes": [{"type": "streamable-http", "url": "./mcp"}]}`

func TestACardIsReadAgainOnceItsURLIsNotSigned(t *testing.T) {
	const cardURL, didURL = "https://acme.example/card.json", "https://acme.example/.well-known/did.json"
	w := newTrackedWorld(t)
	var err error
	w.opts.Policy, err = policy.Parse([]byte("{version: 1, rules: [{require: {covers: release}}]}"))
	testpub.WantError(t, err, "")
	testpub.WantError(t, w.tracker.Swap(w.opts), "")
	second := testpub.NewSigner(t, "acme.example")
	rename := strings.NewReplacer("#key", "#second")
	second.Header = func(h jsondoc.Value) jsondoc.Value { return jsondoc.Value(rename.Replace(string(h))) }
	first, other := jsondoc.Value(w.acme.Document()), jsondoc.Value(rename.Replace(second.Document()))
	both := first
	for _, list := range []string{"verificationMethod", "assertionMethod"} {
		both = both.Set(list, jsondoc.Array(slices.AppendSeq(slices.Collect(first.Get(list).Elements()),
			other.Get(list).Elements())...))
	}
	// Only the second key signs the url.
	entry := w.acme.SignRelease(aic, testpub.Entry(trackedID, cardURL, relativeCard))
	w.server.Put(cardURL, relativeCard)
	w.server.Put(wellKnown("acme.example"), string(testpub.Manifest(second.Sign(catalog.ARD, entry))))
	w.server.Put(didURL, string(both))
	w.want("https://acme.example/mcp")

	w.server.Put(didURL, string(first))
	w.tracker.Refresh(t.Context(), "acme.example")
	if v := w.tracker.Update().Verdicts[0]; len(v.Allowed) != 1 || len(v.Allowed[0].Endpoints) > 0 {
		t.Errorf("got %+v", v)
	}
}

func TestACardIsNotTakenFromAnotherEntry(t *testing.T) {
	const mirrorURL = "https://mirror.example/ard.json"
	w := newTrackedWorld(t)
	var entries []jsondoc.Value
	for _, name := range []string{"a", "b"} {
		url := "https://acme.example/" + name + "/card.json"
		w.server.Put(url, relativeCard)
		entries = append(entries, w.acme.Sign(aic, testpub.Entry(trackedID+":"+name, url, relativeCard)))
	}
	w.server.Put(wellKnown("acme.example"), string(testpub.Manifest(entries...)))
	tracker, err := gate.NewTracker(w.opts, gate.Tracking{Refresh: time.Hour}, namedSources(mirrorURL)...)
	testpub.WantError(t, err, "")

	// Of the publisher's unchanged manifest, only what the mirror has copied is judged: b, and then a and b.
	var got []string
	for _, copies := range [][]jsondoc.Value{entries[1:], entries} {
		w.server.Put(mirrorURL, string(testpub.Manifest(copies...)))
		tracker.Refresh(t.Context(), mirrorURL)
		for _, v := range tracker.Update().Verdicts {
			if v.Identifier == trackedID+":a" && len(v.Allowed) > 0 {
				got = v.Allowed[0].Endpoints
			}
		}
	}
	if len(got) != 1 || got[0] != "https://acme.example/a/mcp" {
		t.Errorf("got %q", got)
	}
}

func TestATrackerWithNoStateKeepsNoLargeAnswerInMemory(t *testing.T) {
	const size, skillURL = 32 << 20, "https://acme.example/skill.json"
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	w := newTrackedWorld(t)
	w.opts.Keep = func(*catalog.Entry) bool { return false }
	testpub.WantError(t, w.tracker.Swap(w.opts), "")
	skill := `"` + strings.Repeat("x", size) + `"`
	w.server.Put(skillURL, skill)
	w.release(testpub.Entry(trackedID, skillURL, jsondoc.Value(skill)).SetText("type", "application/json"))

	before := heap()
	for range 2 {
		w.tracker.Refresh(t.Context(), "acme.example")
	}
	if grown := heap() - before; grown > size/4 {
		t.Errorf("the tracker holds %d MiB", grown>>20)
	}
	if v := w.tracker.Update().Verdicts[0]; len(v.Allowed) != 1 || w.server.Sent.Load() > 2*size {
		t.Errorf("refused %+v, after %d bytes", v.Refused, w.server.Sent.Load())
	}
}
