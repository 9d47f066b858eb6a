package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ardsign/ardsign/cmd/internal/publish"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/sign"
)

const passwordVariable = "ARDSIGN_PASSWORD"

func publishCommands(a *app) []*cobra.Command {
	return []*cobra.Command{
		initCommand(a), addCommand(a), releaseCommand(a), attestCommand(a), withdrawCommand(a), rotateCommand(a),
		signCommand(a), keygenCommand(a), didCommand(a),
	}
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
		return nil, problem.BadInput.Errorf("there is no terminal to ask for a password").
			WithHint("set %s", passwordVariable)
	}
	_, _ = a.stderr.Write([]byte(question))
	defer func() { _, _ = a.stderr.Write([]byte("\n")) }()
	return term.ReadPassword(int(in.Fd()))
}

// editManifest edits a manifest in place.
func (a *app) editManifest(ctx context.Context, path string, edit publish.Editor) (result sign.Result, err error) {
	err = a.editing(ctx, path, func() error {
		result, err = publish.EditFile(path, edit)
		return err
	})
	return result, err
}

// An edited is the JSON report of sign, attest and withdraw.
type edited struct {
	File    string      `json:"file"`
	Changed bool        `json:"changed"`
	Signer  string      `json:"signer"`
	Entries int         `json:"entries"`
	Made    int         `json:"signaturesMade"`
	Kept    int         `json:"signaturesKept"`
	Notes   []sign.Note `json:"notes"`
	// Changes are listed by a dry run.
	Changes []publish.Change `json:"changes,omitzero"`
	DryRun  bool             `json:"dryRun,omitzero"`
}

func reportOf(path string, r sign.Result) edited {
	return edited{
		File: path, Changed: r.Changed, Signer: r.Signer, Entries: r.Entries, Made: r.Made, Kept: r.Kept, Notes: r.Notes,
	}
}

func (a *app) printEdit(path string, r sign.Result, summary string) error {
	return a.printEdited(reportOf(path, r), summary)
}

func (a *app) printEdited(report edited, summary string) error {
	a.printNotes(report.Notes)
	if a.json {
		return a.printJSON(report)
	}
	for _, change := range report.Changes {
		a.printf("%s", change)
	}
	if !report.Changed {
		summary = "unchanged"
	}
	a.printf("%s: %s", report.File, summary)
	return nil
}

func (a *app) printNotes(notes []sign.Note) {
	for _, note := range notes {
		if note.Warning {
			a.warnf("%s", note)
		} else {
			a.notef("%s", note)
		}
	}
}
