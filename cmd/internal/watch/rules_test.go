package watch_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	partner     = "partner.example"
	partnerRoot = "https://partner.example/.well-known/ard.json"
	nestedURL   = "https://acme.example/more.json"
	oneTool     = `{"tools":[{"name":"a"}]}`
)

// startAt watches some sources, and not acme.example unless that is among them.
func (w *web) startAt(opts watch.Options, sources ...string) {
	opts.Refresh = refresh
	if opts.Gate.Policy == nil {
		opts.Gate = w.gate(allowAll)
	}
	for _, name := range sources {
		opts.Sources = append(opts.Sources, gate.Source{Name: name})
	}
	var err error
	w.Watcher, err = watch.New(opts)
	testpub.WantError(w.t, err, "")
	go w.Run(w.t.Context())
	w.pass(0)
}

func (w *web) wantMessage(identifier, want string) {
	w.t.Helper()
	if r := w.Verdict(identifier).Refusal; r == nil || !strings.Contains(r.Message, want) {
		w.t.Errorf("got %v, want %q", r, want)
	}
}

// sharing returns a version of the weather entry whose server is that of version 1.
func (w *web) sharing(version string, attestations ...value) value {
	card := fmt.Sprintf(`{"remotes":[{"type":"streamable-http","url":%q}]}`, endpoint(weather, "1"))
	w.put(cardURL(weather, version), card)
	entry := testpub.Entry(weather, cardURL(weather, version), value(card)).SetText("version", version)
	return w.signer.Sign(catalog.AICatalog, entry, attestations...)
}

func (w *web) nested(entries ...value) value {
	w.put(nestedURL, string(testpub.Manifest(entries...)))
	link := testpub.Entry("urn:air:acme.example:catalog:more", nestedURL, "{}")
	return link.SetText("type", "application/ai-catalog+json").Without("digest")
}

func (w *web) revokeKey() { w.put(didURL, `{"id":"did:web:acme.example"}`) }

// historyOutages each set up a log or a state, and return the way to break it. A key is what the message then says.
var historyOutages = map[string]func(w *web, opts *gate.Options) (afterRelease, spoil func()){
	"the log cannot be read": func(w *web, opts *gate.Options) (func(), func()) {
		log := w.trustLog(opts)
		return func() { log.add(home, value(w.get(home))) }, func() { w.put(logSwitch, down) }
	},
	"not a state file": func(w *web, opts *gate.Options) (func(), func()) {
		path := filepath.Join(w.t.TempDir(), "ard.state")
		opts.State, _ = gate.OpenState(path)
		return func() {}, func() { testpub.WantError(w.t, os.WriteFile(path, []byte("{"), 0o600), "") }
	},
	"the state was not saved": func(w *web, opts *gate.Options) (func(), func()) {
		folder := w.t.TempDir()
		opts.State, _ = gate.OpenState(filepath.Join(folder, "ard.state"))
		return func() {}, func() { testpub.WantError(w.t, os.RemoveAll(folder), "") }
	},
}

func TestNoOutageOfHistoryHidesWhatIsKnown(t *testing.T) {
	changes := map[string]func(*web){
		"403 not_published":      func(w *web) { w.publish(w.entry(notes, "1")) },
		"403 withdrawn":          func(w *web) { w.withdraw(weather, w.entry(weather, "1"), w.entry(notes, "1")) },
		"403 key_not_authorized": (*web).revokeKey,
		"1":                      func(*web) {},
	}
	for cause, outage := range historyOutages {
		for want, change := range changes {
			t.Run(cause+" "+want, func(t *testing.T) {
				inBubble(t, func(w *web) {
					opts := w.gate(allowAll)
					afterRelease, spoil := outage(w, &opts)
					w.pass(time.Minute)
					afterRelease()
					w.start(watch.Options{Gate: opts})
					// The publisher's clock lags, so its next snapshot is dated before this one was logged.
					w.pass(grace)
					spoil()
					w.pass(oneRefresh)
					change(w)
					afterRelease()
					w.pass(oneRefresh)
					w.want(weather, want)
					if want == "1" {
						w.pass(grace)
						w.want(weather, "503 history_unavailable")
						w.wantMessage(weather, cause)
					}
				})
			})
		}
	}
}

func TestALogThatIsDownHidesNoReplacementAndNothingNested(t *testing.T) {
	inBubble(t, func(w *web) {
		opts := w.gate(allowAll)
		log := w.trustLog(&opts)
		release := func(version string, nested ...value) {
			more := testpub.Manifest(nested...)
			w.publish(w.entry(weather, version), w.nested(nested...).SetText("digest", string(catalog.Sum([]byte(more)))))
			log.add(home, value(w.get(home)))
		}
		release("1", w.entry(notes, "1"))
		w.start(watch.Options{Gate: opts})
		w.want(notes, "1")
		w.put(logSwitch, down)
		release("2")
		w.pass(oneRefresh)
		w.want(weather, "503 history_unavailable")
		w.want(notes, "403 not_published")
	})
}

func TestWhatTheLogHasWithdrawnOutlastsItsOutage(t *testing.T) {
	inBubble(t, func(w *web) {
		opts := w.gate(allowAll)
		log := w.trustLog(&opts)
		stale := w.get(home)
		w.withdraw(weather)
		newest := w.get(home)
		log.add(home, value(stale))
		log.add(mirror, value(newest))
		w.put(home, down)
		w.start(watch.Options{Gate: opts})
		w.put(home, stale)
		w.pass(oneRefresh)
		w.put(logSwitch, down)
		w.pass(oneRefresh)
		w.want(weather, "403 withdrawn")
		w.want(notes, "1")
	})
}

func TestARevokedKeyCountsWhileTheManifestIsDownOrOld(t *testing.T) {
	for _, isOld := range []bool{false, true} {
		inBubble(t, func(w *web) {
			page := down
			if isOld {
				page = string(testpub.Manifest())
			}
			w.start(watch.Options{})
			w.put(home, page)
			w.pass(oneRefresh)
			w.want(weather, "1")
			w.revokeKey()
			w.pass(oneRefresh)
			w.want(weather, "403 key_not_authorized")
		})
	}
}

func TestAVersionThatCannotBeCheckedKeepsItsEndpoint(t *testing.T) {
	for _, c := range []struct{ url, page, want string }{
		{toolsURL, "", "503 artifact_unavailable"},
		{toolsURL, `{"tools":[]}`, "403 attestation_mismatch"},
		{cardURL(weather, "2"), down, "503 artifact_unavailable"},
		{cardURL(weather, "2"), "{}", "403 artifact_mismatch"},
	} {
		for _, isRunning := range []bool{false, true} {
			inBubble(t, func(w *web) {
				w.publish(w.sharing("1"), w.sharing("2", w.tools(oneTool)))
				if isRunning {
					w.start(only(weather))
				}
				w.put(c.url, c.page)
				if !isRunning {
					w.start(only(weather))
				}
				for range 2 {
					if allowance := w.Verdict(weather).MCP(); allowance.Refusal == nil && allowance.Filter == nil {
						w.t.Errorf("%s serves %q, and the tools are free", c.url, c.page)
					}
					w.pass(oneRefresh + grace)
				}
				w.want(weather, c.want)
			})
		}
	}
}

func TestAVersionInAManifestThatIsDownKeepsItsEndpoint(t *testing.T) {
	inBubble(t, func(w *web) {
		w.publish(w.sharing("1"), w.nested(w.sharing("2", w.tools(oneTool))))
		w.start(watch.Options{})
		w.put(nestedURL, down)
		w.pass(2 * (oneRefresh + grace))
		w.want(weather, "503 manifest_unavailable")
	})
}

func TestAnOlderVersionServesWhereItLosesNoPin(t *testing.T) {
	for name, publish := range map[string]func(*web){
		"it has pins too": func(w *web) {
			w.put(toolsURL+".1", oneTool)
			w.publish(w.sharing("1", testpub.Attestation("MCP-Tools", toolsURL+".1", oneTool)), w.sharing("2", w.tools(oneTool)))
		},
		"it has its own server": func(w *web) { w.publish(w.entry(weather, "1"), w.entry(weather, "2", w.tools(oneTool))) },
		"the newer is withdrawn": func(w *web) {
			list := value(`{"io.github.ardsign.withdrawn":[{"identifier":"` + weather + `","version":"2"}]}`)
			w.release(testpub.Manifest(w.sharing("1"), w.sharing("2", w.tools(oneTool))).Set("extensions", list))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *web) {
				publish(w)
				w.put(toolsURL, "")
				w.start(only(weather))
				w.want(weather, "1")
			})
		})
	}
}

func TestAStreamEndsWithItsRelease(t *testing.T) {
	for name, c := range map[string]struct {
		to               func(*web)
		endsA2A, endsMCP bool
	}{
		"signed again": {to: func(w *web) { w.publish(w.sharing("1")) }},
		"upgraded":     {to: func(w *web) { w.publish(w.sharing("2")) }, endsA2A: true},
		"withdrawn":    {to: func(w *web) { w.withdraw(weather, w.sharing("2")) }, endsA2A: true, endsMCP: true},
		"taken back":   {to: func(w *web) { w.publish(w.sharing("0")) }, endsA2A: true, endsMCP: true},
	} {
		inBubble(t, func(w *web) {
			w.publish(w.sharing("1"))
			w.start(watch.Options{})
			before := w.Verdict(weather).MCP()
			held, cancel := w.Hold(w.t.Context(), w.Verdict(weather).Entry)
			defer cancel()
			c.to(w)
			w.pass(oneRefresh)
			w.want(weather, "1")
			if ended := w.Verdict(weather).MCP().Lineage != before.Lineage; ended != c.endsMCP || (held.Err() != nil) != c.endsA2A {
				w.t.Errorf("%s: MCP's streams end: %v, and A2A's with %v", name, ended, context.Cause(held))
			}
		})
	}
}

func TestACopyIsHeldToAPublisherThatIsNoSource(t *testing.T) {
	for want, change := range map[string]func(*web){
		"403 not_published":      func(w *web) { w.publish(w.entry(weather, "2")) },
		"403 withdrawn":          func(w *web) { w.withdraw(weather) },
		"403 key_not_authorized": (*web).revokeKey,
		"1":                      func(w *web) { w.publish(w.entry(weather, "1")) },
	} {
		for _, source := range []string{partner, partnerRoot} {
			for _, page := range []string{"", down} {
				inBubble(t, func(w *web) {
					w.put(partnerRoot, string(testpub.Manifest(w.entry(weather, "1"))))
					w.startAt(only(weather), source)
					w.want(weather, "1")
					if page != "" {
						w.put(partnerRoot, page)
					}
					change(w)
					w.pass(oneRefresh)
					w.want(weather, want)
				})
			}
		}
	}
}

func TestACopyHasThePinsOfItsPublishersListing(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(partnerRoot, string(testpub.Manifest(w.entry(weather, "1"))))
		w.publish(w.entry(weather, "1", w.tools(oneTool)))
		w.startAt(only(weather), partner)
		if v := w.Verdict(weather); v.MCP().Filter == nil || v.Entry.Source != partner {
			w.t.Errorf("got %+v", v)
		}
		w.put(toolsURL, "")
		w.pass(oneRefresh + grace)
		w.want(weather, "503 manifest_unavailable")
	})
}

func TestACopyMayAddWhatThePolicyAsksFor(t *testing.T) {
	inBubble(t, func(w *web) {
		review := testpub.Attestation("Review", "data:,good", "good")
		reviewed := w.publisher(partner).SignRelease(catalog.AICatalog, w.entry(weather, "1"), review)
		w.put(partnerRoot, string(testpub.Manifest(reviewed)))
		opts := only(weather)
		opts.Gate = w.gate("rules: [require: {attestations: [{type: Review, issuers: did:web:partner.example}]}]")
		w.startAt(opts, partner)
		w.want(weather, "1")
		w.put(home, down)
		w.pass(oneRefresh)
		w.want(weather, "1")

		// But it may leave out nothing.
		w.publish(w.entry(weather, "1", w.tools(oneTool)))
		w.pass(oneRefresh)
		w.want(weather, "403 not_published")
	})
}

func TestACopyWhileItsPublisherHasNoAnswer(t *testing.T) {
	for _, c := range []struct{ source, page, atStart string }{
		{partner, "", "1"},
		{partner, down, "503 manifest_unavailable"},
		{partnerRoot, down, "1"},
	} {
		inBubble(t, func(w *web) {
			own := w.get(home)
			w.put(partnerRoot, string(testpub.Manifest(w.entry(weather, "1"))))
			w.put(home, c.page)
			w.startAt(only(weather), c.source)
			w.pass(time.Minute)
			w.want(weather, c.atStart)

			// Once it has answered, its silence frees no copy.
			w.put(home, own)
			w.pass(oneRefresh)
			w.put(home, c.page)
			w.pass(oneRefresh)
			w.want(weather, "1")
			w.pass(grace)
			w.want(weather, "503 manifest_unavailable")
		})
	}
}

func TestAFileDoesNotTakeOverWhatItsPublisherRemoves(t *testing.T) {
	const private = "urn:air:acme.example:mcp:private"
	inBubble(t, func(w *web) {
		file := testpub.Parse(w.t, testpub.Manifest(w.entry(weather, "1"), w.entry(private, "1")))
		w.start(watch.Options{Sources: []gate.Source{{Name: "own.json", Manifest: file}}})
		w.publish(w.entry(notes, "1"))
		w.pass(oneRefresh)
		w.want(weather, "403 not_published")
		w.want(private, "1")
	})
}

func TestAMismatchIsTriedAgainWithinSeconds(t *testing.T) {
	for _, url := range []string{cardURL(weather, "1"), toolsURL, didURL, nestedURL} {
		inBubble(t, func(w *web) {
			inner := w.entry(weather, "1", w.tools(oneTool))
			link := w.nested(inner).SetText("digest", string(catalog.Sum([]byte(w.get(nestedURL)))))
			w.publish(link, w.entry(notes, "1"))
			// A mismatch that has lasted does not slow the tries for a new one.
			w.put(cardURL(notes, "1"), "{}")
			w.start(watch.Options{})
			w.pass(grace)
			sound := w.get(url)
			w.put(url, testpub.NewSigner(w.t, "acme.example").Document())
			for w.Verdict(weather).Entry != nil {
				w.pass(time.Second)
			}
			w.put(url, sound)
			w.pass(3 * time.Second)
			w.want(weather, "1")
		})
	}
}

func TestAReleaseAheadOfTheClockLeavesTheLastInForce(t *testing.T) {
	for name, next := range map[string]func(w *web, old value) value{
		"a new version":    func(w *web, _ value) value { return w.entry(weather, "2") },
		"a new snapshot":   func(_ *web, old value) value { return old },
		"a nested version": func(w *web, _ value) value { return w.nested(w.entry(weather, "2")) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *web) {
				old := w.entry(weather, "1")
				if name == "a nested version" {
					old = w.nested(old)
				}
				w.publish(old, w.entry(notes, "1"))
				w.start(watch.Options{})
				w.signer.IssuedAt = time.Now().Add(3 * grace)
				w.withdraw(notes, next(w, old))
				w.pass(oneRefresh)
				w.want(weather, "1")
				w.want(notes, "403 withdrawn")
				w.pass(grace)
				w.wantMessage(weather, "clock")
				w.pass(2 * grace)
				if w.Verdict(weather).Entry == nil {
					w.t.Errorf("once its time has come: %v", w.Verdict(weather).Refusal)
				}
			})
		})
	}
}

func TestOneEntryReadsOnlyWhatCanDecideIt(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(partnerRoot, string(testpub.Manifest(w.entry(weather, "1"))))
		w.start(only(weather), partner, mirror)
		w.want(weather, "1")
		if want := []string{home, didURL, cardURL(weather, "1")}; !slices.Equal(w.requests, want) {
			w.t.Errorf("got %q", w.requests)
		}
	})
}

// A server that speaks SSE names the URL for its messages.
func TestOneEntryOverSSEKnowsItsNeighbours(t *testing.T) {
	inBubble(t, func(w *web) {
		sse := testpub.Entry(weather, "", `{"remotes":[{"type":"sse","url":"https://acme.example/sse"}]}`)
		w.publish(w.signer.Sign(catalog.AICatalog, sse), w.entry(notes, "1"))
		w.start(only(weather))
		if owner := w.Verdict(weather).MCP().Owner(endpoint(notes, "1")); owner != notes {
			w.t.Errorf("got %q", owner)
		}
	})
}

func TestAPolicyThatAsksForMoreWaitsForTheRefresh(t *testing.T) {
	inBubble(t, func(w *web) {
		review := testpub.Attestation("Review", "data:,good", "good")
		w.publish(w.publisher(partner).SignRelease(catalog.AICatalog, w.entry(weather, "1"), review))
		w.start(watch.Options{})
		w.put(home, hangs)
		testpub.WantError(w.t, w.Swap(w.gate("rules: [require: {attestations: [{type: Review, issuers: did:web:partner.example}]}]")), "")
		w.want(weather, "1")
		w.pass(oneRefresh)
		if w.Verdict(weather).Entry != nil {
			w.t.Error("the grace stands in for a check that was never made")
		}
	})
}

func TestAPolicyThatAllowsMoreWaitsForTheToolList(t *testing.T) {
	inBubble(t, func(w *web) {
		inline := testpub.Entry(weather, "", `{"remotes":[{"type":"streamable-http","url":"https://acme.example/1"}]}`)
		w.publish(w.signer.Sign(catalog.AICatalog, inline, w.tools(oneTool)))
		w.start(watch.Options{Gate: w.gate("rules: [require: {cel: 'attestations.size() == 2'}]")})
		w.put(home, hangs)
		testpub.WantError(w.t, w.Swap(w.gate(allowAll)), "")
		if w.Verdict(weather).Entry != nil {
			w.t.Error("it is allowed, though its tool list was never read")
		}
	})
}
