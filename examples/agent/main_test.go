package main

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/verify"
)

func TestAgentCallsARealServer(t *testing.T) {
	const endpoint = "https://mcp.acme.example/weather"
	weather := mcp.NewServer(&mcp.Implementation{Name: "weather"}, nil)
	mcp.AddTool(weather, &mcp.Tool{Name: "forecast"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "snow"}}}, nil, nil
	})
	server := testpub.NewServer(t)
	// The server listens on loopback under a public name.
	options := &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true}
	server.Handle(endpoint, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return weather }, options).ServeHTTP)
	entry := testpub.Entry("urn:air:acme.example:mcp:weather", "", `{"remotes":[{"type":"streamable-http","url":"`+endpoint+`"}]}`)
	server.Put("https://acme.example/.well-known/ard.json", string(testpub.Manifest(server.Publisher("acme.example").Sign(catalog.AICatalog, entry))))
	opts := gate.Options{Verify: verify.Options{HTTPClient: server.Client()}}

	_, err := call(t.Context(), opts, "../policies/regulated-bank.yaml", "acme.example", "forecast")
	if testpub.WantError(t, err, "no MCP server is allowed"); server.Count(endpoint) != 0 {
		t.Error("a refused server was contacted")
	}
	answer, err := call(t.Context(), opts, "../policies/verified-only.yaml", "acme.example", "forecast")
	if !strings.Contains(string(answer), `"snow"`) {
		t.Errorf("the answer is %s, %v", answer, err)
	}
}
