package watch_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

// A machine runs one relay after another, on one state.
type machine struct {
	*web
	path, source, rules string
	stop                context.CancelFunc
	warnings            []string
}

func onMachine(t *testing.T, test func(*machine)) {
	inBubble(t, func(w *web) {
		m := &machine{web: w, path: filepath.Join(w.t.TempDir(), "state.json"), source: "acme.example", rules: allowAll, stop: func() {}}
		test(m)
		m.stop()
	})
}

func (m *machine) options() gate.Options {
	opts := m.gate(m.rules)
	opts.Verify.Resolver = nil // which remembers documents
	var err error
	opts.State, err = gate.OpenState(m.path)
	testpub.WantError(m.t, err, "")
	return opts
}

// restartAfter stops the relay, and starts another after a pause.
func (m *machine) restartAfter(pause time.Duration) {
	m.stop()
	m.pass(pause)
	var err error
	m.Watcher, err = watch.New(watch.Options{
		Gate: m.options(), Sources: []gate.Source{{Name: m.source}}, Tracking: gate.Tracking{Refresh: refresh},
		OnRefresh: func(_ string, r gate.Refresh) { m.warnings = append(m.warnings, r.Warnings...) },
	})
	testpub.WantError(m.t, err, "")
	var ctx context.Context
	ctx, m.stop = context.WithCancel(m.t.Context())
	go m.Run(ctx)
	<-m.Ready()
	m.pass(0)
}

func (m *machine) evidenceFiles() (paths []string) {
	_ = filepath.WalkDir(m.path+".evidence", func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func TestARestartGetsTheRestOfTheGraceAndNoMore(t *testing.T) {
	for _, c := range siteOutages() {
		onMachine(t, func(m *machine) {
			m.publish(m.entry(weather, "1", m.tools(oneTool)))
			m.restartAfter(0)
			m.put(c.url, c.page)
			graceEnd := time.Now().Add(refresh + grace)
			for range 3 {
				m.restartAfter(grace / 4)
				m.want(weather, "1")
			}
			if e := m.Verdict(weather).Entry; e == nil || len(e.ToolLists) != 1 || string(e.ToolLists[0]) != oneTool {
				t.Errorf("%s is %s: the tools are not pinned as they were", c.url, c.page)
			}
			m.pass(time.Until(graceEnd))
			m.want(weather, c.want)
			m.restartAfter(0)
			m.want(weather, c.want)
		})
	}
}

func TestAGraceRunsWhileNoRelayDoes(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.restartAfter(0)
		m.put(home, down)
		m.restartAfter(refresh + grace)
		m.want(weather, "503 manifest_unavailable")
	})
}

func TestARestartBringsBackNothingThatIsKnownToBeRefused(t *testing.T) {
	elsewhere := func(m *machine) {
		m.stop()
		g, err := gate.New(m.options())
		testpub.WantError(m.t, err, "")
		_, err = g.Resolve(m.t.Context(), m.source)
		testpub.WantError(m.t, err, "")
	}
	for name, refuse := range map[string]func(*machine){
		"a removal": func(m *machine) {
			m.publish(m.entry(notes, "1"))
			m.pass(oneRefresh)
		},
		"a removal that another process saw": func(m *machine) {
			m.publish(m.entry(notes, "1"))
			elsewhere(m)
		},
		"a key that was revoked during the outage": func(m *machine) {
			m.put(home, down)
			m.revokeKey()
			m.pass(2 * oneRefresh)
			m.put(didURL, down)
		},
		"a key that is revoked now": func(m *machine) { m.revokeKey() },
		"a new policy":              func(m *machine) { m.rules = allowAll + `deny: [{match: {identifier: ["` + weather + `"]}}]` },
		"forget": func(m *machine) {
			_, err := m.options().State.Forget(m.t.Context(), "acme.example")
			testpub.WantError(m.t, err, "")
		},
		"edited evidence": func(m *machine) {
			for _, path := range m.evidenceFiles() {
				data, err := os.ReadFile(path)
				testpub.WantError(m.t, err, "")
				edited := strings.ReplaceAll(string(data), "/weather/1", "/weather/2")
				testpub.WantError(m.t, os.WriteFile(path, []byte(edited), 0o600), "")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onMachine(t, func(m *machine) {
				m.restartAfter(0)
				m.want(weather, "1")
				refuse(m)
				m.put(home, down)
				m.restartAfter(0)
				if m.Verdict(weather).Entry != nil {
					t.Error("it is allowed")
				}
			})
		})
	}
}

func TestOnlyWhatWasStillAllowedIsRestored(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.restartAfter(0)
		// Both stay in one manifest, and only one's card is down.
		m.put(cardURL(weather, "1"), "{}")
		m.put(cardURL(notes, "1"), down)
		m.pass(oneRefresh)
		m.put(home, down)
		m.restartAfter(0)
		m.want(notes, "1")
		m.want(weather, "503 manifest_unavailable")
	})
}

func TestACopyGetsItsGraceAcrossARestart(t *testing.T) {
	for _, url := range []string{home, partnerRoot} {
		onMachine(t, func(m *machine) {
			m.source = partner
			m.put(partnerRoot, string(testpub.Manifest(m.entry(weather, "1"))))
			m.restartAfter(0)
			m.put(url, down)
			m.restartAfter(time.Minute)
			m.want(weather, "1")
		})
	}
}

func TestEvidenceDoesNotPileUp(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.restartAfter(0)
		for range 5 {
			m.publish(m.entry(weather, "1"))
			m.pass(oneRefresh)
		}
		if files := m.evidenceFiles(); len(files) != 2 {
			t.Errorf("an index and one archive are needed, and there are %q", files)
		}
		m.publish()
		m.pass(oneRefresh)
		if files := m.evidenceFiles(); len(files) != 0 {
			t.Errorf("nothing is allowed, and there are %q", files)
		}
	})
}

func TestDamagedEvidenceCostsOnlyTheGrace(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.restartAfter(0)
		for _, path := range m.evidenceFiles() {
			testpub.WantError(t, os.WriteFile(path, []byte("{"), 0o600), "")
		}
		m.restartAfter(0)
		m.want(weather, "1")
		if len(m.warnings) != 1 || !strings.Contains(m.warnings[0], "no grace across a restart") {
			t.Errorf("warnings: %q", m.warnings)
		}
		m.put(home, down)
		m.restartAfter(0)
		m.want(weather, "1")
	})
}

func TestOldEvidenceTeachesTheStateNothing(t *testing.T) {
	onMachine(t, func(m *machine) {
		m.source = partner
		m.put(partnerRoot, string(testpub.Manifest(m.entry(weather, "1"))))
		forget := func() []string {
			forgotten, err := m.options().State.Forget(m.t.Context(), "acme.example")
			testpub.WantError(t, err, "")
			return forgotten
		}
		m.restartAfter(0)
		forget()
		m.put(partnerRoot, down)
		m.put(home, down)
		m.restartAfter(0)
		if again := forget(); len(again) > 0 {
			t.Errorf("it remembers %q again", again)
		}
	})
}
