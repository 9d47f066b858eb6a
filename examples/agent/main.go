// Agent calls a tool on the first MCP server of a domain that a policy allows.
//
//	go run ./examples/agent examples/policies/verified-only.yaml acme.example forecast
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/policy"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: agent POLICY DOMAIN TOOL")
	}
	answer, err := call(context.Background(), gate.Options{}, os.Args[1], os.Args[2], os.Args[3])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+q\n", answer)
}

func call(ctx context.Context, opts gate.Options, policyFile, domain, tool string) ([]byte, error) {
	rules, err := os.ReadFile(policyFile)
	if err != nil {
		return nil, err
	}
	if opts.Policy, err = policy.Parse(rules); err != nil {
		return nil, err
	}
	g, err := gate.New(opts)
	if err != nil {
		return nil, err
	}
	result, err := g.Resolve(ctx, domain)
	if err != nil {
		return nil, err
	}
	for _, entry := range result.Newest() {
		if entry.ReadAs == "application/mcp-server-card+json" && len(entry.Endpoints) > 0 {
			// This client cannot be led anywhere that the policy did not allow.
			client := &http.Client{Transport: result.Transport()}
			return callTool(ctx, &mcp.StreamableClientTransport{Endpoint: entry.Endpoints[0], HTTPClient: client}, tool)
		}
	}
	return nil, fmt.Errorf("no MCP server is allowed; refused: %+q", fmt.Sprint(result.Refused))
}

func callTool(ctx context.Context, server mcp.Transport, tool string) ([]byte, error) {
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, server, nil)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	answer, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool})
	if err != nil || len(answer.Content) == 0 {
		return nil, err
	}
	return answer.Content[0].MarshalJSON()
}
