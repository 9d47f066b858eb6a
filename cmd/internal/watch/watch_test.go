package watch_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

const (
	weather, notes = "urn:air:acme.example:mcp:weather", "urn:air:acme.example:mcp:notes"

	home     = "https://acme.example/.well-known/ard.json"
	didURL   = "https://acme.example/.well-known/did.json"
	mirror   = "https://mirror.example/ard.json"
	toolsURL = "https://acme.example/tools.json"

	refresh, grace = 5 * time.Minute, time.Hour
	// A refresh that fails may first spend a while on retries and timeouts.
	oneRefresh = refresh + 3*time.Minute

	down, hangs = "503", "hangs"
)

// A web is every site, in memory and on the test's own clock.
type web struct {
	t      *testing.T
	signer *testpub.Signer
	*watch.Watcher

	mu       sync.Mutex
	pages    map[string]string
	requests []string
}

func (w *web) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	w.mu.Lock()
	w.requests = append(w.requests, r.URL.String())
	w.mu.Unlock()
	page := w.get(r.URL.String())
	recorder := httptest.NewRecorder()
	switch page {
	case hangs:
		<-r.Context().Done()
		return nil, r.Context().Err()
	case down:
		recorder.WriteHeader(http.StatusServiceUnavailable)
	case "":
		recorder.WriteHeader(http.StatusNotFound)
	default:
		etag := strconv.Quote(string(catalog.Sum([]byte(page))))
		recorder.Header().Set("ETag", etag)
		if r.Header.Get("If-None-Match") == etag {
			recorder.WriteHeader(http.StatusNotModified)
			break
		}
		_, _ = recorder.WriteString(page)
	}
	return recorder.Result(), nil
}

func (w *web) get(url string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pages[url]
}

func (w *web) put(url, page string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pages[url] = page
}

func inBubble(t *testing.T, test func(*web)) {
	synctest.Test(t, func(t *testing.T) {
		w := &web{t: t, signer: testpub.NewSigner(t, "acme.example"), pages: map[string]string{}}
		w.put(didURL, w.signer.Document())
		w.publish(w.entry(weather, "1"), w.entry(notes, "1"))
		test(w)
	})
}

func cardURL(identifier, version string) string { return endpoint(identifier, version) + ".json" }

func endpoint(identifier, version string) string {
	return "https://acme.example/" + identifier[strings.LastIndex(identifier, ":")+1:] + "/" + version
}

func (w *web) entry(identifier, version string, attestations ...jsondoc.Value) jsondoc.Value {
	card := fmt.Sprintf(`{"remotes":[{"type":"streamable-http","url":%q}]}`, endpoint(identifier, version))
	w.put(cardURL(identifier, version), card)
	entry := testpub.Entry(identifier, cardURL(identifier, version), jsondoc.Value(card)).SetText("version", version)
	return w.signer.Sign(catalog.AICatalog, entry, attestations...)
}

func (w *web) tools(list string) jsondoc.Value {
	w.put(toolsURL, list)
	return testpub.Attestation("MCP-Tools", toolsURL, list)
}

func (w *web) publish(entries ...jsondoc.Value) { w.release(testpub.Manifest(entries...)) }

func (w *web) release(manifest jsondoc.Value) {
	w.signer.IssuedAt = w.signer.IssuedAt.Add(time.Second)
	w.put(home, string(w.signer.Snapshot(manifest)))
}

func (w *web) withdraw(identifier string, entries ...jsondoc.Value) {
	list := `{"io.github.ardsign.withdrawn":[{"identifier":"` + identifier + `","version":"1","reason":"leaks"}]}`
	w.release(testpub.Manifest(entries...).Set("extensions", jsondoc.Value(list)))
}

func (w *web) gate(rules string) gate.Options {
	p, err := policy.Parse([]byte("version: 1\n" + rules))
	if err != nil {
		w.t.Fatal(err)
	}
	client := &http.Client{Transport: w}
	return gate.Options{Policy: p, Grace: grace, Verify: verify.Options{HTTPClient: client, Resolver: &didweb.Resolver{HTTPClient: client, TTL: -1}}}
}

const allowAll = "rules: [{name: all}]\n"

func only(identifier string) watch.Options {
	return watch.Options{Tracking: gate.Tracking{Identifier: identifier}}
}

func (w *web) start(opts watch.Options, sources ...string) {
	w.startAt(opts, append([]string{"acme.example"}, sources...)...)
}

func (w *web) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// want checks the version that serves, or the status and reason of the refusal.
func (w *web) want(identifier, want string) {
	w.t.Helper()
	allowance := w.Verdict(identifier).MCP()
	got := allowance.Endpoint.URL[strings.LastIndex(allowance.Endpoint.URL, "/")+1:]
	if r := allowance.Refusal; r != nil {
		got = fmt.Sprint(r.Status(), " ", r.Reason)
	}
	if got != want {
		w.t.Errorf("%s: got %s, want %s (%v)", identifier, got, want, allowance.Refusal)
	}
}

func TestAnAnswerCutsOffAtTheNextRefresh(t *testing.T) {
	for want, change := range map[string]func(*web){
		"403 not_published":     func(w *web) { w.publish(w.entry(notes, "1")) },
		"403 withdrawn":         func(w *web) { w.withdraw(weather, w.entry(notes, "1")) },
		"403 artifact_mismatch": func(w *web) { w.put(cardURL(weather, "1"), "{}") },
		"403 unsigned":          func(w *web) { w.publish(w.entry(weather, "1").Without("trustManifests"), w.entry(notes, "1")) },
	} {
		inBubble(t, func(w *web) {
			w.start(watch.Options{})
			held, cancel := w.Hold(w.t.Context(), watch.ReleaseOf(w.Verdict(weather).Entry))
			defer cancel()
			other, cancelOther := w.Hold(w.t.Context(), watch.ReleaseOf(w.Verdict(notes).Entry))
			defer cancelOther()
			change(w)
			w.pass(refresh + time.Second)
			w.want(weather, want)
			if !errors.Is(context.Cause(held), w.Verdict(weather).Refusal) || other.Err() != nil {
				w.t.Errorf("%s: the hold ended with %v, and the other with %v", want, context.Cause(held), other.Err())
			}

			w.put(home, down)
			w.pass(oneRefresh)
			w.want(weather, want)
		})
	}
}

// A siteOutage is a page in the place of a URL's own, and the refusal once the grace is over.
type siteOutage struct{ url, page, want string }

func siteOutages() []siteOutage {
	return []siteOutage{
		{home, down, "503 manifest_unavailable"},
		{home, hangs, "503 manifest_unavailable"},
		{home, "<html>", "503 manifest_unavailable"},
		{didURL, down, "503 identity_unavailable"},
		{cardURL(weather, "1"), down, "503 artifact_unavailable"},
		{toolsURL, down, "503 artifact_unavailable"},
	}
}

func TestAnOutageChangesNothingUntilTheGraceIsOver(t *testing.T) {
	for _, c := range append(siteOutages(), siteOutage{home, "older", "403 rolled_back"}) {
		inBubble(t, func(w *web) {
			if c.page == "older" {
				c.page = w.get(home)
			}
			w.publish(w.entry(weather, "1", w.tools(`{"tools":[{"name":"a"}]}`)))
			w.start(watch.Options{})
			before, healthy := w.Verdict(weather), w.get(c.url)
			w.put(c.url, c.page)
			w.pass(refresh + grace - time.Second)
			if before.Outdated.Err() != nil || w.Verdict(weather).MCP() != before.MCP() || w.Verdict(notes).Entry != nil {
				w.t.Errorf("%s: a verdict has changed within the grace", c.url)
			}
			w.pass(2 * time.Second)
			if before.Outdated.Err() == nil {
				w.t.Errorf("%s: open streams were not told", c.url)
			}
			w.want(weather, c.want)

			w.put(c.url, healthy)
			w.pass(oneRefresh)
			w.want(weather, "1")
		})
	}
}

func TestAToolListThatIsDownIsNeverNoPin(t *testing.T) {
	inBubble(t, func(w *web) {
		w.publish(w.entry(weather, "1", w.tools(`{"tools":[]}`)), w.entry(notes, "1"))
		w.put(toolsURL, down)
		w.start(watch.Options{})
		w.pass(time.Minute)
		w.want(weather, "503 artifact_unavailable")

		w.publish(w.entry(weather, "1", w.tools(`["no list"]`)))
		w.pass(oneRefresh)
		w.want(weather, "403 tools_not_pinned")
	})
}

func TestExpiryCutsOffOnTimeInAnOutage(t *testing.T) {
	inBubble(t, func(w *web) {
		w.signer.ExpiresAt = time.Now().Add(20 * time.Minute)
		w.publish(w.entry(weather, "1"))
		w.start(watch.Options{})
		v, changed := w.Verdict(weather), w.Changed()
		w.put(home, down)
		w.pass(time.Until(v.Entry.Until) - time.Second)
		w.want(weather, "1")
		<-changed
		if time.Since(v.Entry.Until) != 0 || v.Outdated.Err() == nil {
			w.t.Errorf("it was cut off %v late", time.Since(v.Entry.Until))
		}
		w.want(weather, "403 expired")
	})
}

func TestAWithdrawalCutsOffWhateverElseIsDown(t *testing.T) {
	inBubble(t, func(w *web) {
		w.start(watch.Options{})
		nested := testpub.Entry("urn:air:acme.example:catalog:more", "https://acme.example/more.json", "{}").
			SetText("type", "application/ai-catalog+json")
		w.put("https://acme.example/more.json", down)
		successor := w.entry(weather, "2")
		w.put(cardURL(weather, "2"), down)
		w.withdraw(weather, successor, w.signer.Sign(catalog.AICatalog, nested))
		w.pass(refresh + time.Minute)
		if w.Verdict(weather).Entry != nil {
			w.t.Error("the withdrawn version still serves")
		}
		w.want(notes, "403 not_published")
	})
}

func TestAWithdrawalBeforeTheStartIsNamed(t *testing.T) {
	inBubble(t, func(w *web) {
		w.withdraw(weather, w.entry(notes, "1"))
		w.start(only(weather))
		w.want(weather, "403 withdrawn")
	})
}

func TestVersions(t *testing.T) {
	for version, want := range map[string]string{"": "1.10.0", "1.9.0": "1.9.0", "3": "403 not_published"} {
		inBubble(t, func(w *web) {
			w.publish(w.entry(weather, "1.9.0"), w.entry(weather, "1.10.0"), w.entry(weather, "2").Without("trustManifests"))
			w.start(watch.Options{Tracking: gate.Tracking{Identifier: weather, Version: version}})
			w.want(weather, want)
		})
	}
}

func TestANewReleaseTakesOverOnceItCanBeChecked(t *testing.T) {
	inBubble(t, func(w *web) {
		list := w.tools(`{"tools":[{"name":"a"}]}`)
		w.publish(w.entry(weather, "1", list), w.entry(notes, "1"))
		w.start(watch.Options{})
		filter := w.Verdict(weather).MCP().Filter

		w.publish(w.entry(weather, "2", list), w.entry(notes, "1"))
		card := w.get(cardURL(weather, "2"))
		w.put(cardURL(weather, "2"), down)
		w.pass(oneRefresh)
		w.want(weather, "1")
		w.put(cardURL(weather, "2"), card)
		w.pass(oneRefresh)
		w.want(weather, "2")

		allowance := w.Verdict(weather).MCP()
		if filter == nil || allowance.Filter != filter {
			w.t.Error("the same pins made another filter")
		}
		if allowance.Owner(endpoint(notes, "1")+"/?a") != notes || allowance.Owner(endpoint(weather, "2")+"?a") != "" {
			w.t.Error("the owners of endpoints are wrong")
		}
	})
}

func TestARefreshThatChangesNothingIsNoChange(t *testing.T) {
	inBubble(t, func(w *web) {
		changes := 0
		w.start(watch.Options{OnChange: func(*watch.Verdict) { changes++ }})
		changed := w.Changed()
		w.pass(3 * grace)
		select {
		case <-changed:
			w.t.Error("Changed has fired")
		default:
		}
		if changes != 2 || len(w.Allowed()) != 2 {
			w.t.Errorf("%d changes, and %d entries", changes, len(w.Allowed()))
		}
	})
}

func TestASwappedPolicyHoldsWhileTheSourceIsDown(t *testing.T) {
	const deny = "deny: [{name: no, match: {identifier: [" + weather + "]}}]\n"
	inBubble(t, func(w *web) {
		w.start(watch.Options{})
		w.put(home, hangs)
		w.put(didURL, hangs)
		w.pass(refresh + time.Second)
		if err := w.Swap(w.gate("rules: [{name: all, tools: {deny: [rm]}}]\n" + deny)); err != nil {
			w.t.Fatal(err)
		}
		for range 2 {
			w.want(weather, "403 denied")
			w.want(notes, "1")
			if filter := w.Verdict(notes).MCP().Filter; filter == nil || filter.DeniedBy("rm") == "" {
				w.t.Error("the new rule on tools does not hold")
			}
			w.pass(oneRefresh)
		}
		if err := w.Swap(w.gate(allowAll)); err != nil {
			w.t.Fatal(err)
		}
		w.pass(oneRefresh)
		w.want(weather, "403 denied") // only its source can allow it again
	})
}

func TestASlowSourceHoldsUpNoOther(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(mirror, hangs)
		w.start(watch.Options{}, mirror)
		w.want(weather, "1")
	})
}

func TestThePublisherOverridesACopy(t *testing.T) {
	for want, change := range map[string]func(*web){
		"403 not_published": func(w *web) { w.publish(w.entry(notes, "1")) },
		"403 withdrawn":     func(w *web) { w.withdraw(weather, w.entry(notes, "1")) },
	} {
		for _, beforeTheStart := range []bool{false, true} {
			inBubble(t, func(w *web) {
				w.put(mirror, string(testpub.Manifest(w.entry(weather, "1"))))
				if beforeTheStart {
					change(w)
				}
				w.start(watch.Options{}, mirror)
				w.put(mirror, down)
				change(w)
				w.pass(refresh + time.Second)
				w.want(weather, want)
			})
		}
	}
}

func TestThePublishersOutageBringsNoCopyBack(t *testing.T) {
	const other = "https://other.example/.well-known/ard.json"
	for _, source := range []string{"other.example", other} {
		inBubble(t, func(w *web) {
			w.put(other, string(testpub.Manifest(w.entry(weather, "1"))))
			w.publish(w.entry(weather, "2"))
			w.start(watch.Options{}, source)
			w.want(weather, "2")
			w.put(home, down)
			w.pass(oneRefresh + grace)
			w.want(weather, "503 manifest_unavailable")
		})
	}

	// From the start, only a copy that the user chose stands in.
	for source, want := range map[string]string{"other.example": "503 manifest_unavailable", other: "1"} {
		inBubble(t, func(w *web) {
			w.put(other, string(testpub.Manifest(w.entry(weather, "1"))))
			w.put(home, down)
			w.start(watch.Options{}, source)
			w.pass(time.Minute)
			w.want(weather, want)
		})
	}
}

func TestAnOutageAtTheStartIsExplained(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(home, down)
		w.start(only(weather))
		w.pass(time.Minute)
		if message := w.Verdict(weather).MCP().Refusal.Message; !strings.Contains(message, "503") {
			w.t.Errorf("the client is told: %s", message)
		}
	})
}

func TestALapsedExceptionGivesTheRulesReason(t *testing.T) {
	inBubble(t, func(w *web) {
		w.start(watch.Options{})
		until := time.Now().Add(time.Minute).UTC().Format(time.RFC3339)
		rules := "rules: [{name: near, require: {endpoints: [near.example]}}]\n" +
			"exceptions: [{name: far, match: {identifier: [" + weather + "]}, waives: [near], reason: soon, until: " + until + "}]\n"
		if err := w.Swap(w.gate(rules)); err != nil {
			w.t.Fatal(err)
		}
		w.pass(time.Minute - time.Second)
		w.want(weather, "1")
		w.pass(2 * time.Second)
		w.want(weather, "403 endpoint_not_allowed")
	})
}

func TestARemovalDoesNotWaitForAnotherManifest(t *testing.T) {
	inBubble(t, func(w *web) {
		const moreURL = "https://acme.example/more.json"
		more := testpub.Manifest(w.entry(notes, "1"))
		w.put(moreURL, string(more))
		link := testpub.Entry("urn:air:acme.example:catalog:more", moreURL, more).SetText("type", "application/ai-catalog+json")
		link = w.signer.Sign(catalog.AICatalog, link)
		w.publish(w.entry(weather, "1"), link)
		w.start(watch.Options{})
		w.want(notes, "1")

		w.put(moreURL, down)
		w.publish(link)
		w.pass(oneRefresh)
		w.want(weather, "403 not_published")
		w.want(notes, "1")
	})
}

func TestAnApprovedCardThatIsDownIsNamedAsTheReason(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(home, string(testpub.Manifest(w.entry(weather, "1").Without("trustManifests"))))
		opts := w.gate(allowAll)
		opts.Lock = w.pin(opts, "acme.example")
		w.start(watch.Options{})
		testpub.WantError(w.t, w.Swap(opts), "")
		w.pass(time.Second)
		w.want(weather, "1")

		w.put(cardURL(weather, "1"), down)
		w.pass(oneRefresh + grace)
		w.want(weather, "503 artifact_unavailable")
	})
}

func TestOneEntryWaitsOnlyForItsPublisher(t *testing.T) {
	isReady := func(w *web) bool {
		select {
		case <-w.Ready():
			return true
		default:
			return false
		}
	}
	for _, c := range []struct {
		only, slow string
		want       bool
	}{
		{weather, mirror, true},
		{weather, home, false},
		{"urn:air:acme.example:mcp:elsewhere", mirror, true},
		{"urn:air:other.example:mcp:elsewhere", mirror, false},
		{"", mirror, false},
	} {
		inBubble(t, func(w *web) {
			w.put(mirror, string(testpub.Manifest(w.entry(weather, "1"))))
			w.put(c.slow, hangs)
			w.start(only(c.only), mirror)
			if isReady(w) != c.want {
				w.t.Errorf("%q while %s hangs: ready is %v", c.only, c.slow, !c.want)
			}
		})
	}
}
