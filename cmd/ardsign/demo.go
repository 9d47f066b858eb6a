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
	demoEntry    = "urn:air:acme.example:mcp:weather"
	demoMap      = " --map https://acme.example/=site"
	demoOffline  = " --offline" + demoMap
	demoSign     = "sign " + demoManifest + " --key signing.key --offline"
	demoAttest   = "attest " + demoManifest + " --entry " + demoEntry + " --offline"
)

// A demoStep is a command line, and the status that it must end with.
type demoStep struct {
	comment, line string
	status        problem.Kind
}

var demoSteps = []demoStep{
	{comment: "The publisher makes a key, and a DID document that names it.",
		line: "keygen --did did:web:acme.example --key signing.key --did-doc site/.well-known/did.json"},
	{comment: "On its own word, it attaches a SOC2 report and a tool list to one of its two entries.",
		line: demoAttest + " --type SOC2-Type2 --uri https://acme.example/reports/soc2.txt"},
	{line: demoAttest + " --type MCP-Tools --uri https://acme.example/mcp/weather-tools.json"},
	{comment: "It signs the manifest, which pins each artifact by its digest.", line: demoSign},
	{comment: "It starts a transparency log, and records the release there.",
		line: "log init log --origin log.acme.example --log-key log.key > log.vkey"},
	{line: "log append " + demoManifest + " --log log --log-key log.key --offline"},
	{comment: "A consumer verifies the domain. Here --map stands in for the deployed site.",
		line: "verify acme.example --log-vkey log.vkey" + demoOffline},
	{comment: "Its policy asks that the publisher lists a SOC2 report, which the notes server lacks.",
		line: "filter acme.example --policy policy.yaml --output mcp" + demoOffline},
}

func demoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Run the main commands on a sample site",
		Long: `Run the main commands on a sample site in a temporary folder. Nothing is
contacted but a sample MCP server, which the demo starts on loopback.`,
		Example: "  ardsign demo",
		Args:    exactArgs(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return inSampleFolder(func() error { return a.demo(cmd.Context()) })
		},
	}
}

func (a *app) demo(ctx context.Context) error {
	for _, step := range demoSteps {
		if err := step.run(ctx, a); err != nil {
			return err
		}
	}
	if err := a.demoTampering(ctx); err != nil {
		return err
	}
	if err := a.demoConnection(ctx); err != nil {
		return err
	}
	a.printf("# To publish your own site, start with: ardsign init DOMAIN --site DIR")
	return nil
}

// demoTampering changes the manifest, sees that refused, and puts it back.
func (a *app) demoTampering(ctx context.Context) error {
	signed, err := os.ReadFile(demoManifest)
	if err != nil {
		return err
	}
	tampered := bytes.Replace(signed, []byte("acme.example/mcp/weather.json"), []byte("evil.example/mcp/weather.json"), 1)
	if err := os.WriteFile(demoManifest, tampered, 0o600); err != nil {
		return err
	}
	step := demoStep{
		comment: "Someone points the weather entry at evil.example, which is never contacted.",
		line:    "verify acme.example" + demoOffline,
		status:  problem.Refused,
	}
	if err := step.run(ctx, a); err != nil {
		return err
	}
	return os.WriteFile(demoManifest, signed, 0o600)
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

func (s demoStep) show(a *app) {
	if s.comment != "" {
		a.printf("# %s", s.comment)
	}
	fmt.Fprintln(a.stdout, a.paint(yellow, "$ ardsign "+s.line))
}

func (s demoStep) run(ctx context.Context, a *app) error {
	s.show(a)
	line, file, isRedirected := strings.Cut(s.line, " > ")
	var captured bytes.Buffer
	stdout := a.stdout
	if isRedirected {
		stdout = &captured
	}
	status := newApp(a.stdin, stdout, a.stdout).run(ctx, strings.Fields(line))
	if status != int(s.status) {
		return fmt.Errorf("the demo's command ended with status %d, and should have with %d", status, s.status)
	}
	a.printf("")
	if isRedirected {
		return os.WriteFile(file, captured.Bytes(), 0o600)
	}
	return nil
}
