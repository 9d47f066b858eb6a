// Package firstuse is the record that a consumer's state keeps of each MCP server
// that it relays to: what was approved on first use, and what has been held back since.
package firstuse

import (
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/bare"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Key is the place of a record in the state.
type Key struct {
	// Site is what ardsign forget drops it by: a domain, or a command's identifier.
	Site string
	// Identifier is the server's. Variant tells apart the servers that share one.
	Identifier, Variant string
}

// OfEntry returns the key of a server that has an entry.
func OfEntry(identifier string, endpoints []string) Key {
	identifier = strings.Clone(identifier) // and not the manifest that it is part of
	return Key{Site: strings.Clone(identity.SiteOfEntry(identifier, endpoints)), Identifier: identifier}
}

// OfBare returns the key of a server that has none. folder is "" unless a command depends on it.
func OfBare(s *bare.Server, folder string) Key {
	if s.Command != nil {
		return Key{Site: origin.Site(s.Identifier), Identifier: s.Identifier, Variant: text.Hash(string(s.Digest()), folder)}
	}
	key := Key{Site: origin.Site(s.Host), Identifier: origin.Address(s.Identifier)}
	// A query may pick other tools, or hold a token that changes. Only the user's name for it can tell which.
	if s.Name != "" && strings.Contains(s.URL, "?") {
		key.Variant = text.Hash(s.Name)
	}
	return key
}

// A Record is replaced, and never edited. Its tool lists are strings, so that no
// server can nest the state's file deeper than it can be read.
type Record struct {
	Identifier string    `json:"identifier"`
	Variant    string    `json:"variant,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	// Names are those that the user has given the server.
	Names []string `json:"names,omitempty"`

	// Tools is the first tool list, with what review has approved since.
	Tools string `json:"tools,omitempty"`
	// Version is the one at which a package that floats is held. View is what asks npm for a newer.
	Version string   `json:"version,omitempty"`
	View    []string `json:"view,omitempty"`
	// Entry is the identifier of the verified entry that has named the server's URL.
	// WasUnlisted says that a search found none before that.
	Entry       string `json:"entry,omitempty"`
	WasUnlisted bool   `json:"wasUnlisted,omitzero"`
	// Runs is the package that an entry's card started on first use, or [Remote].
	Runs string `json:"runs,omitempty"`

	Waiting Waiting `json:"waiting,omitzero"`
	// Shown is a hash of the changes that review last showed, until they are approved.
	Shown string `json:"shown,omitempty"`
}

// Remote is what an entry runs if its card has an endpoint.
const Remote = "remote"

// Waiting is what is being held back.
type Waiting struct {
	// Tools lists the definitions and instructions that clients are not shown.
	Tools string `json:"tools,omitempty"`
	// Pin is set if Tools differs from a lock's or a publisher's list, which it then holds.
	// Hint says how such a change is accepted.
	Pin  string `json:"pin,omitempty"`
	Hint string `json:"hint,omitempty"`
	// Runs is the package that a later release would start.
	Runs string `json:"runs,omitempty"`
}

// maxNames bounds the names of one server.
const maxNames = 8

// AddName notes a name of the server, unless it is "".
func (r *Record) AddName(name string) {
	if name != "" && !slices.Contains(r.Names, name) {
		r.Names = append([]string{name}, r.Names[:min(len(r.Names), maxNames-1)]...)
	}
}

// Label returns what to call the server.
func (r Record) Label() string {
	if len(r.Names) > 0 {
		return r.Names[0]
	}
	return r.Identifier
}

// IsCalled reports whether a name is one that the user gave the server, or its identifier.
func (r Record) IsCalled(name string) bool {
	isIdentifier := origin.Address(name) == origin.Address(r.Identifier) || bare.SamePackageURL(name, r.Identifier)
	return isIdentifier || slices.Contains(r.Names, name)
}

// ReviewCommand returns the command line that reviews a server. state is the value of --state, or "".
func ReviewCommand(name, state string) string {
	command := "ardsign review " + text.ShellWord(name)
	if state != "" {
		command += " --state " + text.ShellWord(state)
	}
	return command
}
