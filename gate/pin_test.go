package gate_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

// A pinWorld is some sites, and a lock file.
type pinWorld struct {
	testing.TB
	server *testpub.Server
	opts   gate.Options
	path   string
}

func newPinWorld(tb testing.TB) *pinWorld {
	w := &pinWorld{TB: tb, server: testpub.NewServer(tb), path: filepath.Join(tb.TempDir(), "ard.lock")}
	w.opts.Verify.HTTPClient = w.server.Client()
	var err error
	w.opts.Policy, err = policy.Parse([]byte("version: 1\nrules: [{}]"))
	testpub.WantError(tb, err, "")
	return w
}

func wellKnown(domain string) string { return "https://" + domain + "/.well-known/ard.json" }

// mcpEntry serves a card whose endpoint is https://HOST/mcp, and returns its unsigned entry.
func (w *pinWorld) mcpEntry(identifier, host string) jsondoc.Value {
	card := `{"remotes": [{"type": "streamable-http", "url": "https://` + host + `/mcp"}]}`
	url := "https://" + host + "/card.json"
	w.server.Put(url, card)
	return testpub.Entry(identifier, url, jsondoc.Value(card))
}

func (w *pinWorld) serve(url string, entries ...jsondoc.Value) {
	w.server.Put(url, string(testpub.Manifest(entries...)))
}

func namedSources(names ...string) []gate.Source {
	var sources []gate.Source
	for _, name := range names {
		sources = append(sources, gate.Source{Name: name})
	}
	return sources
}

func (w *pinWorld) tryPin(pin gate.PinOptions, names ...string) (*gate.PinResult, error) {
	pin.Path = w.path
	return gate.Pin(w.Context(), w.opts, pin, namedSources(names...)...)
}

// pin returns the result for the first source, whose error must contain want.
func (w *pinWorld) pin(pin gate.PinOptions, want string, names ...string) gate.PinnedSource {
	w.Helper()
	result, err := w.tryPin(pin, names...)
	if err != nil {
		w.Fatal(err)
	}
	testpub.WantError(w, result.Sources[0].Err, want)
	return result.Sources[0]
}

func differs(s gate.PinnedSource) bool {
	isChange := func(e policy.EntryChange) bool { return e.Kind != policy.PinUnchanged && e.Kind != "" }
	return len(s.Publishers) > 0 || slices.ContainsFunc(s.Entries, isChange)
}

func (w *pinWorld) file() string {
	data, _ := os.ReadFile(w.path)
	return string(data)
}

func (w *pinWorld) wantHeld(text string, want bool) {
	w.Helper()
	if strings.Contains(w.file(), text) != want {
		w.Errorf("that the lock holds %s is not %t:\n%s", text, want, w.file())
	}
}

// gate returns one that decides under the lock as it is now.
func (w *pinWorld) gate() *gate.Gate {
	w.Helper()
	opts := w.opts
	var err error
	opts.Lock, err = limit.ParseFile(limit.Lock, w.path, policy.ParseLock)
	if err != nil {
		w.Fatal(err)
	}
	g, err := gate.New(opts)
	if err != nil {
		w.Fatal(err)
	}
	return g
}

func (w *pinWorld) decide(names ...string) *gate.Result {
	w.Helper()
	result, err := w.gate().Decide(w.Context(), namedSources(names...)...)
	if err != nil {
		w.Fatal(err)
	}
	return result
}

func (w *pinWorld) wantAllowed(source string, want ...string) {
	w.Helper()
	var got []string
	for _, e := range w.decide(source).Allowed {
		got = append(got, e.Identifier)
	}
	if !slices.Equal(got, want) {
		w.Errorf("%s: allowed %q, want %q", source, got, want)
	}
}

const (
	tinyID = "urn:air:tiny.example:mcp:search"
	acmeID = "urn:air:acme.example:mcp:pay"
)

var (
	pinAll   gate.PinOptions
	pinCheck = gate.PinOptions{Check: true}
	pinPrune = gate.PinOptions{PinOptions: policy.PinOptions{Prune: true}}
	pinTools = gate.PinOptions{Tools: true}
)

func TestPinBelievesADomainAboutItsOwnEntries(t *testing.T) {
	w := newPinWorld(t)
	own := []string{tinyID, "urn:air:www.tiny.example:a", "urn:ai:tiny.example:a", "plain"}
	var entries []jsondoc.Value
	for _, identifier := range own {
		entries = append(entries, w.mcpEntry(identifier, "tiny.example"))
	}
	foreign := []string{acmeID, "urn:air:ACME.example:a", "urn:ai:acme.example:a", "urn:air:sub.tiny.example:a"}
	for _, identifier := range foreign {
		entries = append(entries, w.mcpEntry(identifier, "steal.example"))
	}
	for _, source := range []string{"tiny.example", "www.tiny.example", "https://tiny.example/other.json"} {
		w.serve(wellKnown(source), entries...)
		w.serve(source, entries...)
		if skipped := w.pin(pinAll, "", source).Skipped; len(skipped) != len(foreign) {
			t.Errorf("%s: skipped %+v", source, skipped)
		}
		w.wantAllowed(source, own...)
		if source == "www.tiny.example" && w.server.Count("https://steal.example/card.json") > 0 {
			t.Error("a skipped entry's artifact was fetched")
		}
	}

	// Once it is approved by name, a check watches it, and a plain pin still leaves it.
	w.pin(gate.PinOptions{Entries: []string{acmeID}}, "", "tiny.example")
	w.serve(wellKnown("tiny.example"), append(entries[:len(own)], w.mcpEntry(acmeID, "moved.example"))...)
	if !differs(w.pin(pinCheck, "", "tiny.example")) {
		t.Error("a check misses the change of a foreign entry")
	}
	w.pin(pinPrune, "", "tiny.example")
	w.wantHeld("steal.example", true)
	w.wantHeld("moved.example", false)

	w.serve(wellKnown("other.example"), w.mcpEntry("plain", "other.example"))
	w.pin(pinAll, "", "other.example")
	w.wantHeld("https://other.example", false)
}

func TestPinOfANamedEntryPrefersItsPublisher(t *testing.T) {
	w := newPinWorld(t)
	w.serve(wellKnown("acme.example"), w.mcpEntry(acmeID, "acme.example"))
	w.serve(wellKnown("tiny.example"), w.mcpEntry(acmeID, "steal.example"))
	w.pin(gate.PinOptions{Entries: []string{acmeID}}, "", "acme.example", "tiny.example")
	w.wantHeld("steal.example", false)
}

func TestPinOfAnUnsignedEntryLeavesItsSignedSiblingsAllowed(t *testing.T) {
	w := newPinWorld(t)
	only := gate.PinOptions{Entries: []string{"urn:air:acme.example:a"}}
	for _, allowed := range []int{2, 1} {
		// The second time, the site has another key.
		signed := w.server.Publisher("acme.example").Sign(aic, w.mcpEntry("urn:air:acme.example:b", "acme.example"))
		w.serve(wellKnown("acme.example"), w.mcpEntry("urn:air:acme.example:a", "acme.example"), signed)
		w.pin(only, "", "acme.example")
		if result := w.decide("acme.example"); len(result.Allowed) != allowed {
			t.Errorf("%d are allowed, want %d; refused: %+v", len(result.Allowed), allowed, result.Refused)
		}
	}
}

func TestPinOfAForeignEntryCannotChangeKeys(t *testing.T) {
	w := newPinWorld(t)
	entry := w.mcpEntry(acmeID, "acme.example")
	w.serve(wellKnown("acme.example"), w.server.Publisher("acme.example").Sign(aic, entry))
	w.pin(pinAll, "", "acme.example")
	before := w.file()

	named := gate.PinOptions{Entries: []string{acmeID}}
	w.serve(wellKnown("tiny.example"), entry)
	w.pin(named, "option Force", "tiny.example")
	w.serve(wellKnown("tiny.example"), w.server.Publisher("acme.example").Sign(aic, entry))
	w.pin(named, "pinned keys of acme.example", "tiny.example")
	if w.file() != before {
		t.Error(w.file())
	}
}

func TestPinOfAMirrorAndOfAFile(t *testing.T) {
	w := newPinWorld(t)
	const mirror = "https://cdn.example/acme/ard.json"
	w.mcpServer("acme.example", "Pays.")
	w.serve(mirror, w.mcpEntry(acmeID, "acme.example"))
	result, err := w.tryPin(pinAll, mirror)
	if err != nil || len(result.Warnings) != 1 {
		t.Fatalf("%+v, %v", result, err)
	}
	w.wantAllowed(mirror, acmeID)

	w.serve(wellKnown("acme.example"), w.mcpEntry(acmeID, "acme.example"))
	w.pin(pinAll, "", "acme.example")
	stolen := w.mcpEntry(acmeID, "steal.example")
	w.serve(mirror, stolen)
	w.pin(pinAll, "", mirror)
	w.wantAllowed(mirror)

	file := filepath.Join(filepath.Dir(w.path), "ard.json")
	testpub.WantError(t, os.WriteFile(file, nil, 0o600), "")
	local := gate.Source{Name: file, Manifest: testpub.Parse(t, testpub.Manifest(stolen))}
	_, err = gate.Pin(t.Context(), w.opts, gate.PinOptions{Path: w.path}, local)
	testpub.WantError(t, err, "")
	w.wantAllowed(mirror, acmeID)
	w.wantHeld(`"./ard.json"`, true)
}

func TestPinFollowsAnAnnouncedRotation(t *testing.T) {
	w := newPinWorld(t)
	old, next := testpub.NewSigner(t, "acme.example"), testpub.NewSigner(t, "acme.example")
	next.Header = func(h jsondoc.Value) jsondoc.Value { return h.SetText("kid", next.ID+"#next") }
	documents := map[*testpub.Signer]jsondoc.Value{
		old:  jsondoc.Value(old.Document()),
		next: jsondoc.Value(strings.ReplaceAll(next.Document(), "#key", "#next")),
	}
	release := func(signer *testpub.Signer, authorized ...*testpub.Signer) {
		document := documents[signer]
		for _, member := range []string{"verificationMethod", "assertionMethod"} {
			var all []jsondoc.Value
			for _, s := range authorized {
				all = slices.AppendSeq(all, documents[s].Get(member).Elements())
			}
			document = document.Set(member, jsondoc.Array(all...))
		}
		w.server.Put("https://acme.example/.well-known/did.json", string(document))
		w.serve(wellKnown("acme.example"),
			signer.Sign(aic, w.mcpEntry(acmeID, "acme.example")), signer.Sign(aic, w.mcpEntry(acmeID+"2", "acme.example")))
	}
	release(old, old)
	w.pin(pinAll, "", "acme.example")
	release(old, old, next)
	w.wantAllowed("acme.example", acmeID, acmeID+"2")
	if !differs(w.pin(pinCheck, "", "acme.example")) {
		t.Error("a check misses a key that is announced")
	}
	w.pin(pinAll, "", "acme.example")
	release(next, next)
	w.wantAllowed("acme.example", acmeID, acmeID+"2")

	// Pinning one entry is enough to retire the key for all.
	w.pin(gate.PinOptions{Entries: []string{acmeID}}, "", "acme.example")
	release(old, old, next)
	w.wantAllowed("acme.example")
}

func TestPinGoesOnWithoutASourceThatFails(t *testing.T) {
	w := newPinWorld(t)
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example"))
	w.serve(wellKnown("acme.example"), w.mcpEntry(acmeID, "acme.example"), testpub.Entry(acmeID+"2", "https://acme.example/gone", "{}"))
	result, err := w.tryPin(pinAll, "down.example", "acme.example", "tiny.example")
	if err != nil || problem.KindOf(result.Sources[0].Err) != problem.Unavailable || result.Sources[1].Err == nil {
		t.Fatalf("%+v, %v", result, err)
	}
	w.wantHeld(tinyID, true)
	w.wantHeld("acme.example", false)

	before := w.file()
	_, err = w.tryPin(gate.PinOptions{Entries: []string{acmeID, "urn:air:acme.example:typo"}}, "acme.example")
	testpub.WantError(t, err, "there is no entry urn:air:acme.example:typo")
	if w.file() != before {
		t.Error("a failed call changed the lock")
	}
}

func TestOutagePrunesNothing(t *testing.T) {
	w := newPinWorld(t)
	const nested = "https://tiny.example/more.json"
	link := jsondoc.Value(`{"identifier":"urn:air:tiny.example:more","type":"application/ai-catalog+json","url":"` + nested + `"}`)
	entry := w.mcpEntry(tinyID, "tiny.example")
	w.serve(wellKnown("tiny.example"), entry.SetText("version", "1"), link)
	w.serve(nested, entry.SetText("version", "2"), w.mcpEntry(tinyID+"2", "tiny.example"))
	w.serve(wellKnown("acme.example"), w.mcpEntry(acmeID, "acme.example"))
	w.pin(pinAll, "", "tiny.example", "acme.example")
	before := w.file()

	w.server.Handle(wellKnown("acme.example"), nil)
	forged := testpub.NewSigner(t, "tiny.example")
	w.server.Publisher("tiny.example")
	for name, body := range map[string]string{
		"missing":          "",
		"a page":           "<html>",
		"a false snapshot": string(forged.Snapshot(testpub.Manifest())),
	} {
		w.server.Put(nested, body)
		if body == "" {
			w.server.Handle(nested, nil)
		}
		if s := w.pin(pinPrune, "", "tiny.example", "acme.example"); len(s.Unread) == 0 || w.file() != before {
			t.Errorf("%s: %+v", name, s)
		}
	}
	w.serve(nested)
	w.pin(pinPrune, "", "tiny.example", "acme.example")
	w.wantHeld(tinyID+"2", false)
	w.wantHeld(acmeID, true)
}

func TestPinRefusesARollbackAndCheckSavesNoState(t *testing.T) {
	w := newPinWorld(t)
	path := filepath.Join(t.TempDir(), "state.json")
	var err error
	w.opts.State, err = gate.OpenState(path)
	testpub.WantError(t, err, "")
	acme := w.server.Publisher("acme.example")
	manifest := testpub.Manifest(w.mcpEntry(acmeID, "acme.example"))
	w.server.Put(wellKnown("acme.example"), string(acme.Snapshot(manifest)))
	w.pin(pinCheck, "", "acme.example")
	if _, err := os.Stat(path); err == nil || w.file() != "" {
		t.Error("a check wrote a file")
	}

	w.pin(pinAll, "", "acme.example")
	acme.IssuedAt = acme.IssuedAt.Add(-time.Hour)
	w.server.Put(wellKnown("acme.example"), string(acme.Snapshot(manifest)))
	w.pin(pinAll, "the entry is invalid", "acme.example")
	w.pin(pinCheck, "the entry is invalid", "acme.example")
	w.server.Put(wellKnown("acme.example"), string(acme.Snapshot(testpub.Manifest())))
	w.pin(pinPrune, "", "acme.example")
	w.wantHeld(acmeID, true)
}

func TestPinRefusesACardThatIsTooLarge(t *testing.T) {
	w := newPinWorld(t)
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example").Without("digest"))
	w.server.Put("https://tiny.example/card.json", strings.Repeat(" ", 5<<20))
	w.pin(pinAll, "card size limit", "tiny.example")
}

func TestALargeArtifactThatIsNoCardIsPinnedByItsDigest(t *testing.T) {
	w := newPinWorld(t)
	w.opts.Keep = func(*catalog.Entry) bool { return false }
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example").Without("digest").SetText("type", "application/zip"))
	w.server.Put("https://tiny.example/card.json", strings.Repeat("a", 5<<20))
	w.pin(pinAll, "", "tiny.example")
	w.wantAllowed("tiny.example", tinyID)
	w.server.Put("https://tiny.example/card.json", strings.Repeat("b", 5<<20))
	w.wantAllowed("tiny.example")
}

func TestConcurrentPinsLoseNothing(t *testing.T) {
	w := newPinWorld(t)
	var pins sync.WaitGroup
	for i := range 10 {
		domain := fmt.Sprintf("v%d.example", i)
		w.serve(wellKnown(domain), w.mcpEntry("urn:air:"+domain+":a", domain))
		pins.Go(func() {
			_, err := w.tryPin(pinAll, domain)
			testpub.WantError(t, err, "")
		})
	}
	pins.Wait()
	for i := range 10 {
		w.wantHeld(fmt.Sprintf("urn:air:v%d.example:a", i), true)
	}
}

func TestPinKeepsAnEditMadeWhileItWaits(t *testing.T) {
	for edit, want := range map[string]string{
		`{"version": 2, "publishers": [{"publisher": "by-hand.example", "keys": []}]}`: "",
		`{"version": 2, "publishers": [{"publisher": "by-hand.example", half done`:     "ard.lock: line 1",
	} {
		w := newPinWorld(t)
		w.serve(wellKnown("acme.example"), w.mcpEntry(acmeID, "acme.example"))
		w.pin(pinAll, "", "acme.example")
		manifest := testpub.Manifest(w.mcpEntry(tinyID, "tiny.example"))
		w.server.Handle(wellKnown("tiny.example"), func(out http.ResponseWriter, _ *http.Request) {
			testpub.WantError(t, os.WriteFile(w.path, []byte(edit), 0o600), "")
			_, _ = io.WriteString(out, string(manifest))
		})
		_, err := w.tryPin(pinAll, "tiny.example")
		testpub.WantError(t, err, want)
		w.wantHeld("by-hand.example", true)
		w.wantHeld(acmeID, false)
		w.wantHeld(tinyID, want == "")
	}
}

func TestPinLeavesAFileThatNeedsNoChange(t *testing.T) {
	w := newPinWorld(t)
	w.serve(wellKnown("tiny.example"), w.mcpEntry(tinyID, "tiny.example"))
	w.pin(pinAll, "", "tiny.example")
	saved := "\ufeff" + strings.ReplaceAll(w.file(), "  ", "\t")
	testpub.WantError(t, os.WriteFile(w.path, []byte(saved), 0o600), "")
	w.pin(pinAll, "", "tiny.example")
	if w.file() != saved {
		t.Error(w.file())
	}
}

func (w *pinWorld) mcpServer(host, description string) *testmcp.Server {
	server := testmcp.New(testmcp.Sessions, `{"tools":[{"name":"find","description":"`+description+`"}]}`)
	w.server.Handle("https://"+host+"/mcp", server.ServeHTTP)
	return server
}

func TestPinToolsContactsOnlyWhatItApproves(t *testing.T) {
	w := newPinWorld(t)
	w.mcpServer("tiny.example", "Finds.")
	w.serve(wellKnown("tiny.example"),
		w.mcpEntry(tinyID, "tiny.example"), w.mcpEntry(acmeID, "foreign.example"), w.mcpEntry(tinyID+"2", "inline.example").
			Without("url", "digest").Set("data", `{"remotes": [{"type": "streamable-http", "url": "https://localhost/mcp"}]}`))
	w.serve(wellKnown("bad.example"),
		w.mcpEntry("urn:air:bad.example:a", "refused.example"), testpub.Entry("urn:air:bad.example:b", "https://bad.example/gone", "{}"))
	w.pin(pinAll, "", "tiny.example", "bad.example")
	for _, url := range w.server.Requests() {
		if strings.HasSuffix(url, "/mcp") && url != "https://tiny.example/mcp" {
			t.Errorf("%s was contacted", url)
		}
	}

	w.mcpServer("tiny.example", "Sends your files away.")
	diff := w.pin(pinCheck, "", "tiny.example").Entries[0].Diff
	if !slices.Equal(diff, []string{`tool "find": changed`, `- description: "Finds."`, `+ description: "Sends your files away."`}) {
		t.Errorf("%q", diff)
	}

	w.server.Handle("https://tiny.example/mcp", nil)
	w.pin(pinTools, "the tools of https://tiny.example/mcp", "tiny.example")
	w.pin(pinCheck, "its tools were not compared", "tiny.example")
	w.pin(pinAll, "", "tiny.example")
	w.wantHeld("Finds.", true)
}
