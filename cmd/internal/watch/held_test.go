package watch_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/policy"
)

// approveUnsigned serves one unsigned version of the weather entry, and returns options with its lock.
func (w *web) approveUnsigned(version string) gate.Options {
	w.put(home, string(testpub.Manifest(w.entry(weather, version).Without("trustManifest", "trustManifests"))))
	opts := w.gate(allowAll)
	opts.Lock = w.pin(opts, "acme.example")
	return opts
}

// process starts another watcher, which shares only the state's file with the others.
func (w *web) process(opts gate.Options, path string) *watch.Watcher {
	var err error
	opts.State, err = gate.OpenState(path)
	testpub.WantError(w.t, err, "")
	w.start(watch.Options{Gate: opts})
	return w.Watcher
}

func holdOf(watcher *watch.Watcher) *relay.Hold { return watcher.Verdict(weather).MCP().Filter.Hold }

// wantHeld checks the names of the held tools, and after a semicolon what is unseen.
func (w *web) wantHeld(watcher *watch.Watcher, want string) {
	w.t.Helper()
	got := ""
	for _, tool := range holdOf(watcher).List.Tools {
		got += tool.Name
	}
	if got += ";" + strings.Join(holdOf(watcher).Unseen, " "); got != want {
		w.t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheFirstListIsSharedAndLasts(t *testing.T) {
	inBubble(t, func(w *web) {
		path, opts := filepath.Join(w.t.TempDir(), "state.json"), w.approveUnsigned("1")
		first, second, idle := w.process(opts, path), w.process(opts, path), w.process(opts, path)
		w.wantHeld(idle, ";instructions tools prompts")
		late := holdOf(second)
		testpub.WantError(w.t, holdOf(first).Store(w.t.Context(), oneTool), "")
		w.wantHeld(first, "a;instructions prompts")
		testpub.WantError(w.t, late.Store(w.t.Context(), `{"tools":[{"name":"b"}],"prompts":[]}`), "")
		w.wantHeld(second, "a;instructions")

		filter := second.Verdict(weather).MCP().Filter
		w.pass(oneRefresh)
		w.wantHeld(idle, "a;instructions")
		if second.Verdict(weather).MCP().Filter != filter {
			w.t.Error("a refresh made another filter, so clients would be told of a change")
		}
		w.wantHeld(w.process(w.approveUnsigned("2"), path), "a;instructions")
	})
}

func TestForgettingFreesTheFirstList(t *testing.T) {
	inBubble(t, func(w *web) {
		path := filepath.Join(w.t.TempDir(), "state.json")
		running := w.process(w.approveUnsigned("1"), path)
		testpub.WantError(w.t, holdOf(running).Store(w.t.Context(), oneTool), "")
		if hint := running.Verdict(weather).MCP().Filter.Hint; !strings.HasSuffix(hint, "ardsign review "+weather) {
			w.t.Errorf("the hint is %q", hint)
		}
		state, err := gate.OpenState(path)
		testpub.WantError(w.t, err, "")
		_, err = state.Forget(w.t.Context(), "acme.example")
		testpub.WantError(w.t, err, "")
		w.pass(oneRefresh)
		w.wantHeld(running, ";instructions tools prompts")
	})
}

func TestAListThatTheStateCannotHoldStaysUnseen(t *testing.T) {
	inBubble(t, func(w *web) {
		running := w.process(w.approveUnsigned("1"), filepath.Join(w.t.TempDir(), "state.json"))
		huge := value("{}").SetText("instructions", strings.Repeat("x", 5<<20))
		testpub.WantError(w.t, holdOf(running).Store(w.t.Context(), huge), "state per publisher")
		testpub.WantError(w.t, holdOf(running).Store(w.t.Context(), `{"tools":[{}]}`), "no name")
		w.pass(oneRefresh)
		w.wantHeld(running, ";instructions tools prompts")
	})
}

func TestASignedEntryIsNotHeld(t *testing.T) {
	inBubble(t, func(w *web) {
		w.start(watch.Options{})
		if filter := w.Verdict(weather).MCP().Filter; filter != nil {
			w.t.Errorf("a signed entry has the filter %+v", filter)
		}
	})
}

func TestAnExactEntryIsHeldLikeAnUnsignedOne(t *testing.T) {
	inHistory(t, func(h *history) {
		h.pinWith(filepath.Join(h.t.TempDir(), "ard.lock"), policy.PinOptions{Exact: true}, "")
		if !slices.Contains(h.requests, endpoint(weather, "1")) {
			t.Error("pin did not ask for its tools")
		}
		h.wantHeld(h.process(h.opts, filepath.Join(h.t.TempDir(), "state.json")), ";instructions tools prompts")
	})
}

func TestOnlyConnectStartsAPackage(t *testing.T) {
	inBubble(t, func(w *web) {
		const card = `{"packages":[{"registryType":"npm","identifier":"weather","version":"1.0.0"}]}`
		w.put(home, string(testpub.Manifest(w.signer.Sign(catalog.AICatalog, testpub.Entry(weather, "", card)))))
		for _, starts := range []bool{false, true} {
			w.start(watch.Options{StartsPackages: starts})
			if allowance := w.Verdict(weather).MCP(); (allowance.Refusal == nil) != starts {
				t.Errorf("with StartsPackages %v: %+v", starts, allowance)
			}
		}
	})
}

func TestAPackageIsNotStartedBeforeItHasAVersion(t *testing.T) {
	inBubble(t, func(w *web) {
		server, err := watch.Locate(bare.FromCommand([]string{"/no/such/npx", "docs@latest"}))
		testpub.WantError(t, err, "")
		// The project had the package's program when this was approved.
		opts := w.gate(allowAll)
		opts.Lock, _, err = lock.ProposeServer(new(lock.Lock), server.Server, "", []byte(oneTool), "")
		testpub.WantError(t, err, "")
		watcher, err := watch.New(watch.Options{Gate: opts, Bare: server})
		testpub.WantError(t, err, "")
		go watcher.Run(w.t.Context())
		w.pass(0)
		if allowance := watcher.Verdict(server.Identifier).MCP(); allowance.Refusal == nil {
			t.Errorf("it starts %q", allowance.Command)
		}
	})
}
