package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

const (
	demoEntry = "urn:air:acme.example:weather"
	demoWidth = 120
)

// demoPublishing is what the publisher runs, and then the thief.
var demoPublishing = []string{"init acme.example --site site", "add https://" + demoServerHost + "/weather", "release"}

// A demo runs commands in the working folder. After its first failure, which stays in err, it runs and prints nothing.
type demo struct {
	*app
	server *demoServer
	err    error
}

func demoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Run the main commands on a sample site",
		Long: `Run the main commands on a sample site in a temporary folder. Nothing is
contacted but a sample MCP server, which the demo starts on loopback.`,
		Example: "  ardsign demo",
		Args:    exactArgs(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context()) },
	}
}

func (a *app) demo(ctx context.Context) (err error) {
	home, err := os.Getwd()
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "ardsign-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Chdir(home), os.RemoveAll(folder)) }()
	if err := enterProject(filepath.Join(folder, "publisher")); err != nil {
		return err
	}
	server, err := startDemoServer()
	if err != nil {
		return err
	}
	defer server.Close()
	d := &demo{app: a, server: server}
	d.play(ctx)
	return d.err
}

func (d *demo) play(ctx context.Context) {
	d.print("# These are the real commands, in a temporary folder. Flags that stand in for the deployed site are hidden.")
	d.print("# A publisher lists its MCP server, and signs it with its tools.")
	for _, line := range demoPublishing {
		d.run(ctx, line)
	}
	d.print("\n# A consumer verifies the domain, and remembers its keys.")
	d.run(ctx, "verify acme.example")

	// The thief's site is made now, since the working folder must not change under a running client.
	d.err = cmp.Or(d.err, enterProject("../thief"))
	for _, line := range demoPublishing {
		d.output(ctx, line)
	}
	d.err = cmp.Or(d.err, enterProject("../publisher"))
	d.playClient(ctx)
}

// enterProject works in a folder from now on. Its site is the deployed one.
func enterProject(folder string) error {
	return errors.Join(os.MkdirAll(filepath.Join(folder, "site"), 0o700), os.Chdir(folder))
}

// args returns a command line with those of the stand-in flags that its command takes.
func (d *demo) args(line string) []string {
	args := strings.Fields(line)
	cmd, _, _ := rootCommand(d.app).Find(args)
	for name, value := range map[string]string{
		"map":        "https://acme.example/=site",
		"connect-to": demoServerHost + "=" + d.server.address,
		"ca-cert":    demoCAFile,
		"state":      "../state.json",
		"token-dir":  "../tokens",
		"refresh":    demoRefresh.String(),
	} {
		if cmd.Flags().Lookup(name) != nil {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

// output runs a command line that must succeed, and returns what it printed.
func (d *demo) output(ctx context.Context, line string) string {
	if d.err != nil {
		return ""
	}
	var out bytes.Buffer
	if status := newApp(strings.NewReader(""), &out, &out).run(ctx, d.args(line)); status != 0 {
		d.err = fmt.Errorf("the demo's %q ended with status %d: %s", line, status, &out)
	}
	return out.String()
}

func (d *demo) run(ctx context.Context, line string) {
	d.show(line)
	d.print(d.output(ctx, line))
}

func (d *demo) show(line string) {
	if d.err == nil {
		fmt.Fprintln(d.stdout, d.paint(yellow, "$ ardsign "+line))
	}
}

// print prints lines, and folds the long ones at a space.
func (d *demo) print(lines string) {
	if d.err != nil {
		return
	}
	for line := range strings.SplitSeq(strings.TrimSuffix(lines, "\n"), "\n") {
		for len(line) > demoWidth {
			end := max(strings.LastIndex(line[:demoWidth+1], " "), demoWidth/2)
			d.printf("%s", line[:end])
			line = " " + line[end:]
		}
		d.printf("%s", line)
	}
}
