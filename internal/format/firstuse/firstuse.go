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

// OfListing returns the key of the record that says which entry names a server's URL, whatever its query or its name.
func OfListing(s *bare.Server) Key {
	key := placeOf(s)
	key.Variant = text.Hash(origin.Address(s.URL))
	return key
}

func placeOf(s *bare.Server) Key {
	if s.Command != nil {
		return Key{Site: origin.Site(s.Identifier), Identifier: s.Identifier}
	}
	return Key{Site: origin.Site(s.Host), Identifier: origin.Address(s.Identifier)}
}

// A Launch holds hashes of how a server that has no entry was first started.
type Launch struct {
	// Command is of its words and, if they depend on it, its folder. Settings is of the environment and the whole URL.
	Command  string `json:"command"`
	Settings string `json:"settings"`
}

// OfBare returns the key of a server that has no entry. Other settings may pick other tools,
// or hold a token that has changed, and only the user's name for the server can tell which.
// So it is a new server if its command is new, or if both its name and its settings are.
func OfBare(records map[Key]Record, s *bare.Server, launch Launch) Key {
	best, bestFit := placeOf(s), 0
	best.Variant = text.Hash(launch.Command, s.Name)
	for key, r := range records {
		fit := 0
		switch {
		case key.Identifier != best.Identifier || r.Launch.Command != launch.Command:
		case slices.Contains(r.Names, s.Name) || s.Name == "" && r.Names == nil:
			fit = 3
		case r.Launch.Settings == launch.Settings:
			fit = 2
		case s.Name == "":
			fit = 1
		}
		if fit > bestFit || fit > 0 && fit == bestFit && key.Variant < best.Variant {
			best, bestFit = key, fit
		}
	}
	return best
}

// A Record is replaced, and never edited. Its tool lists are strings, so that no
// server can nest the state's file deeper than it can be read.
type Record struct {
	Identifier string    `json:"identifier"`
	Variant    string    `json:"variant,omitempty"`
	Since      time.Time `json:"since,omitzero"`
	Launch     Launch    `json:"launch,omitzero"`
	// Names are those that the user has given the server.
	Names []string `json:"names,omitempty"`

	// Tools is the first tool list, with what review has approved since.
	Tools string `json:"tools,omitempty"`
	// Version is the one at which a package that floats is held. View is what asks npm for a newer, in Folder.
	Folder  string   `json:"folder,omitempty"`
	Version string   `json:"version,omitempty"`
	View    []string `json:"view,omitempty"`
	// Entry is the identifier of the verified entry that has named the server's URL.
	// WasUnlisted says that the server was used before that, with no such entry.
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
