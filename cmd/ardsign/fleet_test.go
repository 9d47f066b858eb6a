package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

const (
	fleetPolicyID = "urn:air:corp.example:policy"
	fleetAllows   = `{"version":1,"rules":[{"name":"all"}]}`
	fleetDenies   = `{"version":1,"rules":[{"name":"all"}],"deny":[{"name":"recalled"}]}`
)

// newFleetSite returns a vendor, and the function by which corp.example releases a policy.
func newFleetSite(t *testing.T) (*relayedSite, func(version, content string)) {
	site := newRelayedSite(t)
	site.Handle(relayedURL, testmcp.New(testmcp.Sessions, relayedTools).ServeHTTP)
	site.release("1.0.0", relayedURL, relayedTools)
	corp := site.Publisher("corp.example")
	return site, func(version, content string) {
		entry := testpub.Entry(fleetPolicyID, "", jsondoc.Value(content)).
			SetText("type", "application/json").SetText("version", version)
		corp.IssuedAt = corp.IssuedAt.Add(time.Second)
		manifest := corp.Snapshot(testpub.Manifest(corp.Sign(catalog.AICatalog, entry)))
		site.Put("https://corp.example/.well-known/ard.json", string(manifest))
	}
}

func TestConnectFollowsAPublishedPolicy(t *testing.T) {
	site, release := newFleetSite(t)
	r := site.connect(testmcp.Sessions, "--refresh", "20ms", "--policy", fleetPolicyID)
	if got := testmcp.Summary(r.Greet()); got != "403 denied" || site.Count(relayedURL) > 0 {
		t.Errorf("got %q, after %d requests to the server", got, site.Count(relayedURL))
	}
	release("1", fleetAllows)
	r.awaitLog(t, "is allowed at")
	wantCall(t, r, "forecast", "called forecast")
	release("2", fleetDenies)
	r.awaitLog(t, "rule recalled")
	wantCall(t, r, "forecast", "403 denied")
}

// Replay has no flags for the network, so the test sets what they would.
func TestReplayTriesAPublishedPolicy(t *testing.T) {
	site, release := newFleetSite(t)
	evidence, net := filepath.Join(t.TempDir(), "evidence.zip"), site.Flags()
	var output strings.Builder
	release("1", fleetAllows)
	record := []string{"filter", "acme.example", "--policy", fleetPolicyID, "--evidence", evidence, "--state", "off"}
	if status := newApp(nil, &output, &output).run(t.Context(), append(record, net...)); status != 0 {
		t.Fatalf("status %d: %s", status, &output)
	}

	release("2", fleetDenies)
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	a := newApp(nil, &output, &output)
	root := rootCommand(a)
	a.net.ConnectTo, a.net.CACerts = net[1:2], net[3:4]
	root.SetArgs([]string{"replay", evidence, "--policy", fleetPolicyID})
	if err := root.ExecuteContext(t.Context()); err == nil || !strings.Contains(output.String(), "allow -> deny") {
		t.Errorf("%v: %s", err, &output)
	}
}

func TestADenialOfAnEntryHoldsForTheFirstCallToItsURL(t *testing.T) {
	site, release := newFleetSite(t)
	release("1", `{"version":1,"rules":[{}],"deny":[{"match":{"identifier":"`+relayedID+`"}}]}`)
	r := site.connectTo(testmcp.Sessions, relayedURL, "--policy", fleetPolicyID)
	if got := testmcp.Summary(r.Greet()); got != "403 denied" || site.Count(relayedURL) > 0 {
		t.Errorf("got %q, after %d requests to the server", got, site.Count(relayedURL))
	}
}
