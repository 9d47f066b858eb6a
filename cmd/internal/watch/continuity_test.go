package watch_test

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/tlog"
)

const ownLogName = "acme.example/ard-log"

// newKey returns another key of acme.example, and adds it to the DID document that is served.
func (w *web) newKey(name string) *testpub.Signer {
	s := testpub.NewSigner(w.t, "acme.example")
	s.IssuedAt = w.signer.IssuedAt
	s.Header = func(header value) value { return header.SetText("kid", s.ID+"#"+name) }
	doc, added := value(w.get(didURL)), value(strings.ReplaceAll(s.Document(), "#key", "#"+name))
	for _, list := range []string{"verificationMethod", "assertionMethod"} {
		all := slices.AppendSeq(slices.Collect(doc.Get(list).Elements()), added.Get(list).Elements())
		doc = doc.Set(list, jsondoc.Array(all...))
	}
	w.put(didURL, string(doc))
	return s
}

// naming returns a manifest that names a log, unless that is nil.
func naming(log *testlog.Log, manifest value) value {
	if log == nil {
		return manifest
	}
	name, _, _ := strings.Cut(log.VKey, "+")
	named := jsondoc.Absent.SetText("url", "https://"+name).SetText("vkey", log.VKey)
	return manifest.Set("extensions", manifest.Get("extensions").Set(claims.LogExtension, named))
}

// prove logs a manifest that s signed, and serves its proof and the log.
func (w *web) prove(log *testlog.Log, s *testpub.Signer, url string, manifest value) {
	log.Append(log.Leaf(manifest, time.Now(), tlog.Evidence{}, s))
	checkpoint := log.Checkpoint()
	proof, err := log.Reader().Proof(w.t.Context(), checkpoint, checkpoint.Size-1)
	testpub.WantError(w.t, err, "")
	w.put(url+claims.ProofSuffix, string(proof))
	for path, data := range log.Files {
		w.put("https://"+checkpoint.Origin+"/"+path, string(data))
	}
}

// A history is acme.example through changes of its keys, and one consumer of it.
type history struct {
	*web
	opts     gate.Options
	first    *testpub.Signer
	log      *testlog.Log
	beside   []value
	warnings []string
}

func inHistory(t *testing.T, test func(*history)) {
	inBubble(t, func(w *web) {
		h := &history{web: w, opts: w.gate(allowAll), first: w.signer, log: testlog.NewNamed(w.t, ownLogName)}
		h.opts.State = new(gate.State)
		test(h)
	})
}

// releaseBy serves a release that s signed. It names one log and is proven by another; either may be nil.
func (h *history) releaseBy(s *testpub.Signer, named, proving *testlog.Log) value {
	time.Sleep(time.Second)
	h.signer, s.IssuedAt = s, time.Now()
	itself := jsondoc.Absent.Set(claims.ManifestExtension, jsondoc.Absent.SetText("url", home))
	manifest := testpub.Manifest(append([]value{h.entry(weather, "1")}, h.beside...)...).Set("extensions", itself)
	manifest = s.Snapshot(naming(named, manifest))
	h.put(home, string(manifest))
	h.put(home+claims.ProofSuffix, "")
	if proving != nil {
		h.prove(proving, s, home, manifest)
	}
	return manifest
}

// wantAt checks the decision on an entry of a source: "allowed", or the reason against it.
func (h *history) wantAt(source, identifier, want string) {
	h.t.Helper()
	g, err := gate.New(h.opts)
	testpub.WantError(h.t, err, "")
	result, err := g.Resolve(h.t.Context(), source)
	testpub.WantError(h.t, err, "")
	h.warnings = result.Warnings
	got, why := "absent", ""
	for _, e := range result.Report.Entries {
		if e.Identifier == identifier {
			got, why = cmp.Or(string(e.Reason), "allowed"), e.Denial
			if e.DenialReason == policy.LockChanged {
				got = string(e.DenialReason)
			}
		}
	}
	if got != want {
		h.t.Errorf("%s: got %s, want %s (%s)", identifier, got, want, why)
	}
}

func (h *history) wantWeather(want string) {
	h.t.Helper()
	h.wantAt("acme.example", weather, want)
}

func (h *history) visit() {
	h.t.Helper()
	h.releaseBy(h.first, h.log, h.log)
	h.wantWeather("allowed")
}

func (h *history) anotherLog() *testlog.Log { return testlog.NewNamed(h.t, ownLogName) }

func TestEitherKeyVouchesForTheOthersSuccessor(t *testing.T) {
	inHistory(t, func(h *history) {
		h.visit()
		second, secondLog := h.newKey("second"), h.anotherLog()
		h.releaseBy(second, h.log, h.log)
		h.wantWeather("allowed")
		h.releaseBy(second, secondLog, secondLog)
		h.wantWeather("allowed")

		// Each has taken the place of the old one, which may have been stolen.
		h.releaseBy(h.first, h.anotherLog(), nil)
		h.wantWeather("key_changed")
		h.releaseBy(h.newKey("thief"), h.log, h.log)
		h.wantWeather("key_changed")
		h.releaseBy(h.newKey("third"), secondLog, secondLog)
		h.wantWeather("allowed")
		if len(h.warnings) > 0 {
			t.Errorf("an honest rotation warns: %q", h.warnings)
		}
	})
}

func TestWhoeverTakesTheSiteIsNotThePublisher(t *testing.T) {
	for name, takeOver := range map[string]func(h *history, thief *testpub.Signer){
		"with a log of its own": func(h *history, thief *testpub.Signer) {
			log := h.anotherLog()
			h.releaseBy(thief, log, log)
		},
		"naming the real log": func(h *history, thief *testpub.Signer) { h.releaseBy(thief, h.log, h.anotherLog()) },
		"naming no log":       func(h *history, thief *testpub.Signer) { h.releaseBy(thief, nil, nil) },
		"dropping a log that vouches": func(h *history, thief *testpub.Signer) {
			h.releaseBy(thief, nil, h.log)
		},
		"signing the logged bytes again": func(h *history, thief *testpub.Signer) {
			honest := value(h.get(home))
			thief.IssuedAt, thief.ExpiresAt = h.first.IssuedAt, h.first.ExpiresAt
			h.put(home, string(thief.Snapshot(honest)))
		},
		"with a key that the log's evidence lists": func(h *history, thief *testpub.Signer) {
			honest := h.releaseBy(h.first, h.log, nil)
			h.prove(h.log, thief, home, honest)
			thief.IssuedAt, thief.ExpiresAt = h.first.IssuedAt, h.first.ExpiresAt
			h.put(home, string(thief.Snapshot(honest)))
		},
		"with evidence of its own": func(h *history, thief *testpub.Signer) {
			honest := value(h.get(home))
			thief.IssuedAt, thief.ExpiresAt = h.first.IssuedAt, h.first.ExpiresAt
			forged, scratch := thief.Snapshot(honest), h.anotherLog()
			logged, own := scratch.Leaf(honest, time.Now(), tlog.Evidence{}, h.first), scratch.Leaf(forged, time.Now(), tlog.Evidence{}, thief)
			h.put("https://"+ownLogName+"/"+tlog.BlobPath(logged.Evidence), string(scratch.Files[tlog.BlobPath(own.Evidence)]))
			h.put(home, string(forged))
		},
		"with a key that was listed beforehand": func(h *history, thief *testpub.Signer) {
			h.visit()
			h.releaseBy(thief, h.log, nil)
		},
		"after the publisher has stopped naming its log": func(h *history, thief *testpub.Signer) {
			h.releaseBy(h.first, nil, nil)
			h.wantWeather("allowed")
			h.releaseBy(thief, nil, nil)
		},
		"with the proof of a shared log": func(h *history, thief *testpub.Signer) {
			shared := testlog.New(h.t)
			h.releaseBy(h.first, shared, shared)
			h.wantWeather("allowed")
			h.releaseBy(thief, shared, shared)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inHistory(t, func(h *history) {
				h.visit()
				takeOver(h, h.newKey("thief"))
				h.wantWeather("key_changed")
				h.wantWeather("key_changed")
				h.visit()
			})
		})
	}
}

func TestAProofBindsTheKeyThatWasLogged(t *testing.T) {
	inHistory(t, func(h *history) {
		h.visit()
		next := h.newKey("next")
		// The evidence has the snapshot's JWS, beside the document of another key.
		h.prove(h.log, h.first, home, h.releaseBy(next, h.log, nil))
		h.wantWeather("key_changed")
	})
}

func TestForgetMakesAFirstVisit(t *testing.T) {
	inHistory(t, func(h *history) {
		h.visit()
		h.releaseBy(h.newKey("new"), h.anotherLog(), nil)
		h.wantWeather("key_changed")
		_, err := h.opts.State.Forget(h.t.Context(), "www.acme.example")
		testpub.WantError(t, err, "")
		h.wantWeather("allowed")
	})
}

func TestWithoutALogAChangeOfKeyIsAWarning(t *testing.T) {
	inHistory(t, func(h *history) {
		h.releaseBy(h.first, nil, nil)
		h.wantWeather("allowed")
		second := h.newKey("second")
		h.releaseBy(second, nil, nil)
		h.wantWeather("allowed")
		if len(h.warnings) != 1 || !strings.Contains(h.warnings[0], "signs with a new key") {
			t.Errorf("warnings: %q", h.warnings)
		}

		// A key that was taken on the site's word alone does not outlast the first log.
		h.put(nestedURL, string(testpub.Manifest(h.newKey("loose").Sign(catalog.AICatalog, testpub.Entry(notes, "", "{}")))))
		h.wantAt(nestedURL, notes, "allowed")
		h.releaseBy(second, h.log, h.log)
		h.wantWeather("allowed")
		h.wantAt(nestedURL, notes, "key_changed")
	})
}

func TestANestedManifestIsHeldToTheKnownKeys(t *testing.T) {
	for _, isSnapshot := range []bool{false, true} {
		inHistory(t, func(h *history) {
			serve := func(s *testpub.Signer) {
				manifest := testpub.Manifest(s.Sign(catalog.AICatalog, testpub.Entry(notes, "", "{}")))
				if s.IssuedAt = time.Now(); isSnapshot {
					manifest = s.Snapshot(manifest)
				}
				h.put(nestedURL, string(manifest))
			}
			h.beside = []value{h.nested()}
			team := h.newKey("team")
			serve(team)
			h.releaseBy(h.first, h.log, h.log)
			// The first visit wants one entry alone, and still learns the team's key.
			h.start(watch.Options{Gate: h.opts, Tracking: gate.Tracking{Identifier: weather}})
			h.wantAt("acme.example", notes, "allowed")

			time.Sleep(time.Second)
			serve(h.newKey("thief"))
			h.wantAt("acme.example", notes, "key_changed")
			h.wantWeather("allowed")
		})
	}
}

func TestACopyFollowsARotation(t *testing.T) {
	inHistory(t, func(h *history) {
		h.visit()
		stale := h.entry(weather, "1")
		h.releaseBy(h.newKey("second"), h.log, h.log)
		for _, copied := range []value{h.entry(weather, "1"), stale} {
			h.put(partnerRoot, string(testpub.Manifest(copied)))
			h.wantAt(partner, weather, "allowed")
		}

		// A mirror need not have the proof.
		h.put(mirror, string(h.releaseBy(h.newKey("third"), h.log, h.log)))
		h.wantAt(mirror, weather, "allowed")

		// A manifest that is signed for its own place is not held to the publisher's.
		thief := h.newKey("thief")
		itself := jsondoc.Absent.Set(claims.ManifestExtension, jsondoc.Absent.SetText("url", partnerURL))
		forged := testpub.Manifest(thief.Sign(catalog.AICatalog, testpub.Entry(notes, "", "{}"))).Set("extensions", itself)
		h.put(partnerURL, string(thief.Snapshot(forged)))
		h.wantAt(partnerURL, notes, "key_changed")
	})
}

func TestARotationWithoutItsProofIsAnOutageOrAMismatch(t *testing.T) {
	inHistory(t, func(h *history) {
		old := h.releaseBy(h.first, h.log, h.log)
		h.start(watch.Options{Gate: h.opts})
		rotated := h.releaseBy(h.newKey("second"), h.log, h.log)
		proof := h.get(home + claims.ProofSuffix)
		h.put(home+claims.ProofSuffix, down)
		h.pass(oneRefresh)
		h.want(weather, "1")
		h.wantWeather("proof_unavailable")

		h.put(home+claims.ProofSuffix, "")
		h.pass(oneRefresh)
		h.want(weather, "403 key_changed")
		h.put(home+claims.ProofSuffix, proof)
		h.pass(oneRefresh)
		h.want(weather, "1")

		// A cache that lags is no takeover.
		h.put(home, string(old))
		h.wantWeather("rolled_back")
		h.put(home, string(rotated))
	})
}

func (h *history) pinWith(path string, pin policy.PinOptions, wantErr string) {
	h.t.Helper()
	opts := h.opts
	opts.State = nil
	result, err := gate.Pin(h.t.Context(), opts, gate.PinOptions{Path: path, PinOptions: pin}, gate.Source{Name: "acme.example"})
	testpub.WantError(h.t, err, "")
	testpub.WantError(h.t, result.Sources[0].Err, wantErr)
	data, err := os.ReadFile(path)
	testpub.WantError(h.t, err, "")
	h.opts.Lock, err = policy.ParseLock(data)
	testpub.WantError(h.t, err, "")
}

func TestALockFollowsARotation(t *testing.T) {
	inHistory(t, func(h *history) {
		path := filepath.Join(h.t.TempDir(), "ard.lock")
		h.visit()
		h.pinWith(path, policy.PinOptions{}, "")
		followed := h.opts.State
		withoutMemory := func(want string) {
			t.Helper()
			h.opts.State = nil
			h.wantWeather(want)
			h.opts.State = followed
		}

		second, secondLog := h.newKey("second"), h.anotherLog()
		h.releaseBy(second, h.log, h.log)
		withoutMemory("allowed")
		h.wantWeather("allowed")

		// A machine that first visits now needs the proof once, and its outage is no takeover.
		late, proof := new(gate.State), h.get(home+claims.ProofSuffix)
		h.opts.State = late
		h.put(home+claims.ProofSuffix, down)
		h.wantWeather("proof_unavailable")
		h.put(home+claims.ProofSuffix, proof)
		h.wantWeather("allowed")
		h.releaseBy(second, secondLog, secondLog)
		h.wantWeather("allowed")
		withoutMemory("lock_changed")
		h.wantWeather("allowed")

		// What the state has seen replaced no longer counts for being pinned.
		h.releaseBy(h.first, h.log, nil)
		h.wantWeather("key_changed")
		thief := h.newKey("thief")
		h.releaseBy(thief, h.log, h.log)
		h.wantWeather("key_changed")

		h.releaseBy(thief, h.anotherLog(), nil)
		withoutMemory("lock_changed")
		h.pinWith(path, policy.PinOptions{}, "its pinned log does not vouch for")
		h.pinWith(path, policy.PinOptions{Force: true}, "")
		h.wantWeather("allowed")
		// One project's lock does not speak for another's.
		h.opts.Lock = nil
		h.wantWeather("key_changed")
	})
}

func TestAnExactLockFollowsNoRotation(t *testing.T) {
	for _, edit := range []string{"", `"exact": true,`} {
		inHistory(t, func(h *history) {
			path := filepath.Join(h.t.TempDir(), "ard.lock")
			h.beside = []value{testpub.Entry(notes, "", "{}")}
			h.visit()
			h.pinWith(path, policy.PinOptions{Exact: true}, "")
			// Without the publisher's mark, only the one entry is exact.
			data, _ := os.ReadFile(path)
			h.opts.Lock, _ = policy.ParseLock([]byte(strings.Replace(string(data), edit, "", 1)))
			h.wantWeather("allowed")
			h.releaseBy(h.newKey("second"), h.log, h.log)
			h.wantWeather("lock_changed")
			h.wantAt("acme.example", notes, map[bool]string{true: "lock_changed", false: "unsigned"}[edit == ""])
		})
	}
}

func TestAThiefTeachesTheStateNothing(t *testing.T) {
	for _, proof := range []string{"", down} {
		inHistory(t, func(h *history) {
			h.visit()
			honest, thief := h.get(home), h.newKey("thief")
			time.Sleep(time.Minute)
			thief.IssuedAt = time.Now()
			withdrawing := jsondoc.Absent.Set(claims.WithdrawnExtension, value(`[{"identifier":"`+weather+`"}]`)).
				Set(claims.ManifestExtension, jsondoc.Absent.SetText("url", nestedURL))
			inline := thief.Snapshot(testpub.Manifest().Set("extensions", withdrawing))
			h.beside = []value{testpub.Entry("urn:air:acme.example:more", "", inline).SetText("type", "application/ai-catalog+json")}
			h.releaseBy(thief, h.log, nil)
			h.put(home+claims.ProofSuffix, proof)
			g, err := gate.New(h.opts)
			testpub.WantError(t, err, "")
			_, err = g.Resolve(h.t.Context(), "acme.example")
			testpub.WantError(t, err, "")
			h.put(home, honest)
			h.wantWeather("allowed")
		})
	}
}

func TestARelaySaysWhyAThiefsManifestLacksItsEntry(t *testing.T) {
	inHistory(t, func(h *history) {
		h.releaseBy(h.first, h.log, h.log)
		h.start(watch.Options{Gate: h.opts})
		thief := h.newKey("thief")
		thief.IssuedAt = thief.IssuedAt.Add(time.Second)
		h.put(home, string(thief.Snapshot(testpub.Manifest())))
		h.pass(oneRefresh)
		h.want(weather, "403 key_changed")
	})
}

func TestAReplacedKeyKeepsOnlyWhatItHadSigned(t *testing.T) {
	inHistory(t, func(h *history) {
		private := func() {
			h.first.IssuedAt = time.Now()
			itself := jsondoc.Absent.Set(claims.ManifestExtension, jsondoc.Absent.SetText("url", nestedURL))
			entry := h.first.Sign(catalog.AICatalog, testpub.Entry(notes, "", "{}"))
			h.put(nestedURL, string(h.first.Snapshot(testpub.Manifest(entry).Set("extensions", itself))))
		}
		h.visit()
		private()
		h.wantAt(nestedURL, notes, "allowed")
		h.releaseBy(h.newKey("second"), h.log, h.log)
		h.wantWeather("allowed")
		h.wantAt(nestedURL, notes, "allowed")
		private()
		h.wantAt(nestedURL, notes, "key_changed")
	})
}

func TestAFirstVisitTakesTheKeysOfAllItsSources(t *testing.T) {
	inHistory(t, func(h *history) {
		team := h.newKey("team")
		renew := func() {
			team.IssuedAt = time.Now()
			h.put(nestedURL, string(team.Snapshot(testpub.Manifest(team.Sign(catalog.AICatalog, testpub.Entry(notes, "", "{}"))))))
		}
		renew()
		h.releaseBy(h.first, h.log, h.log)
		for _, order := range [][]string{{nestedURL, "acme.example"}, {"acme.example", nestedURL}} {
			h.opts.State = new(gate.State)
			tracker, err := gate.NewTracker(h.opts, gate.Tracking{}, gate.Source{Name: order[0]}, gate.Source{Name: order[1]})
			testpub.WantError(t, err, "")
			for _, source := range order {
				tracker.Refresh(h.t.Context(), source)
			}
			time.Sleep(time.Minute)
			renew()
			h.wantAt(nestedURL, notes, "allowed")
			h.wantWeather("allowed")
		}
	})
}

func TestACopyThatNoListingBacksIsHeldToTheKnownKeys(t *testing.T) {
	inHistory(t, func(h *history) {
		// The publisher has only a manifest at a URL of its own, so nothing outranks a copy.
		h.put(nestedURL, string(h.first.Snapshot(naming(h.log, testpub.Manifest(h.entry(weather, "1"))))))
		h.put(home, "")
		h.wantAt(nestedURL, weather, "allowed")
		h.signer = h.newKey("thief")
		h.put(partnerRoot, string(testpub.Manifest(h.entry(weather, "1"))))
		h.wantAt(partner, weather, "key_changed")
	})
	inHistory(t, func(h *history) {
		// The listing lacks an attestation, which a thief must not add in a copy.
		h.visit()
		h.opts.Policy = h.gate("rules: [require: {attestations: [type: Review]}]").Policy
		h.signer = h.newKey("thief")
		h.put(partnerRoot, string(testpub.Manifest(h.entry(weather, "1", testpub.Attestation("Review", "data:,good", "good")))))
		h.wantAt(partner, weather, "not_published")
	})
}

func TestAKeyThatTheLockRefusesIsNotRemembered(t *testing.T) {
	inHistory(t, func(h *history) {
		h.beside = []value{h.nested()}
		h.releaseBy(h.first, h.log, h.log)
		h.pinWith(filepath.Join(h.t.TempDir(), "ard.lock"), policy.PinOptions{}, "")
		h.put(nestedURL, string(testpub.Manifest(h.newKey("thief").Sign(catalog.AICatalog, testpub.Entry(notes, "", "{}")))))
		h.wantAt("acme.example", notes, "key_changed")
		h.opts.Lock = nil
		h.wantAt("acme.example", notes, "key_changed")
	})
}
