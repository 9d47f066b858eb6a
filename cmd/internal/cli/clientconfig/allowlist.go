package clientconfig

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// managedSettings are those of Claude Code.
type managedSettings struct {
	// IsBinding keeps the client from adding its user's own list to Allowed.
	IsBinding bool            `json:"allowManagedMcpServersOnly"`
	Allowed   []allowedServer `json:"allowedMcpServers"`
}

// An allowedServer has one member. It is never a serverName, which a user can give to any server.
type allowedServer struct {
	// URL is a pattern. Command is matched word for word.
	URL     string   `json:"serverUrl,omitempty"`
	Command []string `json:"serverCommand,omitempty"`
}

// An allowlist collects the ways in which a client may reach its servers.
type allowlist struct {
	Config
	launcher Launcher
	allowed  []allowedServer
	patterns map[string]bool
}

// Allowlist returns the settings that hold a managed client to the command lines of [Connect],
// and to every endpoint of each server that needs no relay.
func Allowlist(result *gate.Result, launcher Launcher) Config {
	// An empty list allows nothing, and a null one everything.
	a := allowlist{launcher: launcher, allowed: []allowedServer{}, patterns: map[string]bool{}}
	launchErr := launcher.check()
	if launchErr != nil {
		a.warnf("the list admits no connect line: %s", problem.Describe(launchErr))
	}
	restrictionOf := restriction(result)
	for _, s := range a.servers(result) {
		reason := restrictionOf(s.Entry)
		if s.Command != nil {
			reason = s.NoEndpoint
		}
		if reason == "" {
			a.admitURLs(s)
		} else {
			a.warnf("%s gets no URL: %s", s.Identifier, reason)
		}
		if launchErr == nil {
			a.admitConnect(s)
		}
		if launchErr == nil && reason == "" {
			a.admitProtected(s)
		}
		a.askForHeaders(s.Entry, func(string) string {
			return "a user can add it only beside a URL, since the list admits no connect line with --header"
		})
	}
	a.Document = managedSettings{IsBinding: true, Allowed: a.allowed}
	a.Size = len(a.allowed)
	return a.Config
}

func (a *allowlist) admitURLs(s server) {
	for _, url := range s.Endpoints {
		pattern := patternFor(url)
		switch {
		case !isExact(url):
			a.warnf("an endpoint of %s is left out: a client would read a part of %q as a wildcard or a variable",
				s.Identifier, url)
		case !a.patterns[pattern]:
			a.patterns[pattern] = true
			a.allowed = append(a.allowed, allowedServer{URL: pattern})
		}
	}
}

func (a *allowlist) admitConnect(s server) {
	args, err := a.launcher.argsFor(s)
	if err != nil {
		a.warnf("%s gets no connect line: %s", s.Identifier, problem.Describe(err))
		return
	}
	a.admitArgs(args)
	a.warnIfLocal(s)
}

// admitProtected admits the line that protect makes of what [MCP] prints for s. That line is judged as a
// URL, and not by the rules on the entry, so it is only for a server that the client may reach by itself.
func (a *allowlist) admitProtected(s server) {
	if isExact(s.endpoint.URL) {
		a.admitArgs(slices.Concat([]string{"connect", s.endpoint.URL, "--name", s.name}, a.launcher.ProtectFlags))
	}
}

func (a *allowlist) admitArgs(args []string) {
	command := append([]string{a.launcher.Program}, args...)
	a.allowed = append(a.allowed, allowedServer{Command: command})
}

// isExact reports whether a URL stands for itself alone. A client reads * as a wildcard,
// and connect fills {NAME} from an environment that the user sets.
func isExact(url string) bool { return isLiteral(url) && !strings.ContainsAny(url, "*{") }

// patternFor gives a URL without a path the path "/", since a pattern that has
// none matches every path of its host.
func patternFor(url string) string {
	hostStart := strings.Index(url, "://") + len("://")
	hostEnd := len(url)
	if i := strings.IndexAny(url[hostStart:], "/?#"); i >= 0 {
		hostEnd = hostStart + i
	}
	return url[:hostEnd] + "/" + strings.TrimPrefix(url[hostEnd:], "/")
}
