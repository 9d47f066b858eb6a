package watch_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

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

func TestAPolicyThatAsksForMoreWaitsForTheRefresh(t *testing.T) {
	inBubble(t, func(w *web) {
		w.publish(w.reviewed(w.entry(weather, "1")))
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

func TestAProofThatIsDownHidesNoRemovalFromAnInlineManifest(t *testing.T) {
	inBubble(t, func(w *web) {
		opts := w.gate(allowAll)
		log := w.trustLog(&opts)
		release := func(entries ...value) {
			inline := testpub.Entry("urn:air:acme.example:catalog:all", "", testpub.Manifest(entries...))
			w.publish(inline.SetText("type", "application/ai-catalog+json"))
			log.add(home, value(w.get(home)))
		}
		release(w.entry(weather, "1"), w.entry(notes, "1"))
		w.start(watch.Options{Gate: opts})
		release(w.entry(notes, "1"))
		w.put(home+claims.ProofSuffix, down)
		w.pass(oneRefresh)
		w.want(weather, "403 not_published")
		w.want(notes, "1")
	})
}

func TestOnlyTheSameTypeSucceedsAnEntry(t *testing.T) {
	const agentURL = "https://acme.example/agent.json"
	inBubble(t, func(w *web) {
		agent := testpub.Entry(weather, agentURL, "{}").SetText("type", "application/a2a-agent-card+json")
		agent = w.signer.Sign(catalog.AICatalog, agent.SetText("version", "9"))
		w.put(agentURL, "{}")
		w.start(watch.Options{})
		w.publish(w.entry(weather, "2"), agent)
		w.put(cardURL(weather, "2"), down)
		w.pass(oneRefresh)
		w.want(weather, "1")

		w.publish(w.signer.Sign(catalog.AICatalog, agent.Without("trustManifests").SetText("version", "10")))
		w.put(agentURL, down)
		w.pass(oneRefresh)
		if w.Verdict(weather).MCPEntry() != nil {
			w.t.Error("the agent's outage hides the removal of the server")
		}
	})
}

func TestAPartnerNeitherEndsNorBeginsAGrace(t *testing.T) {
	inBubble(t, func(w *web) {
		// Without a bundle, it cannot be told that this snapshot is not acme's.
		stranger := testpub.NewCA(w.t).SVID("spiffe://acme.example/x", time.Now())
		next := stranger.Sign(catalog.AICatalog, testpub.Entry(weather, "", "{}").SetText("version", "9"))
		w.put(partnerRoot, string(testpub.Manifest(w.entry(weather, "1"))))
		w.publish(w.nested(w.entry(weather, "1")), linkTo(partnerRoot))
		w.start(watch.Options{})
		w.put(nestedURL, down)
		w.pass(oneRefresh)
		w.want(weather, "1")

		w.put(partnerRoot, string(stranger.Snapshot(testpub.Manifest(next))))
		w.publish(linkTo(partnerRoot))
		w.pass(oneRefresh)
		if w.Verdict(weather).Entry != nil {
			w.t.Error("a stranger's version hides the removal")
		}
	})
}

func TestASourceCannotPileUpEarlierEvidence(t *testing.T) {
	inBubble(t, func(w *web) {
		opts := watch.Options{Gate: w.gate(allowAll)}
		opts.Gate.Grace = 24 * time.Hour
		var links []value
		for i := range 20 {
			url := fmt.Sprint(nestedURL, i)
			w.put(url, string(testpub.Manifest(w.entry(fmt.Sprint(notes, i), "1"))))
			links = append(links, linkTo(url).SetText("identifier", fmt.Sprint("urn:air:acme.example:catalog:", i)))
		}
		w.publish(links...)
		w.start(opts)
		for i := range links {
			w.put(fmt.Sprint(nestedURL, i), "")
			w.pass(oneRefresh)
		}
		if n := len(w.Allowed()); n == 0 || n > 16 {
			w.t.Errorf("%d entries are in their grace", n)
		}
	})
}

func TestWhatEndsTheGraceAtOnce(t *testing.T) {
	unchecked := func(w *web, version string) value {
		entry := w.entry(weather, version)
		w.put(cardURL(weather, version), down)
		return entry
	}
	for name, c := range map[string]struct {
		before, after func(*web)
	}{
		"an older version is left": {after: func(w *web) { w.publish(unchecked(w, "0")) }},
		"another is allowed":       {after: func(w *web) { w.publish(w.entry(weather, "2"), unchecked(w, "3")) }},
		"the newer one is not new": {
			before: func(w *web) { w.publish(w.entry(weather, "1"), w.entry(weather, "2")) },
			after:  func(w *web) { w.publish(unchecked(w, "2")) },
		},
		"its key is replaced": {
			before: func(w *web) { w.publish(w.entry(weather, "1", w.tools(oneTool))) },
			after: func(w *web) {
				issuedAt := w.signer.IssuedAt
				w.signer = w.publisher("acme.example")
				w.signer.IssuedAt = issuedAt
				w.publish(w.entry(weather, "1", w.tools(oneTool)))
				w.put(toolsURL, down)
			},
		},
	} {
		inBubble(t, func(w *web) {
			if c.before != nil {
				c.before(w)
			}
			w.start(watch.Options{})
			c.after(w)
			w.pass(oneRefresh)
			if slices.ContainsFunc(w.Verdict(weather).Entries, func(e gate.Entry) bool { return e.Version == "1" }) {
				w.t.Errorf("%s, and version 1 is still allowed", name)
			}
		})
	}
}

func TestADamagedLogEarnsNoGrace(t *testing.T) {
	inBubble(t, func(w *web) {
		opts := w.gate(allowAll)
		log := w.trustLog(&opts)
		log.add(home, value(w.get(home)))
		w.start(watch.Options{Gate: opts})
		w.put(home, down)
		log.mu.Lock()
		log.log.Add([]byte("no leaf"))
		log.mu.Unlock()
		w.pass(oneRefresh)
		w.want(weather, "403 log_invalid")
	})
}

func TestAPolicyBringsNothingBackWhileItsSourceIsDown(t *testing.T) {
	inBubble(t, func(w *web) {
		w.start(watch.Options{})
		w.put(home, down)
		w.pass(oneRefresh)
		for _, rules := range []string{allowAll + "deny: [match: {publisher: acme.example}]", allowAll} {
			testpub.WantError(w.t, w.Swap(w.gate(rules)), "")
			w.want(weather, "403 denied")
		}
	})
}

func TestARefreshThatNeverEndsIsAnOutage(t *testing.T) {
	inBubble(t, func(w *web) {
		tracker, err := gate.NewTracker(w.gate(allowAll), gate.Tracking{Identifier: weather, Refresh: refresh}, gate.Source{Name: "acme.example"})
		testpub.WantError(w.t, err, "")
		tracker.Refresh(w.t.Context(), "acme.example")
		if first := tracker.Update(); len(first.Verdicts[0].Allowed) != 1 || time.Until(first.Next) != refresh+grace {
			w.t.Fatalf("got %+v", first)
		}
		w.pass(refresh + grace)
		if late := tracker.Update().Verdicts; len(late) != 1 || len(late[0].Allowed) > 0 {
			w.t.Errorf("got %+v", late)
		}
	})
}

func TestAnApprovedEntryWhoseBytesAreLetGoHasItsGrace(t *testing.T) {
	inBubble(t, func(w *web) {
		w.put(home, string(testpub.Manifest(w.entry(weather, "1").Without("trustManifests"))))
		opts := w.gate(allowAll)
		opts.Lock, opts.Keep = w.pin(opts, "acme.example"), func(*catalog.Entry) bool { return false }
		w.start(watch.Options{Gate: opts})
		w.put(home, down)
		w.pass(oneRefresh)
		w.want(weather, "1")
	})
}

func TestAnEntryThatIsReadAsACardWaitsForItsToolList(t *testing.T) {
	inBubble(t, func(w *web) {
		plain := testpub.Entry(weather, "", `{"remotes":[]}`).SetText("type", "application/json")
		w.publish(w.signer.Sign(catalog.AICatalog, plain, w.tools(oneTool)))
		w.start(watch.Options{})
		w.put(home, down)
		testpub.WantError(w.t, w.Swap(w.gate(allowAll+"readAs: {'"+weather+"': mcp}")), "")
		w.pass(oneRefresh)
		if e := w.Verdict(weather).Entry; e != nil {
			w.t.Errorf("it is allowed as %s", e.ReadAs)
		}
	})
}

func TestAPolicyThatAllowsMoreWaitsForTheEndpoints(t *testing.T) {
	inBubble(t, func(w *web) {
		live := testpub.Entry(weather, endpoint(weather, "1"), "").Without("digest")
		w.publish(w.signer.Sign(catalog.ARD, live))
		under := func(rules string) gate.Options {
			opts := w.gate(rules)
			opts.Verify.AllowUnpinned, opts.Keep = true, func(*catalog.Entry) bool { return false }
			return opts
		}
		w.start(watch.Options{Gate: under(allowAll + "deny: [match: {publisher: acme.example}]")})
		w.put(home, hangs)
		testpub.WantError(w.t, w.Swap(under(allowAll)), "")
		if e := w.Verdict(weather).Entry; e != nil {
			w.t.Errorf("it is allowed at %q", e.Endpoints)
		}
	})
}
