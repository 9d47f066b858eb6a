// Package protect rewrites the configurations of MCP clients so that each server
// runs through ardsign connect, and back. It starts and contacts nothing.
//
// A rewritten server holds all that is needed to put it back, so no copy of a
// file is kept. No error or note quotes a value, since any may be a secret.
package protect

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// A Kind says how a server is reached.
type Kind string

// The kinds.
const (
	URL     Kind = "url"
	Command Kind = "command"
)

// A Server is one server of a file, as it is after the work.
type Server struct {
	File      string `json:"file"`
	Name      string `json:"name"`
	Kind      Kind   `json:"kind"`
	Protected bool   `json:"protected"`
	// Reason says why the server cannot be rewritten as asked.
	Reason string `json:"reason,omitempty"`
	// Floats names a package whose version neither the command nor connect holds.
	Floats string `json:"floats,omitempty"`

	Changed bool `json:"-"`
	// Note is what the user has yet to do for the server.
	Note string `json:"-"`
}

// Check returns the servers of a file, and changes nothing. A server counts as protected only with flags.
func Check(path string, flags ...Flag) ([]Server, error) {
	trial := launch{program: programName, isShared: IsShared(path)}
	wanted := Options{Flags: flags}.sharedLaunch(path)
	return rewrite(path, func(e *entry) error {
		if !e.isProtected() {
			return e.clone().protect(trial) // for the reason
		}
		// A project's file names a path in the project relatively.
		return e.checkFlags(flags, wanted.flags)
	})
}

// Protect has each server of a file run through connect.
func Protect(path string, opts Options) ([]Server, error) {
	how, err := opts.launchFor(path)
	if err != nil {
		return nil, err
	}
	servers, err := rewrite(path, func(e *entry) error {
		if e.isProtected() {
			return e.update(how)
		}
		return e.protect(how)
	})
	if err == nil && len(servers) > 0 && len(how.withheld) > 0 {
		err = problem.Refused.Errorf("%s is a project's file, so its servers get no %s from outside the project",
			path, strings.Join(how.withheld, " or ")).
			WithHint("keep a copy in the project, and run ardsign protect %s with that", path)
	}
	return servers, err
}

// Undo puts back each server of a file that [Protect] rewrote.
func Undo(path string) ([]Server, error) { return rewrite(path, (*entry).undo) }

// A client that is writing its file gets this many pauses, each this long.
const (
	attempts = 20
	pause    = 25 * time.Millisecond
)

// rewrite applies an edit to each server of a file. It starts again if a client writes the file meanwhile.
func rewrite(path string, edit func(*entry) error) ([]Server, error) {
	var last []byte
	for attempt := range attempts {
		old, err := limit.ClientConfig.ReadFile(path)
		if err != nil {
			return nil, err
		}
		edited, servers, err := editServers(path, string(old), edit)
		switch {
		case err != nil || len(old) == 0:
			// A file that is half written is soon different.
			if attempt > 0 && bytes.Equal(old, last) {
				return nil, err
			}
		case edited == string(old):
			return servers, nil
		default:
			if err = atomicfile.Replace(path, old, []byte(edited)); err == nil {
				return servers, nil
			}
			if !errors.Is(err, atomicfile.ErrChanged) {
				return nil, err
			}
		}
		last = old
		time.Sleep(pause)
	}
	return nil, problem.Unavailable.Errorf("%s keeps changing, so it is left as it is", path).
		WithHint("close its client, and try again")
}

// editServers returns a file's text with each server edited. One whose edit fails is left as it is.
func editServers(path, text string, edit func(*entry) error) (string, []Server, error) {
	text, hasMark := strings.CutPrefix(text, byteOrderMark)
	syntax, found, err := findServers(path, text)
	if err != nil {
		return "", nil, fmt.Errorf("%s: %w", path, err)
	}
	servers := make([]Server, len(found))
	for i, n := range slices.Backward(found) {
		// JSON may hold megabytes of other settings, so a server is cut out. TOML may spread one all over.
		start, end, table := 0, len(text), []string{codexServers, n.Name}
		if syntax == document.JSON {
			start, end = n.Range()
			table = nil
		}
		editor, err := syntax.Open(text[start:end], table...)
		if err != nil {
			return "", nil, fmt.Errorf("%s: %w", path, err)
		}
		e := &entry{Editor: editor, name: n.Name}
		edited := e.clone()
		var reason string
		err = edit(edited)
		if err != nil {
			edited, reason = e, err.Error()
		}
		servers[i] = edited.describe()
		servers[i].Protected = servers[i].Protected && !errors.Is(err, errLacksFlag)
		servers[i].File, servers[i].Reason, servers[i].Changed = path, reason, edited.Source != e.Source
		text = text[:start] + edited.Source + text[end:]
	}
	if hasMark {
		text = byteOrderMark + text
	}
	return text, servers, nil
}
