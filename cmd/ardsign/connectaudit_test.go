package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/test/testmcp"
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
