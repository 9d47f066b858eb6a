package main

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/internal/base/problem"
)

//go:embed all:demo
var demoFiles embed.FS

const (
	demoManifest = "site/.well-known/ard.json"
	demoOffline  = " --offline --map https://acme.example/=site"
)

// A demoStep is a command line, and the status that it must end with.
type demoStep struct {
	comment, line string
	status        problem.Kind
	// before changes the site by other means than ardsign.
	before func() error
}

var demoSteps = []demoStep{
	{comment: "The publisher makes a key, and a DID document that names it.",
		line: "keygen --did did:web:acme.example --key signing.key --did-doc site/.well-known/did.json"},
	{comment: "It attaches an audit report to one of its two entries.",
		line: "attest " + demoManifest + " --entry urn:air:acme.example:mcp:weather --type SOC2-Type2 --uri https://acme.example/reports/soc2.txt --offline"},
	{comment: "It signs the manifest, which pins each artifact by its digest.",
		line: "sign " + demoManifest + " --key signing.key --offline"},
	{comment: "It starts a transparency log, and records the release there.",
		line: "log init log --origin log.acme.example --log-key log.key > log.vkey"},
	{line: "log append " + demoManifest + " --log log --log-key log.key --offline"},
	{comment: "A consumer verifies the domain. Here --map stands in for the deployed site.",
		line: "verify acme.example --log-vkey log.vkey" + demoOffline},
	{comment: "Its policy asks for a SOC2 report, which the notes server lacks.",
		line: "filter acme.example --policy policy.yaml --output mcp" + demoOffline},
	{comment: "Someone edits the deployed manifest, and points the weather entry at evil.example.",
		before: demoTamper, line: "verify acme.example" + demoOffline, status: problem.Refused},
}

func demoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "demo",
		Short:   "Run the main commands on a sample site",
		Long:    "Run the main commands on a sample site in a temporary folder, without the network.",
		Example: "  ardsign demo",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return inSampleFolder(func() error {
				for _, step := range demoSteps {
					if err := step.run(cmd.Context(), a); err != nil {
						return err
					}
				}
				a.printf("# The tampering was caught, and evil.example was never contacted.")
				return nil
			})
		},
	}
}

// inSampleFolder runs do in a temporary copy of the sample files.
func inSampleFolder(do func() error) (err error) {
	home, err := os.Getwd()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "ardsign-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Chdir(home), os.RemoveAll(dir)) }()
	sample, err := fs.Sub(demoFiles, "demo")
	if err != nil {
		return err
	}
	if err := errors.Join(os.CopyFS(dir, sample), os.Chdir(dir)); err != nil {
		return err
	}
	return do()
}

func (s demoStep) run(ctx context.Context, a *app) error {
	if s.comment != "" {
		a.printf("# %s", s.comment)
	}
	if s.before != nil {
		if err := s.before(); err != nil {
			return err
		}
	}
	fmt.Fprintln(a.stdout, a.paint(yellow, "$ ardsign "+s.line))
	line, file, redirected := strings.Cut(s.line, " > ")
	var captured bytes.Buffer
	stdout := a.stdout
	if redirected {
		stdout = &captured
	}
	if status := newApp(a.stdin, stdout, a.stdout).run(ctx, strings.Fields(line)); status != int(s.status) {
		return fmt.Errorf("the demo's command ended with status %d, and should have with %d", status, s.status)
	}
	a.printf("")
	if redirected {
		return os.WriteFile(file, captured.Bytes(), 0o600)
	}
	return nil
}

func demoTamper() error {
	data, err := os.ReadFile(demoManifest)
	if err != nil {
		return err
	}
	data = bytes.Replace(data, []byte("https://acme.example/mcp/weather.json"), []byte("https://evil.example/mcp/weather.json"), 1)
	return os.WriteFile(demoManifest, data, 0o600)
}
