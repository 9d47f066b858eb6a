package main

import (
	"context"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/internal/test/testsigstore"
)

func init() {
	scriptCommands["mcp-site"] = scriptMCPSite
	scriptCommands["sigstore"] = scriptSigstore
}

// The official TypeScript client can use what filter prints, whatever the shape of the card.
func TestClientsUseTheConfiguration(t *testing.T) {
	testpub.Peer(t, "node")
	_, err := os.Stat(filepath.Join(testpub.Root(t), "interop", "node_modules"))
	if err != nil && os.Getenv("ARDSIGN_TEST_PEERS") == "" {
		t.Skip("run npm ci in interop first")
	}
	testscript.Run(t, scriptParams(t, "testdata/clients"))
}

func TestEndpointsOfRealSites(t *testing.T) {
	testpub.Shared(t, "sites")
	testscript.Run(t, scriptParams(t, "testdata/sites"))
}

// mcp-site DIR serves a folder over TLS on loopback, and replaces SITE in its
// files by that origin. Its certificate goes to site.pem. Below /mcp/ and /sse/
// are MCP servers, whose tool "where" answers with the path that it was called at.
func scriptMCPSite(ts *testscript.TestScript, _ bool, args []string) {
	newServer := func(r *http.Request) *mcp.Server {
		path := r.URL.Path
		server := mcp.NewServer(&mcp.Implementation{Name: "where", Version: "1.0.0"}, nil)
		mcp.AddTool(server, &mcp.Tool{Name: "where"},
			func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: path}}}, nil, nil
			})
		return server
	}
	dir := ts.MkAbs(args[0])
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(dir)))
	mux.Handle("/mcp/", mcp.NewStreamableHTTPHandler(newServer, nil))
	mux.Handle("/sse/", mcp.NewSSEHandler(newServer, nil))
	server := httptest.NewTLSServer(mux)
	ts.Defer(server.Close)

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	ts.Check(os.WriteFile(ts.MkAbs("site.pem"), certificate, 0o600))
	files, err := os.ReadDir(dir)
	ts.Check(err)
	for _, file := range files {
		path := filepath.Join(dir, file.Name())
		ts.Check(os.WriteFile(path, []byte(strings.ReplaceAll(ts.ReadFile(path), "SITE", server.URL)), 0o600))
	}
}

// sigstore ROOT [BUNDLE SUBJECT REPOSITORY REF]... writes the trusted root of a
// new Sigstore instance, and bundles in which workflows attest to files.
func scriptSigstore(ts *testscript.TestScript, _ bool, args []string) {
	instance := testsigstore.New()
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), instance.TrustedRoot(), 0o600))
	for args = args[1:]; len(args) > 0; args = args[4:] {
		subject := catalog.Sum([]byte(ts.ReadFile(args[1])))
		bundle := instance.Attest(testsigstore.Workflow(args[2], args[3]), subject)
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), bundle, 0o600))
	}
}
