package protect

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/ardsign/ardsign/cmd/internal/protect/document"
	"github.com/ardsign/ardsign/internal/base/lazy"
)

// obstacles are the settings that connect cannot stand in for, and why.
var obstacles = []struct{ key, harmless, reason string }{
	{"headersHelper", "", "a program makes its headers"},
	{"http_headers_helper", "", "a program makes its headers"},
	{"authProviderType", "dynamic_discovery", "it signs in with Google credentials"},
	{"bearer_token", "", "Codex reads no such token"},
	{"insecure", "false", "its certificate is not checked"},
	{"tcp", "", "it is a WebSocket"},
	{"sandboxEnabled", "false", "in a sandbox, connect could remember nothing"},
	{"experimental_environment", "local", "it runs on another machine"},
	{"environment_id", "local", "it runs on another machine"},
}

// protect rewrites the entry, if that can be done without changing what it means.
func (e *entry) protect(how launch) error {
	if e.Kind == document.String {
		return errors.New("it is one line of text; move it to mcpServers, as a command and args")
	}
	if how.isShared && e.hidesProgram() {
		return errors.New("it has a PATH of its own, on which ardsign would not be found")
	}
	if err := e.checkUnambiguous(); err != nil {
		return err
	}
	for _, o := range obstacles {
		if setting := e.Get(o.key); !setting.IsEmpty() && setting.Text != o.harmless {
			return fmt.Errorf("%s (%s)", o.reason, o.key)
		}
	}
	original := e.Node
	wrap := e.wrapCommand
	if len(e.urlKeys()) > 0 {
		wrap = e.wrapURL
	}
	if err := cmp.Or(wrap(how.program), e.Err); err != nil {
		return err
	}
	if err := e.update(how); err != nil {
		return err
	}
	undone := e.clone()
	if !e.isProtected() || undone.undo() != nil || !undone.Equal(original) {
		return errors.New("--undo could not put it back as it is")
	}
	return nil
}

// connect returns the words after the program, quoted, with an address if there is one.
func (e *entry) connect(address ...string) []string {
	return slices.Concat(quoteAll("connect"), address, quoteAll("--name", e.name))
}

func quoteAll(words ...string) (quoted []string) {
	for _, word := range words {
		quoted = append(quoted, document.Quote(word))
	}
	return quoted
}

func (e *entry) wrapCommand(program string) error {
	start := append(e.connect(), document.Quote("--"))
	if e.isOpencode() {
		e.AddBefore(append(quoteAll(program), start...), "command", "0")
		return nil
	}
	command, args := e.Get("command"), e.Get("args")
	if command.Kind != document.String || args.Kind != document.List && args.Kind != document.Absent {
		return errors.New("its command is not a string, or its args are not a list")
	}
	words, err := splitCommand(command.Text)
	if err != nil {
		return err
	}
	if len(words) == 1 {
		start = append(start, e.Raw("command"))
	} else {
		start = append(start, quoteAll(words...)...)
	}

	e.Set(document.Quote(program), "command")
	switch {
	case args.Kind == document.Absent:
		e.Add(e.Member("args", document.ListOf(start...)), "command")
	case args.IsEmpty():
		// The blank tells undo that the list was there.
		e.Set("["+strings.Join(start, ", ")+" "+e.Raw("args")[1:], "args")
	default:
		e.AddBefore(start, "args", "0")
	}
	if len(words) > 1 {
		e.addVariables(nil, memo{words: len(words)}, e.clipEmpty(e.envKey()))
	}
	return nil
}

// argumentStart matches a blank before an option or a path.
var argumentStart = lazy.Regexp(` (--?\w|\.?/|\$|[A-Za-z]:\\)`)

// splitCommand takes apart a command that holds its arguments, as Cursor does. A path may hold blanks.
func splitCommand(command string) ([]string, error) {
	words := strings.Split(command, " ")
	_, missing := os.Stat(command)
	if len(words) == 1 || missing == nil || strings.ContainsAny(words[0], `/\$`) && !argumentStart().MatchString(command) {
		return []string{command}, nil
	}
	if strings.ContainsAny(command, `"';&|<>`) || slices.Contains(words, "") {
		return nil, errors.New("its command is a line for a shell; move the arguments to args")
	}
	return words, nil
}

// unwrapCommand is the opposite of wrapCommand.
func (e *entry) unwrapCommand(c call, m memo) {
	first, last := c.end+1, min(c.end+max(m.words, 1), len(c.words)-1)
	if e.isOpencode() {
		for range first {
			e.Remove("command", "0")
		}
		return
	}
	command := e.Raw(e.word(first)...)
	if last > first {
		command = document.Quote(strings.Join(c.words[first:last+1], " "))
	}
	e.Set(command, "command")

	_, end := e.Get("args", strconv.Itoa(last-1)).Range()
	_, listEnd := e.Get("args").Range()
	switch {
	case last < len(c.words)-1:
		for range last {
			e.Remove("args", "0")
		}
	case e.Err == nil && e.Source[end] == ' ':
		e.Set("["+e.Source[end+1:listEnd], "args")
	default:
		e.Remove("args")
	}
}
