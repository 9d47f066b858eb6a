package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/sign"
)

const passwordVariable = "ARDSIGN_PASSWORD"

func publishCommands(a *app) []*cobra.Command {
	return []*cobra.Command{keygenCommand(a), didCommand(a), attestCommand(a), signCommand(a)}
}

// password returns that of an encrypted key, from the environment or a prompt.
func (a *app) password() ([]byte, error) {
	if password, ok := os.LookupEnv(passwordVariable); ok {
		return []byte(password), nil
	}
	return a.prompt("Password of the key: ")
}

func (a *app) prompt(question string) ([]byte, error) {
	in, ok := a.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(in.Fd())) {
		return nil, problem.BadInput.Errorf("there is no terminal to ask for a password").WithHint("set %s", passwordVariable)
	}
	_, _ = a.stderr.Write([]byte(question))
	defer func() { _, _ = a.stderr.Write([]byte("\n")) }()
	return term.ReadPassword(int(in.Fd()))
}

// An edited is the JSON report of sign and attest.
type edited struct {
	File    string      `json:"file"`
	Changed bool        `json:"changed"`
	Signer  string      `json:"signer"`
	Entries int         `json:"entries"`
	Made    int         `json:"signaturesMade"`
	Kept    int         `json:"signaturesKept"`
	Notes   []sign.Note `json:"notes"`
}

// save writes an edited manifest over source, or to output, and reports it.
// A file that would not change is not touched.
func (a *app) save(r sign.Result, source, output, summary string) (err error) {
	path := cmp.Or(output, source)
	if path != source && path != "-" {
		old, _ := limit.Manifest.ReadFile(path) // what cannot be read is written
		r.Changed = !bytes.Equal(old, r.Text)
	}
	switch {
	case output == "-" && isTerminal(a.stdout):
		_, err = a.stdout.Write(text.SafeJSON(r.Text))
	case output == "-":
		_, err = a.stdout.Write(r.Text)
	case r.Changed:
		err = atomicfile.Write(path, r.Text)
	}
	if err != nil {
		return err
	}
	for _, note := range r.Notes {
		if note.Warning {
			a.warnf("%s", note)
		} else {
			a.notef("%s", note)
		}
	}
	switch {
	case output == "-":
	case a.json:
		return a.printJSON(edited{path, r.Changed, r.Signer, r.Entries, r.Made, r.Kept, r.Notes})
	case r.Changed:
		a.printf("%s: %s", path, summary)
	default:
		a.printf("%s: unchanged", path)
	}
	return nil
}

// inFile names the file in an error about its content, or in each that was joined.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return fmt.Errorf("%s: %w", path, err)
	}
	var errs []error
	for _, err := range joined.Unwrap() {
		errs = append(errs, inFile(path, err))
	}
	return errors.Join(errs...)
}
