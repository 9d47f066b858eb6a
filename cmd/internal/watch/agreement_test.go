package watch_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const generatedWeather, generatedNotes = "urn:air:acme.example:weather", "urn:air:acme.example:notes"

// These times keep the number of refreshes small. A step has room for one, and for its retries.
const shortRefresh, shortStep, shortGrace = 10 * time.Second, 20 * time.Second, 30 * time.Second

// allowances holds what may be connected to under acme's name, and the source that led to each.
type allowances map[string]string

func allowancesOf(entries []gate.Entry) allowances {
	allowed := allowances{}
	for _, e := range entries {
		if strings.HasPrefix(e.Identifier, "urn:air:acme.example:") {
			allowed[fmt.Sprint(e.Identifier, " ", e.Version, " ", e.Endpoints)] = e.Source
		}
	}
	return allowed
}

// without returns, in order, those that none of the others has.
func (a allowances) without(others ...allowances) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(entry string) bool {
		return slices.ContainsFunc(others, func(other allowances) bool { return other[entry] != "" })
	})
}

func (a allowances) of(identifier string) allowances {
	picked := maps.Clone(a)
	maps.DeleteFunc(picked, func(entry, _ string) bool { return !strings.HasPrefix(entry, identifier+" ") })
	return picked
}

// A consumer runs a relay in a generated world, and keeps its state in a file.
type consumer struct {
	*generated
	statePath string
	relay     *watch.Watcher
	stop      func()
}

func (c *consumer) named() (sources []gate.Source) {
	for _, name := range c.sources {
		sources = append(sources, gate.Source{Name: name})
	}
	return sources
}

func (c *consumer) withState(path string) gate.Options {
	opts := c.opts
	opts.Grace = shortGrace
	var err error
	opts.State, err = gate.OpenState(path)
	testpub.WantError(c.t, err, "")
	return opts
}

// withCopyOfState returns options that know what the relay has saved, and teach it nothing.
func (c *consumer) withCopyOfState() gate.Options {
	path := filepath.Join(c.t.TempDir(), "copy")
	saved, err := os.ReadFile(c.statePath)
	testpub.WantError(c.t, err, "")
	testpub.WantError(c.t, os.WriteFile(path, saved, 0o600), "")
	return c.withState(path)
}

func (c *consumer) watch(opts gate.Options, identifier string) (w *watch.Watcher, stop func()) {
	tracking := gate.Tracking{Identifier: identifier, Refresh: shortRefresh}
	w, err := watch.New(watch.Options{Gate: opts, Sources: c.named(), Tracking: tracking})
	testpub.WantError(c.t, err, "")
	ctx, cancel := context.WithCancel(c.t.Context())
	go w.Run(ctx)
	<-w.Ready()
	return w, func() {
		cancel()
		c.pass(0)
	}
}

func (c *consumer) restart() {
	c.stop()
	c.relay, c.stop = c.watch(c.withState(c.statePath), "")
}

// filtered returns what a gate allows in one decision.
func (c *consumer) filtered() allowances {
	g, err := gate.New(c.withCopyOfState())
	testpub.WantError(c.t, err, "")
	result, err := g.Decide(c.t.Context(), c.named()...)
	if err != nil {
		return allowances{}
	}
	return allowancesOf(result.Allowed)
}

// connected returns what a relay of the one entry allows when it starts.
func (c *consumer) connected() allowances {
	w, stop := c.watch(c.withCopyOfState(), generatedWeather)
	defer stop()
	return allowancesOf(w.Allowed()).of(generatedWeather)
}

// passWithDamagedState lets a refresh find the state file cut short.
func (c *consumer) passWithDamagedState() {
	saved, err := os.ReadFile(c.statePath)
	testpub.WantError(c.t, err, "")
	testpub.WantError(c.t, os.WriteFile(c.statePath, saved[:10], 0o600), "")
	c.pass(shortStep)
	testpub.WantError(c.t, os.WriteFile(c.statePath, saved, 0o600), "")
}

// round spoils the world in two ways, lets the relay meet that, and holds it to the gate.
func (c *consumer) round(honest allowances) (stillAllowed int) {
	before := allowancesOf(c.relay.Allowed())
	c.restore()
	edits := []string{c.attack(), c.attack()}
	event := pick(c.generated, "a refresh", "a refresh", "the grace", "a restart", "a damaged state")
	fail := func(what string, entries []string) {
		c.t.Helper()
		if len(entries) > 0 {
			c.t.Errorf("%s %q, after %s and:\n%s", what, entries, event, strings.Join(edits, "\n"))
		}
	}
	isWithdrawalServed := c.get(home) == string(c.served[home]) && slices.Contains(c.withdrawn, "acme.example:notes")

	switch event {
	case "a refresh":
		c.pass(shortStep)
	case "the grace":
		c.pass(shortStep + shortGrace)
		before = nil
	case "a restart":
		c.restart()
	case "a damaged state":
		c.passWithDamagedState()
		c.t.Logf("%s: relay %q", event, allowancesOf(c.relay.Allowed()).without())
		fail("with no state, the relay begins to allow", allowancesOf(c.relay.Allowed()).without(before))
		if isWithdrawalServed {
			fail("with no state, the relay allows the withdrawn", allowancesOf(c.relay.Allowed()).of(generatedNotes).without())
		}
		c.pass(shortStep)
	}

	relayed, filtered, connected := allowancesOf(c.relay.Allowed()), c.filtered(), c.connected()
	c.t.Logf("%s: relay %q gate %q connect %q", event, relayed.without(), filtered.without(), connected.without())
	fail("the gate allows", filtered.without(honest))
	fail("the relay allows", relayed.without(honest))
	fail("only the relay allows", relayed.without(filtered, before))
	fail("only connect allows", connected.without(filtered))
	fail("only connect refuses", filtered.of(generatedWeather).without(connected))
	// A relay that has seen the publisher's site lets no mirror stand in for it.
	maps.DeleteFunc(filtered, func(_, source string) bool { return source == mirror })
	fail("only the relay refuses", filtered.without(relayed))
	if isWithdrawalServed {
		fail("the relay allows the withdrawn", relayed.of(generatedNotes).without())
	}
	return len(relayed)
}

func (c *consumer) meetRotation(honest allowances) {
	c.rotate()
	c.pass(shortStep)
	for who, allowed := range map[string]allowances{"the gate": c.filtered(), "connect": c.connected()} {
		if stopped := honest.of(generatedWeather).without(allowed); len(stopped) > 0 {
			c.t.Errorf("after an honest rotation, %s refuses %q", who, stopped)
		}
	}
}

// The gate, a relay of all entries and a relay of one must agree, but for the
// grace. None may allow anything that the honest world does not, even once the
// site is taken over, and a rotation may stop none.
func TestNoEditOrOutageAllowsMore(t *testing.T) {
	const worlds, rounds = 24, 12
	stillAllowed := 0
	for seed := range uint64(worlds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inBubble(t, func(w *web) {
				c := &consumer{generated: generate(w, seed), stop: func() {}}
				c.statePath = filepath.Join(w.t.TempDir(), "ard.state")
				c.restore()
				c.restart()
				defer func() { c.stop() }()
				w.pass(time.Second)
				honest := c.filtered()
				if honest[generatedWeather+" 2 [https://acme.example/weather2]"] == "" {
					w.t.Fatalf("the honest world allows only %v", honest)
				}
				for round := range rounds {
					if round == rounds/2 {
						c.withdrawn = append(c.withdrawn, "acme.example:notes")
					}
					// A new release also ends a rollback that an attack has left in the state.
					if round%2 == 0 {
						c.releaseRoot()
					}
					if round%4 == 2 && c.ownLog != nil {
						c.meetRotation(honest)
					}
					stillAllowed += c.round(honest)
				}
			})
		})
	}
	if stillAllowed == 0 {
		t.Error("every attack refused everything, so nothing was tested")
	}
}
