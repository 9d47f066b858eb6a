package watch_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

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
		w.put(toolsURL, "{}")
		w.pass(refresh + time.Second)
		w.want(weather, "403 attestation_mismatch")
		w.put(toolsURL, oneTool)
		w.pass(3 * time.Second)
		w.want(weather, "1")

		w.put(toolsURL, "")
		w.pass(oneRefresh + grace)
		w.want(weather, "503 manifest_unavailable")
	})
}

func TestACopyMayAddWhatThePolicyAsksFor(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(partnerRoot, string(testpub.Manifest(w.reviewed(w.entry(weather, "1")))))
		opts := only(weather)
		opts.Gate = w.gate("rules: [require: {attestations: [{type: Review, issuers: did:web:partner.example}]}]")
		w.startAt(opts, partner)
		w.want(weather, "1")
		w.put(home, down)
		w.pass(oneRefresh)
		w.want(weather, "1")
		// The publisher's listing was never completed, so no new policy makes it the one to use.
		testpub.WantError(w.t, w.Swap(w.gate(allowAll)), "")
		if e := w.Verdict(weather).Entry; e == nil || len(e.Endpoints) == 0 {
			w.t.Errorf("got %+v", e)
		}
		testpub.WantError(w.t, w.Swap(opts.Gate), "")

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

func TestOneEntryReadsOnlyWhatCanDecideIt(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(partnerRoot, string(testpub.Manifest(w.entry(weather, "1"))))
		w.start(only(weather), partner, partnerRoot)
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

func TestAFileWaitsForItsPublisher(t *testing.T) {
	inBubble(t, func(w *web) {
		opts := watch.Options{Tracking: gate.Tracking{Identifier: weather, Version: "1"}}
		opts.Sources = []gate.Source{{Name: "own.json", Manifest: testpub.Parse(w.t, testpub.Manifest(w.entry(weather, "1")))}}
		w.put(home, hangs)
		w.start(opts)
		w.want(weather, "503 manifest_unavailable")
		w.publish(w.entry(weather, "2"))
		w.pass(oneRefresh)
		w.want(weather, "403 not_published")
	})
}

func TestAMirrorThatUsesUpTheTimeIsNotFreedByIt(t *testing.T) {
	inBubble(t, func(w *web) {
		inline := testpub.Entry(weather, "", `{"remotes":[{"type":"streamable-http","url":"https://acme.example/1"}]}`)
		w.put(mirror, string(testpub.Manifest(w.signer.Sign(catalog.AICatalog, inline), linkTo(partnerRoot))))
		w.put(partnerRoot, hangs)
		w.withdraw(weather)
		g, _ := gate.New(w.gate(allowAll))
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Second)
		defer cancel()
		result, err := g.Resolve(ctx, mirror)
		if err != nil || len(result.Allowed) > 0 {
			w.t.Errorf("got %+v, %v", result, err)
		}
	})
}

func TestEachPublisherOfASiteIsAsked(t *testing.T) {
	inBubble(t, func(w *web) {
		other := w.publisher("www.acme.example").Sign(catalog.AICatalog, testpub.Entry("urn:air:www.acme.example:x", "", "{}"))
		w.put(partnerRoot, string(testpub.Manifest(w.entry(weather, "1"), other)))
		w.withdraw(weather)
		w.startAt(watch.Options{}, partner)
		w.want(weather, "403 withdrawn")
	})
}

func TestOneEntryHearsOfAWithdrawalFromAMirror(t *testing.T) {
	inBubble(t, func(w *web) {
		stale := w.get(home)
		w.withdraw(weather)
		w.put(mirror, w.get(home))
		w.put(home, stale)
		w.start(only(weather), mirror)
		w.want(weather, "403 withdrawn")
	})
}

// The state outlasts the process, and says that the publisher has a manifest.
func TestARestartFreesNoCopy(t *testing.T) {
	for _, page := range []string{"", down} {
		inBubble(t, func(w *web) {
			opts := watch.Options{Gate: w.gate(allowAll)}
			opts.Gate.State = new(gate.State)
			w.put(mirror, string(testpub.Manifest(w.entry(weather, "1"))))
			w.publish(w.entry(notes, "1"))
			w.start(opts)
			w.put(home, page)
			w.startAt(opts, mirror)
			w.pass(time.Minute)
			w.want(weather, "503 manifest_unavailable")
		})
	}
}

func TestACopyWithAnotherCardIsAnotherRelease(t *testing.T) {
	inBubble(t, func(w *web) {
		inline := testpub.Entry(weather, "", `{"remotes":[]}`).SetText("version", "1")
		w.put(partnerRoot, string(testpub.Manifest(w.signer.Sign(catalog.AICatalog, inline))))
		w.startAt(only(weather), partner)
		w.want(weather, "403 not_published")
	})
}

func TestWhatACopyCannotMakeUpFor(t *testing.T) {
	const rules = "rules: [require: {attestations: [{type: Review, issuers: did:web:partner.example}]}]\ndeny: [match: {tags: old}]"
	for name, c := range map[string]struct {
		change  func(*web)
		sources []string
	}{
		"a tag": {change: func(w *web) {
			w.publish(w.signer.Sign(catalog.AICatalog, w.entry(weather, "1").Without("trustManifests").Set("tags", `["old"]`)))
		}},
		"a signature":        {change: func(w *web) { w.publish(w.entry(weather, "1").Without("trustManifests")) }},
		"a source's refusal": {change: func(*web) {}, sources: []string{"acme.example"}},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *web) {
				w.put(partnerRoot, string(testpub.Manifest(w.reviewed(w.entry(weather, "1")))))
				c.change(w)
				w.startAt(watch.Options{Gate: w.gate(rules)}, append(c.sources, partner)...)
				if e := w.Verdict(weather).Entry; e != nil {
					w.t.Errorf("it is allowed from %s", e.Source)
				}
			})
		})
	}
}

func TestACatalogThatIsSignedForItsURLIsNoCopy(t *testing.T) {
	const private = "urn:air:acme.example:mcp:private"
	for named, want := range map[string]string{mirror: "1", nestedURL: "403 not_published"} {
		inBubble(t, func(w *web) {
			extensions := value(`{"io.github.ardsign.manifest":{"url":"` + named + `"}}`)
			w.put(mirror, string(w.signer.Snapshot(testpub.Manifest(w.entry(private, "1")).Set("extensions", extensions))))
			w.startAt(only(private), mirror)
			w.want(private, want)
		})
	}
}

func TestASiteThatIsExpectedToAnswerFreesNoCopy(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(partnerRoot, string(testpub.Manifest(w.entry(weather, "1"))))
		w.put(home, "")
		w.start(watch.Options{}, partner)
		w.want(weather, "503 manifest_unavailable")

		// This manifest has no snapshot, so the state knows nothing of it.
		w.put(home, string(testpub.Manifest()))
		w.startAt(watch.Options{}, partner)
		w.put(home, "")
		w.pass(oneRefresh)
		w.want(weather, "403 not_published")
	})
}

func TestAPublishersRemovalEndsACopysGraceWhateverElseIsDown(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(partnerRoot, string(testpub.Manifest(w.entry(weather, "1"))))
		w.startAt(only(weather), partner)
		w.publish(w.nested())
		w.put(nestedURL, down)
		w.pass(oneRefresh)
		w.want(weather, "503 manifest_unavailable")
	})
}
