// Package mediatype is the one place where media types are compared.
package mediatype

import (
	"mime"
	"strings"
)

// A Type is a media type in lower case, without parameters, and under its
// main name. Two are the same if they are ==.
type Type string

// The types that have a meaning here.
const (
	MCPCard Type = "application/mcp-server-card+json"
	A2ACard Type = "application/a2a-agent-card+json"
	Catalog Type = "application/ai-catalog+json"
	JSON    Type = "application/json"
	HTML    Type = "text/html"
)

// Parse returns the type that s spells. It fails for nothing: what is no media
// type equals none.
func Parse(s string) Type {
	if t := Type(s); t.IsCard() {
		return t // a decision asks for an entry's type many times
	}
	base, _, _ := strings.Cut(s, ";")
	switch t := Type(strings.ToLower(strings.TrimSpace(base))); t {
	case "application/mcp-server+json":
		return MCPCard
	case "application/agent-card+json":
		return A2ACard
	default:
		return t
	}
}

// IsCard reports whether t is an MCP Server Card or an A2A Agent Card.
func (t Type) IsCard() bool { return t == MCPCard || t == A2ACard }

// IsValid reports whether s has the form of a media type.
func IsValid(s string) bool {
	base, _, err := mime.ParseMediaType(s)
	return err == nil && strings.Contains(base, "/")
}
