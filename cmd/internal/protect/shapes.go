package protect

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/internal/base/problem"
)

const (
	byteOrderMark = "\ufeff"
	codexServers  = "mcp_servers"
)

// jsonTables are the tables in which clients keep servers. "*" is any name.
var jsonTables = [][]string{
	{"mcpServers"},                  // Claude Desktop, Claude Code, Cursor and Gemini CLI
	{"projects", "*", "mcpServers"}, // Claude Code, for one folder
	{"servers"},                     // VS Code
	{"mcp", "servers"},              // its settings
	{"settings", "mcp", "servers"},  // its workspaces
	{"mcp"},                         // opencode
}

// commandLines are the settings with which Gemini CLI starts one more server.
var commandLines = [][]string{{"mcp", "serverCommand"}, {"mcpServerCommand"}}

// findServers tells a file's syntax from its text, and returns its servers in the order of the text.
func findServers(path, text string) (*document.Syntax, []*document.Node, error) {
	for i, line := range strings.Split(text, "\n") {
		if strings.Contains(line, "\x00") || !utf8.ValidString(line) {
			return nil, nil, problem.BadInput.Errorf("line %d: not UTF-8: it may be UTF-16, or in a code page", i+1).
				WithHint("save the file as UTF-8")
		}
	}
	start := strings.TrimSpace(text)
	if start == "" {
		return nil, nil, nil
	}
	syntax, patterns := document.TOML, [][]string{{codexServers}}
	if start[0] == '{' || start[0] == '/' || strings.HasPrefix(filepath.Ext(path), ".json") {
		syntax, patterns = document.JSON, jsonTables
	}
	root, err := syntax.Open(text)
	if err != nil {
		if _, err := syntax.Open(text + "\n{}"); err == nil {
			return nil, nil, nil // all of it is commented out
		}
		return nil, nil, err
	}
	if root.Kind != document.Table {
		return nil, nil, errors.New("line 1: not a JSON object")
	}

	var servers []*document.Node
	for _, pattern := range patterns {
		for _, table := range match(root.Node, pattern) {
			if table.Kind == document.List && (syntax == document.TOML || !table.IsEmpty()) {
				return nil, nil, fmt.Errorf("line %d: %s must hold servers by name", root.Line(table), table.Name)
			}
			servers = append(servers, serversIn(table)...)
		}
	}
	// A plugin of Claude Code may have nothing but servers. A setting of an editor may just look like one.
	flat := serversIn(root.Node)
	mayBeFlat := syntax == document.JSON && !strings.HasSuffix(path, "settings.json")
	if mayBeFlat && len(servers) == 0 && (len(flat) == len(root.Children) || strings.HasSuffix(path, "mcp.json")) {
		servers = flat
	}
	for _, path := range commandLines {
		for _, n := range match(root.Node, path) {
			if syntax == document.JSON && n.Kind == document.String && !n.IsEmpty() {
				servers = append(servers, n)
			}
		}
	}
	slices.SortStableFunc(servers, document.ByPosition)
	return syntax, servers, nil
}

// match returns what a pattern leads to. Of a name that is there twice it follows both, whichever a client takes.
func match(n *document.Node, pattern []string) (found []*document.Node) {
	if len(pattern) == 0 {
		return []*document.Node{n}
	}
	for _, child := range n.Children {
		if pattern[0] == "*" || pattern[0] == child.Name {
			found = append(found, match(child, pattern[1:])...)
		}
	}
	return found
}

// serversIn leaves out settings, and what only turns another file's server on or off.
func serversIn(table *document.Node) []*document.Node {
	leadsToServer := func(n *document.Node) bool {
		isKey := n.Name == "command" || slices.Contains(urlKeys, n.Name)
		return isKey && n.Kind != document.Table && !n.IsEmpty()
	}
	return slices.DeleteFunc(slices.Clone(table.Children), func(n *document.Node) bool {
		return !slices.ContainsFunc(n.Children, leadsToServer)
	})
}
