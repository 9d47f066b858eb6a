package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/evidence"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// An app is one run of the command. All that it prints goes through these
// methods, which escape whatever a terminal would not show as text.
type app struct {
	stdin io.Reader
	// stderr must be safe for concurrent use, as a file is. Each line is one Write.
	stdout, stderr io.Writer
	// coloured says that stdout is a terminal whose user wants colours.
	coloured bool

	// net holds the flags that a command has registered. Its Open turns them into a client.
	net netflags.Flags
	// json is the value of --json.
	json bool
	// evidencePath is the value of --evidence, and recorder is set once the run is being recorded.
	evidencePath string
	recorder     *evidence.Recorder

	// secrets, if set, takes out of each message what may be secret in a server's URL.
	secrets *strings.Replacer

	// started says that the command line was understood.
	started bool
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	coloured := isTerminal(stdout) && os.Getenv("NO_COLOR") == ""
	return &app{stdin: stdin, stdout: stdout, stderr: stderr, coloured: coloured}
}

func (a *app) addJSONFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&a.json, "json", false, "print one JSON document")
}

// require marks flags that cmd cannot run without.
func require(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

// An exitStatus ends a command whose output has already said why.
type exitStatus problem.Kind

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// printf prints one line of results.
func (a *app) printf(format string, args ...any) {
	fmt.Fprintln(a.stdout, text.Safe(fmt.Sprintf(format, args...)))
}

// printJSON prints the one document of --json.
func (a *app) printJSON(v any) error {
	data, err := jsondoc.Pretty(v)
	if err == nil {
		_, err = a.stdout.Write(data)
	}
	return err
}

func (a *app) notef(format string, args ...any) { a.say("note", fmt.Sprintf(format, args...)) }
func (a *app) warnf(format string, args ...any) { a.say("warning", fmt.Sprintf(format, args...)) }

// report prints an error and its hint, or each of those that were joined.
func (a *app) report(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && strings.Contains(err.Error(), "\n") {
		for _, err := range joined.Unwrap() {
			a.report(err)
		}
		return
	}
	message := err.Error()
	if !a.started {
		message = strings.Join(strings.Fields(message), " ") // cobra's suggestions span lines
	}
	a.say("error", message)
	if hint := problem.HintOf(err); hint != "" {
		a.say("hint", hint)
	}
}

func (a *app) say(level, message string) {
	fmt.Fprintf(a.stderr, "ardsign: %s: %s\n", level, text.Safe(a.redact(message)))
}

func (a *app) redact(message string) string {
	if a.secrets == nil {
		return message
	}
	return a.secrets.Replace(message)
}

// The colours of paint.
const (
	red    = "31"
	green  = "32"
	yellow = "33"
)

// paint makes s safe and, on a terminal, colours it. Write the result straight to a.stdout.
func (a *app) paint(colour, s string) string {
	if !a.coloured {
		return text.Safe(s)
	}
	return "\x1b[" + colour + "m" + text.Safe(s) + "\x1b[0m"
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}
