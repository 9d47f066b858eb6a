// Ardsign signs, verifies, filters and audits manifests of Agentic Resource
// Discovery. Run "ardsign demo" for a tour, or "ardsign help" for the commands.
package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/help"
	"github.com/ardsign/ardsign/cmd/internal/heap"
	"github.com/ardsign/ardsign/internal/base/problem"
)

// interrupted is the status that a shell gives a process ended by Ctrl-C.
const interrupted = 130

// heapHeadroom is about what the largest manifest keeps live, so that no single one is slowed.
const heapHeadroom = 128 << 20

func main() {
	heap.Pace(heapHeadroom)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal stops the work cleanly; a second ends the process.
	context.AfterFunc(ctx, stop)
	os.Exit(newApp(os.Stdin, os.Stdout, os.Stderr).run(ctx, os.Args[1:]))
}

// run runs one command line, and returns its exit status.
func (a *app) run(ctx context.Context, args []string) int {
	root := rootCommand(a)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		a.say("error", "interrupted")
		return interrupted
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.report(err)
	if !a.started {
		a.say("hint", "see "+cmd.CommandPath()+" --help")
	}
	return int(problem.KindOf(err))
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "ardsign",
		Short: "Sign, verify, filter and audit ARD manifests",
		Long: `Sign, verify, filter and audit manifests of Agentic Resource Discovery.

Exit status: 0 success, 1 the answer is no, 2 wrong usage or unreadable input,
3 inconclusive.`,
		Example:       "  ardsign demo",
		SilenceUsage:  true,
		SilenceErrors: true,
		// Cobra would check the required flags only after this.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			a.started = err == nil
			return err
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	addGroup(root, "For publishers, to sign and release", append(publishCommands(a), lintCommand(a))...)
	addGroup(root, "For assessors, to speak for a publisher", endorseCommand(a))
	addGroup(root, "For users of an MCP client, to connect",
		protectCommand(a), connectCommand(a), reviewCommand(a), toolsCommand(a))
	addGroup(root, "For platform teams, to decide what may be used",
		verifyCommand(a), filterCommand(a), searchCommand(a), pinCommand(a), forgetCommand(a))
	addGroup(root, "For auditors, to see what was published and allowed",
		append(auditCommands(a), replayCommand(a), logCommand(a))...)
	root.AddCommand(demoCommand(a), versionCommand(a))
	config.Enable(root)
	addCobraCommands(root)
	help.Enable(root)
	return root
}

// addGroup lists commands in the help under the people who use them.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// addCobraCommands adds help and completion, with the examples that they lack.
func addCobraCommands(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  ardsign help log append"
		case "completion":
			cmd.Example = "  ardsign completion bash > ardsign.bash"
			for _, shell := range cmd.Commands() {
				shell.Example = "  " + shell.CommandPath() + " > ardsign." + shell.Name()
			}
		}
	}
}

// parentCommand returns a command that only holds others. Left to itself,
// cobra would answer a mistyped one with help and status 0.
func parentCommand(use, short, example string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Example: example, Args: cobra.NoArgs}
	cmd.AddCommand(children...)
	cmd.RunE = func(*cobra.Command, []string) error {
		var names []string
		for _, child := range children {
			names = append(names, child.Name())
		}
		return problem.BadInput.Errorf("%s needs a command", use).WithHint("choose from %s", strings.Join(names, ", "))
	}
	return cmd
}

// exactArgs is [cobra.ExactArgs] with a message that names the arguments.
func exactArgs(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return problem.BadInput.Errorf("%s is missing", names[len(args)])
		}
		if len(args) > len(names) {
			return problem.BadInput.Errorf("%s takes %d argument(s), but got %d", cmd.Name(), len(names), len(args))
		}
		return nil
	}
}
