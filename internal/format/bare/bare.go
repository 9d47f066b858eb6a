// Package bare describes an MCP server that has no entry: a URL or a command, as
// its user typed it. It gives such a server the unsigned entry that a policy judges.
// It starts nothing, makes no request and reads no file.
package bare

import (
	"cmp"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Server has either a URL or a Command. Both may hold secrets, so show only its Identifier, Name and Host.
type Server struct {
	// Identifier is the URL without its query, a package URL, or "cmd:" and the program's name.
	Identifier string
	// Name is what the user calls it, or "".
	Name string
	// Host is that of the URL, and stands for its publisher.
	Host string

	URL string
	// Secrets are the parts of the URL that are not shown: its variables' values, and its query.
	Secrets []string
	Command []string
	// Package is what the command fetches, if anything.
	Package Package
}

var variable = lazy.Regexp(`\{(\w+)\}`)

// IsURL reports whether an argument is meant as a URL.
func IsURL(typed string) bool { return strings.Contains(typed, "://") || strings.HasPrefix(typed, "{") }

// FromURL returns the server at a URL. lookup fills each {NAME} in its path or its query, or
// at its start. The identifier keeps the name in the value's place, since that may be a secret.
func FromURL(typed string, lookup func(name string) (string, bool)) (*Server, error) {
	var err error
	s := &Server{Identifier: origin.WithoutQuery(typed)}
	s.URL = variable().ReplaceAllStringFunc(typed, func(braced string) string {
		value, isSet := lookup(strings.Trim(braced, "{}"))
		if !isSet {
			err = problem.BadInput.Errorf("the URL has %s, and no environment variable has that name", braced)
		}
		s.Secrets = append(s.Secrets, value)
		return strings.ReplaceAll(value, " ", "%20")
	})
	if err != nil {
		return nil, err
	}
	s.URL, _, _ = strings.Cut(s.URL, "#")
	u, err := url.Parse(s.URL)
	if err == nil && strings.HasPrefix(typed, "{") {
		s.Identifier = origin.WithoutQuery(origin.Of(u).String() + "/" + typed)
		s.Secrets = append(s.Secrets, strings.Split(u.EscapedPath(), "/")...)
	}
	// A variable after the start must not move the host.
	isWeb := err == nil && u.Hostname() != "" && (u.Scheme == "https" || u.Scheme == "http")
	if !isWeb || u.User != nil || !origin.Among(s.URL, []string{s.Identifier}) {
		return nil, problem.BadInput.Errorf("the URL must start with https:// and a host, and have no user name or password").
			WithHint("give a credential with --header")
	}
	s.Host = origin.Host(u.Hostname())
	s.Secrets = append(s.Secrets, u.RawQuery)
	for parameter := range strings.SplitSeq(u.RawQuery, "&") {
		_, value, _ := strings.Cut(parameter, "=")
		s.Secrets = append(s.Secrets, parameter, value)
	}
	return s, nil
}

var localName = lazy.Regexp(`^[^.:]+$|\.(local|lan|internal|home\.arpa)$`)

// IsExposed reports whether a URL is plain http to a host that is not plainly on the user's own network.
func IsExposed(address string) bool {
	at, err := origin.Parse(address)
	if err != nil || origin.IsHTTPS(address) || origin.IsLoopback(at.Host()) {
		return false
	}
	if ip, err := netip.ParseAddr(at.Host()); err == nil {
		return !ip.IsPrivate() && !ip.IsUnspecified()
	}
	return !localName().MatchString(at.Host())
}

// FromCommand returns the server that a program and its arguments start.
func FromCommand(command []string) *Server {
	s := &Server{Identifier: "cmd:" + programName(command[0]), Command: command}
	if s.Package, _ = PackageOf(command); s.Package.Name != "" {
		s.Identifier = s.Package.URL()
	}
	return s
}

// IsCommand reports whether an identifier is of the kind that a command has.
func IsCommand(identifier string) bool {
	return strings.HasPrefix(identifier, "cmd:") || strings.HasPrefix(identifier, "pkg:")
}

// IsCalled reports whether a policy means the server, at a version, by an identifier.
func (s *Server) IsCalled(identifier, version string) bool {
	if s.Command == nil {
		return origin.URL(identifier) == origin.URL(s.Identifier)
	}
	isPackage := SamePackageURL(identifier, s.Identifier) || SamePackageURL(identifier, s.Identifier+"@"+version)
	return isPackage || identifier == "cmd:"+programName(s.Command[0])
}

// MayBe reports whether the server could be the one that an identifier names: its URL or its package
// is spelled otherwise, its version is not known, or a shell or a runner with unusual options may fetch it.
func (s *Server) MayBe(identifier, version string) bool {
	if s.Command == nil {
		return origin.FoldedAddress(identifier) == origin.FoldedAddress(s.URL)
	}
	if s.Package.Name == "" {
		return slices.ContainsFunc(mentionedPackages(s.Command), func(p Package) bool { return p.mayBe(identifier) })
	}
	p := s.Package
	if p.CanBeHeld() {
		p.Version = cmp.Or(version, "0.0.0") // it does not start before its version is known
	}
	return p.mayBe(identifier)
}

// Addresses returns the server's URL without its query, or the URLs among its arguments.
func (s *Server) Addresses() (addresses []string) {
	if s.Command == nil {
		return []string{s.Identifier}
	}
	for _, address := range webAddress().FindAllString(strings.Join(s.Command, " "), -1) {
		if at, err := origin.Parse(address); err == nil {
			addresses = append(addresses, at.String())
		}
	}
	return addresses
}

var webAddress = lazy.Regexp(`(?i)https?://[^\s/?#'"]+`)

// Digest returns that of the command's words, or "" for a URL.
func (s *Server) Digest() catalog.Digest {
	if s.Command == nil {
		return ""
	}
	return catalog.Sum([]byte(strings.Join(s.Command, "\x00")))
}

// DependsOnFolder reports whether the command is likely to start another server in another folder.
func (s *Server) DependsOnFolder() bool {
	if s.Package.runner != nil {
		return slices.ContainsFunc(s.Command[s.Package.at+1:], isRelativePath)
	}
	// As in "npm run", "uv run" and "python -m", which look in the project.
	return slices.Contains(s.Command, "run") || slices.Contains(s.Command, "-m") ||
		slices.ContainsFunc(s.Command, isRelativePath)
}

var relativeFile = lazy.Regexp(`^[\w.][^:=]*([/\\][^:=]*|\.[A-Za-z]+)$`)

func isRelativePath(word string) bool { return word == "." || relativeFile().MatchString(word) }

func isLocalPath(spec string) bool {
	return strings.HasPrefix(spec, ".") || strings.HasPrefix(spec, "file:") || path.IsAbs(spec)
}

// Manifest returns a manifest with the server's entry alone. version is that of its package, or "".
func (s *Server) Manifest(version string) (*catalog.Manifest, error) {
	entry := jsondoc.Absent.SetText("identifier", s.Identifier).
		SetText("displayName", s.Identifier).
		SetText("type", string(mediatype.MCPCard)).
		SetText("version", version).
		Set("data", "{}")
	return catalog.Parse([]byte(jsondoc.Absent.SetText("specVersion", "1.0").Set("entries", jsondoc.Array(entry))))
}
