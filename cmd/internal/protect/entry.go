package protect

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/internal/base/lazy"
	"github.com/ardsign/ardsign/internal/format/bare"
)

const programName = "ardsign"

// urlKeys are the names that clients have for a server's address.
var urlKeys = []string{"url", "httpUrl", "serverUrl", "tcp"}

// An entry is the table of one server, or the string that is Gemini CLI's serverCommand.
type entry struct {
	*document.Editor
	name string
	note string
}

func (e *entry) clone() *entry {
	editor := *e.Editor
	return &entry{Editor: &editor, name: e.name}
}

func (e *entry) has(name string) bool { return e.Get(name).Kind != document.Absent }

// urlKeys returns the members that hold an address.
func (e *entry) urlKeys() []string {
	return slices.DeleteFunc(slices.Clone(urlKeys), func(key string) bool { return e.Get(key).IsEmpty() })
}

// isOpencode reports whether the entry has opencode's shape, where one list holds a command and its arguments.
func (e *entry) isOpencode() bool {
	return e.Get("command").Kind == document.List && !e.Get("command").IsEmpty() || e.Get("type").Text == "remote"
}

func (e *entry) envKey() string {
	if e.isOpencode() {
		return "environment"
	}
	return "env"
}

func (e *entry) headersKey() string {
	if e.Syntax == document.TOML {
		return "http_headers"
	}
	return "headers"
}

// words returns the program and its arguments.
func (e *entry) words() []string {
	if e.Kind == document.String {
		return []string{e.Text}
	}
	if e.isOpencode() {
		return e.Get("command").Texts()
	}
	return append([]string{e.Get("command").Text}, e.Get("args").Texts()...)
}

// word returns the path of one of the words.
func (e *entry) word(i int) []string {
	switch {
	case e.isOpencode():
		return []string{"command", strconv.Itoa(i)}
	case i == 0:
		return []string{"command"}
	}
	return []string{"args", strconv.Itoa(i - 1)}
}

// checkUnambiguous refuses an entry that two clients could read in two ways.
func (e *entry) checkUnambiguous() error {
	if name, found := e.Duplicate(); found {
		return fmt.Errorf("it has %s twice", name)
	}
	if count := len(e.urlKeys()); count > 1 || count == 1 && !e.Get("command").IsEmpty() {
		return errors.New("it has a URL beside a command or another URL")
	}
	return nil
}

// starter matches a program that starts the one named after it, and its options.
var starter = lazy.Regexp(`^(env|cmd|wsl|sh|bash|zsh|exec|go|run|-[a-z]*c|[-/][a-zA-Z]?|--|\w+=.*)$`)

// connectArguments returns what follows connect, if the entry runs that in any form.
func (e *entry) connectArguments() (arguments []string, found bool) {
	words := e.words()
	for len(words) > 0 && e.checkUnambiguous() == nil {
		first := words[0]
		switch {
		case isOwnProgram(first) && len(words) > 1 && words[1] == "connect":
			return words[2:], true
		case strings.Contains(first, " connect ") && !strings.ContainsAny(first, ";&|\n"):
			words = append(strings.Fields(first), words[1:]...) // a line for a shell
		case starter().MatchString(first) || starter().MatchString(baseName(first)):
			words = words[1:]
		default:
			return nil, false
		}
	}
	return nil, false
}

func (e *entry) isProtected() bool {
	_, found := e.connectArguments()
	return found
}

func isOwnProgram(path string) bool {
	name, _, _ := strings.Cut(baseName(path), "@")
	return name == programName || name == baseName(os.Args[0])
}

// baseName returns a program's name, from a path of any system.
func baseName(path string) string {
	name := filepath.Base(strings.ReplaceAll(path, `\`, "/"))
	return strings.TrimSuffix(strings.ToLower(name), ".exe")
}

// A call is the command line of an entry that protect wrote:
//
//	PROGRAM connect URL --name NAME [FLAG VALUE]…
//	PROGRAM connect --name NAME [FLAG VALUE]… -- COMMAND…
type call struct {
	words []string
	// The flags stand in words[start:end]. Where there is a command, it follows words[end].
	start, end int
}

func (c call) hasURL() bool { return c.start == 3 }

// values returns where each value of a flag stands.
func (c call) values(flag string) (positions []int) {
	for i := c.start; i < c.end-1; i++ {
		if c.words[i] == flag {
			positions = append(positions, i+1)
		}
	}
	return positions
}

func (e *entry) call() (c call, found bool) {
	c = call{words: e.words(), start: 2}
	if !e.isProtected() || !isOwnProgram(c.words[0]) || len(c.words) < 5 {
		return c, false
	}
	if c.words[2] != "--name" {
		c.start, c.end = 3, len(c.words)
		isURL := strings.Contains(c.words[2], "://") || filled().MatchString(c.words[2])
		return c, isURL && c.words[3] == "--name"
	}
	c.end = 4 + slices.Index(c.words[4:], "--")
	return c, c.end >= 4 && c.end < len(c.words)-1
}

func (e *entry) describe() Server {
	s := Server{Name: e.name, Kind: URL, Note: e.note}
	var command []string
	arguments, isProtected := e.connectArguments()
	if dashes := slices.Index(arguments, "--"); dashes >= 0 {
		command = arguments[dashes+1:]
	} else if !isProtected && len(e.urlKeys()) == 0 {
		command = e.words()
	}
	s.Protected = isProtected
	if len(command) == 0 {
		return s
	}
	s.Kind = Command
	if p, found := bare.PackageOf(command); found && p.Floats() && !p.CanBeHeld() {
		s.Floats = p.String()
	}
	return s
}
