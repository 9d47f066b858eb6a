package lock

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// A serverPin approves a server that has no entry.
type serverPin struct {
	// Command is the digest of a command's words, which may hold a secret. A URL has none.
	Command    catalog.Digest `json:"command,omitempty"`
	Identifier string         `json:"identifier"`
	// Name is for the reader, and tells apart the settings of one server.
	Name  string        `json:"name,omitempty"`
	Note  string        `json:"note,omitempty"`
	Tools jsondoc.Value `json:"tools"`
	// Version is that of the command's package.
	Version string `json:"version,omitempty"`
}

type serverKey struct {
	identifier string
	command    catalog.Digest
	name       string
}

func (pin *serverPin) key() serverKey {
	if pin.Command != "" {
		return serverKey{pin.Identifier, pin.Command, pin.Name}
	}
	return serverKey{origin.Address(pin.Identifier), "", pin.Name}
}

func pinOf(s *bare.Server) *serverPin {
	return &serverPin{Command: s.Digest(), Identifier: s.Identifier, Name: s.Name}
}

func (l *Lock) sortedServers() []*serverPin {
	return slices.SortedFunc(maps.Values(l.servers), func(a, b *serverPin) int {
		return cmp.Or(cmp.Compare(a.Identifier, b.Identifier), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Command, b.Command))
	})
}

// serverPinOf returns the approval of a server, or nil. l may be nil.
func (l *Lock) serverPinOf(s *bare.Server) *serverPin {
	if l == nil {
		return nil
	}
	wanted := pinOf(s).key()
	if pin := l.servers[wanted]; pin != nil {
		return pin
	}
	// Each person has a name of their own for a server.
	for _, pin := range l.sortedServers() {
		if pin.Command == wanted.command && pin.key().identifier == wanted.identifier {
			return pin
		}
	}
	return nil
}

// VersionOf returns the version at which a command's package was approved, or "". l may be nil.
func (l *Lock) VersionOf(s *bare.Server) string {
	return cmp.Or(l.serverPinOf(s), new(serverPin)).Version
}

// checkServer approves a server that its user typed. With a lock, it must be in the lock.
func (l *Lock) checkServer(s *bare.Server, version string) (*Approval, *Refusal) {
	pin := l.serverPinOf(s)
	switch {
	case l == nil:
	case pin == nil && s.Command != nil:
		return nil, refuse("the lock does not hold this command with these arguments", nil)
	case pin == nil:
		return nil, refuse("the lock does not hold this URL", nil)
	case pin.Version != version:
		return nil, refuse("the package is at another version than was approved", versionDiff(pin.Version, version))
	}
	return &Approval{Identifier: s.Identifier}, nil
}

func versionDiff(was, now string) []string {
	if was == now {
		return nil
	}
	return []string{"version: " + cmp.Or(was, "none") + " -> " + cmp.Or(now, "none")}
}

// ProposeServer returns the lock that follows old once a server is approved, at a
// version of its package and with a tool list. It describes the change to a reviewer.
func ProposeServer(old *Lock, s *bare.Server, version string, tools []byte, note string) (*Lock, EntryChange, error) {
	pin := pinOf(s)
	list, err := sortedTools(tools)
	if err != nil {
		return nil, EntryChange{}, err
	}
	change := EntryChange{
		Identifier: s.Identifier, Type: string(mediatype.MCPCard), Version: version,
		Status: verify.Unsigned, Kind: Changed, Tools: true,
	}
	was := old.servers[pin.key()]
	if pin.Name == "" {
		was = old.serverPinOf(s)
	}
	if was == nil {
		was, change.Kind = pin, Added
	}
	toolChanges := toolListDiff(&toolPin{List: was.Tools}, &toolPin{List: list})
	change.Diff = append(versionDiff(was.Version, version), toolChanges...)
	if change.Kind == Changed && len(change.Diff) == 0 {
		change.Kind, list = Unchanged, was.Tools
	}
	pin.Name, pin.Note, pin.Tools, pin.Version = cmp.Or(pin.Name, was.Name), cmp.Or(note, was.Note), list, version

	next := old.copyToEdit()
	next.servers[pin.key()] = pin
	return next, change, nil
}

func (r *reader) readServer(record jsondoc.Value) error {
	pin := &serverPin{}
	if err := readRecord(record.Without("tools"), pin); err != nil {
		return err
	}
	pin.Tools = record.Get("tools")
	if pin.Identifier == "" || !pin.Tools.IsObject() || bare.IsCommand(pin.Identifier) != (pin.Command != "") {
		return errors.New(`must have an identifier, "tools" and, unless it is a URL, a "command"`)
	}
	if r.servers[pin.key()] != nil {
		return errors.New(pin.Identifier + " is listed twice")
	}
	r.servers[pin.key()] = pin
	return nil
}

// forgetServers drops the servers on a site, or those with a command's identifier, and describes them.
func (l *Lock) forgetServers(site string) (lines []string) {
	for _, pin := range l.sortedServers() {
		if origin.SiteOf(pin.Identifier) == site {
			delete(l.servers, pin.key())
			lines = append(lines, "approval of "+pin.Identifier)
		}
	}
	return lines
}
