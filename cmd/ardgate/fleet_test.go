//go:build unix

package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

const (
	fleetPolicy   = "urn:air:corp.example:policy"
	fleetLock     = "urn:air:corp.example:lock"
	fleetManifest = "https://corp.example/.well-known/ard.json"
	fleetServer   = "https://acme.example/mcp"
)

// A fleet is a world in which corp.example publishes the policy and the lock. Its gates share a state.
type fleet struct {
	*world
	corp  *testpub.Signer
	state string
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{world: newWorld(t, allowAll), state: filepath.Join(t.TempDir(), "state.json")}
	f.corp = f.Publisher("corp.example")
	f.corp.IssuedAt = f.corp.IssuedAt.Add(-time.Hour)
	f.serveMCP(fleetServer, testmcp.Stateless)
	f.publish(mcpEntry(weather, fleetServer), mcpEntry(notes, fleetServer))
	return f
}

func fleetURL(content string) string {
	return "https://corp.example/" + string(catalog.Sum([]byte(content)))
}

// unsigned serves content, and returns an entry for it with a type that is not ours.
func (f *fleet) unsigned(identifier, version, content string) jsondoc.Value {
	f.Put(fleetURL(content), content)
	entry := testpub.Entry(identifier, fleetURL(content), jsondoc.Value(content))
	return entry.SetText("type", "application/yaml").SetText("version", version)
}

func (f *fleet) signed(identifier, version, content string) jsondoc.Value {
	return f.corp.Sign(catalog.AICatalog, f.unsigned(identifier, version, content))
}

func (f *fleet) lock() jsondoc.Value { return f.signed(fleetLock, "1", emptyLock(f.tb)) }

// sign returns a manifest that is newer than all before it.
func (f *fleet) sign(manifest jsondoc.Value) string {
	f.corp.IssuedAt = f.corp.IssuedAt.Add(time.Second)
	return string(f.corp.Snapshot(manifest))
}

func (f *fleet) release(entries ...jsondoc.Value) {
	f.Put(fleetManifest, f.sign(testpub.Manifest(entries...)))
}

func (f *fleet) goDown() {
	f.Handle(fleetManifest, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
}

func (f *fleet) gate(args ...string) *process {
	flags := []string{"acme.example", "--policy", fleetPolicy, "--lock", fleetLock, "--state", f.state}
	return f.start(append(flags, args...)...)
}

// wantPolicy waits until the gate answers a call to each of the two servers in some way.
func (p *process) wantPolicy(ofWeather, ofNotes string) {
	p.tb.Helper()
	eventually(p.tb, "the calls get "+ofWeather+" and "+ofNotes, func() bool {
		return p.call(weather).outcome() == ofWeather && p.call(notes).outcome() == ofNotes
	})
}

func (p *process) awaitReloadOK(want float64) {
	p.tb.Helper()
	eventually(p.tb, "ardgate_reload_ok changes", func() bool { return p.metric("ardgate_reload_ok") == want })
}

func TestPublishedPolicyIsFollowed(t *testing.T) {
	f := newFleet(t)
	g := f.gate("--upstream", "https://registry.example", "--valid-for", "14d", "--all-routes")
	g.awaitLog(`"level":"ERROR"`, "everything is denied", "corp.example")
	g.call(weather).want(t, "403 denied")
	g.do("/readyz", "").want(t, "503")
	if g.metric("ardgate_reload_ok") != 0 || f.Count(fleetServer) > 0 {
		t.Errorf("with no policy, the metrics show nothing, or the server got %d requests", f.Count(fleetServer))
	}

	// --valid-for is for the vendors.
	f.corp.ExpiresAt = time.Now().Add(24 * time.Hour)
	f.release(f.signed(fleetPolicy, "1", denyNotes), f.lock())
	g.wantPolicy("200", "403 denied")
	g.awaitLog("policy reloaded", string(catalog.Sum([]byte(denyNotes))), string(catalog.Sum([]byte(emptyLock(t)))))
	g.awaitReloadOK(1)
	g.do("/readyz", "").want(t, "200")

	// Neither a new snapshot nor an outage swaps the rules.
	f.release(f.signed(fleetPolicy, "1", denyNotes), f.lock())
	f.goDown()
	g.awaitReloadOK(0)
	f.release(f.signed(fleetPolicy, "1", denyNotes), f.lock())
	g.awaitReloadOK(1)
	if swaps := strings.Count(g.log(), "policy reloaded"); swaps != 1 {
		t.Errorf("%d swaps, want 1", swaps)
	}

	f.release(f.signed(fleetPolicy, "9", denyNotes), f.signed(fleetPolicy, "10", allowAll), f.lock())
	g.wantPolicy("200", "200")
}

// Each bad release would allow the notes. The last good one denies them, and outlasts a restart but not the grace.
func TestBadReleaseOfPolicyNeverTakesEffect(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(f *fleet, older string)
		want  string
	}{
		"down":        {func(f *fleet, _ string) { f.goDown() }, "502"},
		"rolled back": {func(f *fleet, older string) { f.Put(fleetManifest, older) }, "but corp.example signed"},
		"unsigned": {func(f *fleet, _ string) {
			f.release(f.unsigned(fleetPolicy, "3", allowAll), f.lock())
		}, "unsigned"},
		"by a stranger": {func(f *fleet, _ string) {
			f.release(f.acme.Sign(catalog.AICatalog, f.unsigned(fleetPolicy, "3", allowAll)), f.lock())
		}, "cannot speak for"},
		"unpinned": {func(f *fleet, _ string) {
			f.release(f.corp.Sign(catalog.AICatalog, f.unsigned(fleetPolicy, "3", allowAll).Without("digest")), f.lock())
		}, "digest"},
		"other bytes": {func(f *fleet, _ string) {
			entry := f.signed(fleetPolicy, "3", denyNotes+"# 3")
			f.Put(fleetURL(denyNotes+"# 3"), allowAll)
			f.release(entry, f.lock())
		}, "but the entry pins"},
		"dropped without the key": {func(f *fleet, _ string) {
			manifest := jsondoc.Value(f.sign(testpub.Manifest(f.signed(fleetPolicy, "2", denyNotes), f.lock())))
			f.Put(fleetManifest, string(manifest.Set("entries", jsondoc.Array())))
		}, "does not list it"},
		"no policy": {func(f *fleet, _ string) {
			f.release(f.signed(fleetPolicy, "3", allowAll+"denny: []"), f.lock())
		}, "denny"},
		"beside an older one": {func(f *fleet, _ string) {
			f.release(f.signed(fleetPolicy, "1", allowAll), f.signed(fleetPolicy, "3", "rules: ["), f.lock())
		}, "does not parse"},
		"beside the one in force": {func(f *fleet, _ string) {
			f.release(f.signed(fleetPolicy, "2", denyNotes), f.signed(fleetPolicy, "3", "rules: ["), f.lock())
		}, "does not parse"},
		"listed twice": {func(f *fleet, _ string) {
			f.release(f.signed(fleetPolicy, "3", allowAll), f.signed(fleetPolicy, "3.0", denyNotes), f.lock())
		}, "listed twice"},
		"with no lock": {func(f *fleet, _ string) {
			f.release(f.signed(fleetPolicy, "3", allowAll), f.signed(fleetLock, "2", "{}"))
		}, "lock, which cannot be used"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFleet(t)
			older := f.sign(testpub.Manifest(f.signed(fleetPolicy, "1", allowAll), f.lock()))
			f.release(f.signed(fleetPolicy, "2", denyNotes), f.lock())
			g := f.gate("--allow-unpinned")
			c.spoil(f, older)
			for range 2 {
				g.awaitLog(`"level":"ERROR"`, "stay in force", c.want)
				g.awaitReloadOK(0)
				g.call(weather).want(t, "200")
				g.call(notes).want(t, "403 denied")
				g.stop()
				g = f.gate("--allow-unpinned")
			}
			g.stop()

			g = f.gate("--allow-unpinned", "--grace", "1ms")
			g.wantPolicy("403 denied", "403 denied")
			f.release(f.signed(fleetPolicy, "4", allowAll), f.lock())
			g.wantPolicy("200", "200")
		})
	}
}

func TestPublishedPolicyEndsWithItsGrace(t *testing.T) {
	f := newFleet(t)
	f.release(f.signed(fleetPolicy, "1", allowAll), f.lock())
	g := f.gate("--grace", "300ms")
	g.wantPolicy("200", "200")
	f.release(f.signed(fleetPolicy, "1", allowAll), f.signed(fleetPolicy, "2", "\x1b[2J: ["), f.lock())
	g.wantPolicy("403 denied", "403 denied")
	if body := g.call(weather).body; !strings.Contains(body, "does not parse") {
		t.Errorf("the client is not told why: %s", body)
	}
	g.do("/readyz", "").want(t, "503")
}

func TestPublishedPolicyThatIsTakenBackStopsAtOnce(t *testing.T) {
	withdrawn := jsondoc.Value(`{"io.github.ardsign.withdrawn":[{"identifier":"` + fleetPolicy + `","version":"1"}]}`)
	for name, takeBack := range map[string]func(f *fleet){
		"dropped": func(f *fleet) { f.release(f.lock()) },
		"withdrawn": func(f *fleet) {
			f.Put(fleetManifest, f.sign(testpub.Manifest(f.lock()).Set("extensions", withdrawn)))
		},
		"withdrawn for a broken one": func(f *fleet) {
			manifest := testpub.Manifest(f.signed(fleetPolicy, "2", "rules: ["), f.lock())
			f.Put(fleetManifest, f.sign(manifest.Set("extensions", withdrawn)))
		},
		"key revoked": func(f *fleet) { f.Publisher("corp.example") },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.release(f.signed(fleetPolicy, "1", allowAll), f.lock())
			g := f.gate()
			g.wantPolicy("200", "200")
			takeBack(f)
			g.wantPolicy("403 denied", "403 denied")
			g.stop()
			f.gate().call(weather).want(t, "403 denied")
		})
	}
}

func TestPublishedPolicyNeedsASnapshot(t *testing.T) {
	f := newFleet(t)
	f.Put(fleetManifest, string(testpub.Manifest(f.signed(fleetPolicy, "1", allowAll), f.lock())))
	g := f.gate()
	g.call(weather).want(t, "403 denied")
	g.awaitLog("everything is denied", "snapshot")
}

// Another process has seen a newer release, so the shelved one is a rollback too.
func TestShelvedPolicyDoesNotOutlastANewerOne(t *testing.T) {
	f := newFleet(t)
	older := f.sign(testpub.Manifest(f.signed(fleetPolicy, "1", allowAll), f.lock()))
	f.Put(fleetManifest, older)
	f.gate().stop()
	f.release(f.signed(fleetPolicy, "2", denyNotes), f.lock())
	f.start("corp.example", "--state", f.state).stop()
	f.Put(fleetManifest, older)
	f.gate().call(notes).want(t, "403 denied")
}

func TestPublishedPolicyDoesNotFallBackFromANestedManifest(t *testing.T) {
	const url = "https://corp.example/nested.json"
	f := newFleet(t)
	nested := f.sign(testpub.Manifest(f.signed(fleetPolicy, "2", denyNotes)))
	f.Put(url, nested)
	link := testpub.Entry("urn:air:corp.example:nested", url, jsondoc.Value(nested)).
		SetText("type", "application/ai-catalog+json")
	f.release(f.signed(fleetPolicy, "1", allowAll), f.corp.Sign(catalog.AICatalog, link), f.lock())
	g := f.gate("--grace", "1ms")
	g.wantPolicy("200", "403 denied")
	f.Handle(url, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	g.awaitLog("everything is denied", "nested")
	g.wantPolicy("403 denied", "403 denied")
}

func TestPublishedPolicyOutlastsASiteThatHangsAtTheStart(t *testing.T) {
	f := newFleet(t)
	f.release(f.signed(fleetPolicy, "1", allowAll), f.lock())
	f.gate().stop()
	f.Handle("https://corp.example/*", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	f.Handle(fleetManifest, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	for range 2 {
		g := f.gate("--timeout", "1h")
		g.call(weather).want(t, "200")
		g.stop()
	}
}

func TestPublishedPolicyBesideALockFile(t *testing.T) {
	f := newFleet(t)
	lock := filepath.Join(t.TempDir(), "ard.lock")
	check(t, os.WriteFile(lock, []byte(emptyLock(t)), 0o600))
	f.release(f.signed(fleetPolicy, "1", allowAll))
	g := f.gate("--lock", lock)
	check(t, os.WriteFile(lock, []byte("{"), 0o600))
	g.awaitLog("stay in force", "ard.lock")
	g.wantPolicy("200", "200")

	// The broken file must not keep a replaced policy in force.
	f.release(f.signed(fleetPolicy, "2", denyNotes))
	g.wantPolicy("403 denied", "403 denied")
	check(t, os.WriteFile(lock, []byte(emptyLock(t)), 0o600))
	g.wantPolicy("200", "403 denied")
}

// With no lock beside it, nothing but its own version speaks against the older policy.
func TestPublishedPolicyDoesNotFallBackOnAFirstStart(t *testing.T) {
	f := newFleet(t)
	f.release(f.signed(fleetPolicy, "1", allowAll), f.unsigned(fleetPolicy, "2", denyNotes))
	f.start("acme.example", "--policy", fleetPolicy).call(notes).want(t, "403 denied")
}

// On a first visit, nothing but the lock tells the publisher's key from a thief's.
func TestALockFileHoldsThePolicysPublisherToItsKey(t *testing.T) {
	f := newFleet(t)
	lock := filepath.Join(t.TempDir(), "ard.lock")
	pin := func() {
		f.release(f.signed(fleetPolicy, "1", allowAll))
		opts := gate.Options{Verify: verify.Options{HTTPClient: f.Client()}}
		fresh := filepath.Join(t.TempDir(), "ard.lock")
		_, err := gate.Pin(t.Context(), opts, gate.PinOptions{Path: fresh}, gate.Source{Name: "corp.example"})
		check(t, err)
		check(t, os.Rename(fresh, lock))
	}
	pin()
	f.corp = f.Publisher("corp.example")
	f.release(f.signed(fleetPolicy, "1", allowAll))
	g := f.gate("--lock", lock)
	g.call(weather).want(t, "403 denied")
	pin()
	g.wantPolicy("200", "200")
}
