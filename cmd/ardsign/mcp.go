package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/mediatype"
)

// mcpConfig is the configuration file that MCP clients share.
type mcpConfig struct {
	Servers map[string]mcpServer `json:"mcpServers"`
}

// An mcpServer is only ever an address: a card's packages, commands and
// headers would run or leak something on the user's machine.
type mcpServer struct {
	Type string `json:"type"`
	URL  string `json:"url"`
}

var notInServerName = regexp.MustCompile(`[^A-Za-z0-9_]+`)

func (a *app) mcpConfig(allowed []gate.Entry) mcpConfig {
	config := mcpConfig{Servers: map[string]mcpServer{}}
	uses := map[string]int{}
	for _, e := range allowed {
		if e.ReadAs != string(mediatype.MCPCard) {
			continue
		}
		server := pickServer(e.Interfaces)
		if server.URL == "" {
			a.warnf("%s is left out: no verified Server Card gives it a fixed https remote", e.Identifier)
			continue
		}
		base := strings.Trim(notInServerName.ReplaceAllString(strings.TrimPrefix(e.Identifier, "urn:air:"), "-"), "-")
		name := base
		for config.Servers[name].URL != "" {
			uses[base]++
			name = fmt.Sprintf("%s-%d", base, uses[base]+1)
		}
		config.Servers[name] = server
	}
	return config
}

// pickServer takes one remote, since they all offer the same tools.
func pickServer(remotes []gate.Endpoint) (server mcpServer) {
	for _, remote := range remotes {
		if remote.Transport == "streamable-http" || remote.Transport == "http" {
			return mcpServer{"http", remote.URL}
		}
		if remote.Transport == "sse" && server.URL == "" {
			server = mcpServer{"sse", remote.URL}
		}
	}
	return server
}
