package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	bareURL      = "https://mcp.acme.example/mcp"
	acmeManifest = "https://acme.example/.well-known/ard.json"
)

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

var rewrittenTools = strings.Replace(relayedTools, "Tomorrow", "Next week", 1)

// A bareSite is a publisher whose server is reached by its URL, with one state.
type bareSite struct {
	*relayedSite
	live  *testmcp.Server
	state string
}

func newBareSite(t *testing.T) *bareSite {
	s := &bareSite{newRelayedSite(t), testmcp.New(testmcp.Sessions, relayedTools), filepath.Join(t.TempDir(), "state")}
	s.signer.IssuedAt = s.signer.IssuedAt.Add(-time.Hour)
	s.Handle(bareURL, s.live.ServeHTTP)
	return s
}

func (s *bareSite) start(flags ...string) *runningConnect {
	r := s.connectTo(testmcp.Sessions, append([]string{bareURL, "--state", s.state, "--refresh", "20ms"}, flags...)...)
	r.Greet()
	return r
}

// command runs another command on the same state, and returns its exit status.
func (s *bareSite) command(args ...string) int {
	return newApp(nil, s.t.Output(), s.t.Output()).run(s.t.Context(), append(args, "--state", s.state))
}

func (s *bareSite) awaitState(want string) {
	testmcp.Eventually(s.t, "the state has "+want, func() bool {
		data, _ := os.ReadFile(s.state)
		return strings.Contains(string(data), want)
	})
}

func awaitCall(t *testing.T, r *runningConnect, tool, want string) {
	t.Helper()
	testmcp.Eventually(t, tool+" gives "+want, func() bool { return r.Call(tool) == want })
}

func TestAURLFollowsItsPublishersEntryFromThenOn(t *testing.T) {
	site := newBareSite(t)
	site.release("1.0.0", bareURL, relayedTools)
	r := site.start()
	r.Names("tools")
	r.awaitLog(t, "its publisher lists it as "+relayedID+"; its tools must match a signed or approved list")

	// A change is refused until it is signed, and then needs no review.
	site.live.SetList(rewrittenTools)
	awaitCall(t, r, "forecast", "403 tool_changed")
	if status := site.command("review", "--approve"); status != 1 {
		t.Errorf("review overrode a signed list, with status %d", status)
	}
	site.release("1.1.0", bareURL, rewrittenTools)
	awaitCall(t, r, "forecast", "called forecast")

	// The user's deny holds for the entry.
	deny := "{version: 1, rules: [{}], deny: [{match: {identifier: [" + relayedID + "]}}]}"
	testpub.WantError(t, os.WriteFile(r.policyFile, []byte(deny), 0o600), "")
	awaitCall(t, r, "forecast", "403 denied")
	r.stop()

	// A site that drops its manifest does not make the URL a bare one again.
	site.Handle(acmeManifest, http.NotFound)
	r = site.start("--grace", "0s")
	wantCall(t, r, "alerts", "503 manifest_unavailable")

	site.release("1.2.0", "https://acme.example/v2", rewrittenTools)
	awaitCall(t, r, "alerts", "403 not_published")
	withdrawn := `{"io.github.ardsign.withdrawn":[{"identifier":"` + relayedID + `"}]}`
	site.publish(testpub.Manifest().Set("extensions", jsondoc.Value(withdrawn)))
	awaitCall(t, r, "alerts", "403 withdrawn")
	r.stop()

	before := site.Count(bareURL)
	t.Setenv("OTHER_SETTING", "1")
	wantCall(t, site.start("--name", "new"), "alerts", "403 withdrawn")
	if site.Count(bareURL) > before {
		t.Error("a restart contacted the withdrawn server")
	}
}

func TestALaterSignatureDoesNotReplaceTheFirstList(t *testing.T) {
	site := newBareSite(t)
	r := site.start()
	r.Names("tools")
	site.awaitState("wasUnlisted")

	site.live.SetList(rewrittenTools)
	site.release("1.0.0", bareURL, rewrittenTools)
	r.awaitLog(t, "its publisher lists it")
	if names := r.Names("tools"); names != "alerts" {
		t.Errorf("the client sees %s", names)
	}
	if status := site.command("review", bareURL, "--approve"); status != 0 {
		t.Errorf("review exits with %d", status)
	}
	awaitCall(t, r, "forecast", "called forecast")
}

func TestOnlyItsOwnDomainCanListAURL(t *testing.T) {
	site := newBareSite(t)
	stranger := site.Publisher("cloud.example")
	card := jsondoc.Value(`{"remotes":[{"url":"` + bareURL + `"}]}`)
	entry := stranger.Sign(catalog.AICatalog, testpub.Entry("urn:air:cloud.example:mcp:a", "", card))
	site.Put("https://cloud.example/.well-known/ard.json", string(stranger.Snapshot(testpub.Manifest(entry))))
	site.publish(testpub.Manifest(entry, testpub.Entry(relayedID, "", card)))
	site.start()
	site.awaitState("wasUnlisted")
}

func TestAnUnfinishedSearchIsNoFirstFind(t *testing.T) {
	site := newBareSite(t)
	site.Handle(acmeManifest, hang)
	r := site.start("--timeout", "1h")
	r.Names("tools")
	r.stop()

	site.live.SetList(rewrittenTools)
	site.release("1.0.0", bareURL, rewrittenTools)
	r = site.start()
	r.awaitLog(t, "its publisher lists it")
	wantCall(t, r, "forecast", "403 tool_changed")
}

func TestAListedURLStartsWhileItsSiteHangs(t *testing.T) {
	site := newBareSite(t)
	site.release("1.0.0", bareURL, relayedTools)
	r := site.start("--refresh", "1h")
	r.awaitLog(t, "its publisher lists it")
	r.stop()
	site.Handle(acmeManifest, hang)
	wantCall(t, site.start("--timeout", "1h"), "forecast", "called forecast")
}

func TestAnErrorQuotesNoSecretOfTheURL(t *testing.T) {
	t.Setenv("KEY", "s3cret-of-the-path")
	site := newRelayedSite(t)
	site.Handle("https://acme.example/*", func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "there is no "+r.URL.String(), http.StatusNotFound)
	})
	r := site.connectTo(testmcp.Sessions, "https://acme.example/{KEY}/mcp?key=s3cret")
	if got := string(r.Greet().Error); !strings.Contains(got, "there is no /") || strings.Contains(got+r.log(), "s3cret") {
		t.Errorf("the error is %s", got)
	}
}

func TestTheSearchForAManifestDelaysNothing(t *testing.T) {
	site := newBareSite(t)
	site.Handle(acmeManifest, hang)
	r := site.start("--timeout", "1h")
	wantCall(t, r, "forecast", "called forecast")
	if status := r.stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestAnApprovalReachesARunningClient(t *testing.T) {
	site := newBareSite(t)
	r := site.start("--refresh", "1h", "--name", "weather")
	r.Names("tools")
	site.live.SetList(rewrittenTools)
	if names := r.Names("tools"); names != "alerts" {
		t.Errorf("the client sees %s", names)
	}
	r.Unread()
	if status := site.command("review", "weather", "--approve"); status != 0 {
		t.Errorf("review exits with %d", status)
	}
	r.Await(wire.ToolsChanged)
	awaitCall(t, r, "forecast", "called forecast")
}
