package mediatype

import "testing"

func TestParse(t *testing.T) {
	for spelling, want := range map[string]Type{
		" Application/MCP-Server+JSON ; v=1": MCPCard,
		"application/agent-card+json":        A2ACard,
		"application/json;charset=utf-8":     JSON,
		"application/mcp-server":             "application/mcp-server",
	} {
		if got := Parse(spelling); got != want {
			t.Errorf("%q is read as %q", spelling, got)
		}
	}
}
