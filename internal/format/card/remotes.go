package card

import (
	"net/url"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// The media types of the cards.
const (
	MCP = "application/mcp-server-card+json"
	A2A = "application/a2a-agent-card+json"
)

// A Remote is a place to connect to.
type Remote struct {
	// Type is an MCP transport, such as "streamable-http", or "".
	Type string
	URL  string
}

// Remotes returns the https endpoints in the artifact of an entry.
func Remotes(e *catalog.Entry, artifact []byte) (remotes []Remote) {
	if !e.HasType(MCP) && !e.HasType(A2A) {
		return nil
	}
	doc, err := jsondoc.Parse(artifact)
	if err != nil {
		return nil
	}
	add := func(v jsondoc.Value) {
		if r := (Remote{v.Get("type").Text(), v.Get("url").Text()}); Usable(r.URL) && !slices.Contains(remotes, r) && len(remotes) < maxRemotes {
			remotes = append(remotes, r)
		}
	}
	lists := []string{"remotes"}
	if e.HasType(A2A) {
		add(doc.Root)
		lists = []string{"supportedInterfaces", "additionalInterfaces"}
	}
	for _, list := range lists {
		for v := range doc.Root.Get(list).Elements() {
			add(v)
		}
	}
	return remotes
}

const maxRemotes = 100

// Usable reports whether s is one fixed https URL. A template is not, and
// neither is what an MCP client would fill in from its environment.
func Usable(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Scheme == "https" && u.Hostname() != "" && u.User == nil && !strings.ContainsAny(s, "{}$`\\ \"")
}
