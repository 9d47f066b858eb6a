package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testmcp"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestConnectAppendsItsCallsToAnAuditLog(t *testing.T) {
	site := newRelayedSite(t)
	site.Handle(relayedURL, testmcp.New(testmcp.Sessions, relayedTools).ServeHTTP)
	site.release("1.0.0", relayedURL, relayedTools)
	path := filepath.Join(t.TempDir(), "calls.log")
	var rules []byte
	for _, tool := range []string{"forecast", "unlisted"} {
		r := site.connect(testmcp.Sessions, "--audit", path)
		r.Greet()
		r.Call(tool)
		r.stop()
		rules, _ = os.ReadFile(r.policyFile)
	}

	log, _ := os.ReadFile(path)
	var got []string
	for line := range strings.Lines(string(log)) {
		call := jsondoc.Value(strings.TrimSpace(line))
		for _, name := range []string{"caller", "entry", "version", "endpoint", "rule", "policy", "tool", "outcome"} {
			if call.Get("method").Text() == "tools/call" {
				got = append(got, call.Get(name).Text())
			}
		}
	}
	each := strings.Join([]string{userName(), relayedID, "1.0.0", relayedURL, "all", string(catalog.Sum(rules))}, " ")
	if strings.Join(got, " ") != each+" forecast ok "+each+" unlisted refused" {
		t.Errorf("the log is:\n%s", log)
	}
	if status := site.connect(testmcp.Sessions, "--audit", t.TempDir()).stop(); status == 0 {
		t.Error("connect ran without its log")
	}
}

func TestAStoredAuditLogGoesOnWithTheSameMembers(t *testing.T) {
	stored, err := os.ReadFile(filepath.Join(testpub.Root(t), "testdata", "v3", "calls.log"))
	testpub.WantError(t, err, "")
	path := filepath.Join(t.TempDir(), "calls.log")
	testpub.WantError(t, os.WriteFile(path, stored, 0o600), "")
	r := newRelayedSite(t).connect(testmcp.Sessions, "--audit", path)
	r.Greet()
	r.stop()

	log, _ := os.ReadFile(path)
	lines := json.NewDecoder(strings.NewReader(string(log)))
	var old, added map[string]any
	testpub.WantError(t, lines.Decode(&old), "")
	testpub.WantError(t, lines.Decode(&added), "")
	for name, value := range old {
		if reflect.TypeOf(added[name]) != reflect.TypeOf(value) {
			t.Errorf("%s was %v, and is %v", name, value, added[name])
		}
	}
}
