package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/cmd/internal/npm"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/firstuse"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/toollist"
)

type reviewer struct {
	*app
	statePath string
	approves  bool
	state     *gate.State
	// hasShown says that an earlier review has shown one of the changes that wait.
	hasShown bool
}

// A review is what waits of one server.
type review struct {
	key    firstuse.Key
	record firstuse.Record
	// newer is the newest version of a package that floats, or "". npmErr says why it is unknown.
	newer  string
	npmErr error
	// changes are the lines that show what waits.
	changes []string
}

func reviewCommand(a *app) *cobra.Command {
	r := &reviewer{app: a}
	cmd := &cobra.Command{
		Use:   "review [NAME]",
		Short: "Show what connect holds back, and approve it",
		Long: `Show each change that connect has kept from your client, as a diff of the text
that a model would read, and each newer version of an npx package. It starts and
contacts no server. NAME is a server's --name, or its identifier.

Exit status: 1 if anything waits, 3 if only npm could not be asked.`,
		Example: `  ardsign review
  ardsign review docs --approve`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args) },
	}
	cmd.Flags().BoolVar(&r.approves, "approve", false, "accept what is shown")
	trustflags.RegisterState(cmd.Flags(), &r.statePath)
	return cmd
}

func (r *reviewer) run(ctx context.Context, names []string) error {
	reviews, err := r.gather(ctx, names)
	if err != nil {
		return err
	}
	r.hasShown = slices.ContainsFunc(reviews, func(v *review) bool { return v.record.Shown != "" && v.changes != nil })
	var waiting, shown int
	var npmErr error
	for _, v := range reviews {
		if v.npmErr != nil {
			r.warnf("%s may have a newer version: %v", v.record.Label(), v.npmErr)
			npmErr = v.npmErr
		}
		if len(v.changes) == 0 {
			continue
		}
		shown++
		isApproved, err := r.present(ctx, v)
		if err != nil {
			return err
		}
		if !isApproved {
			waiting++
		}
	}
	switch {
	case waiting > 0:
		return exitStatus(problem.Refused)
	case npmErr != nil:
		return exitStatus(problem.Unavailable)
	case shown == 0:
		r.printf("nothing waits for review")
	}
	return nil
}

// gather returns the servers that have a name, or all, and asks npm about their packages.
func (r *reviewer) gather(ctx context.Context, names []string) (reviews []*review, err error) {
	if r.state, err = trustflags.OpenStored(r.statePath); err != nil {
		return nil, err
	}
	r.state = cmp.Or(r.state, new(gate.State))
	for key, record := range r.state.Servers() {
		if len(names) > 0 && slices.Contains(record.Names, names[0]) {
			record.Names = names // for its label
		}
		if len(names) == 0 || record.IsCalled(names[0]) {
			reviews = append(reviews, &review{key: key, record: record})
		}
	}
	if len(names) > 0 && len(reviews) == 0 {
		name := origin.HideQueries(names[0])
		return nil, problem.BadInput.Errorf("no server called %s has been used with this state", name).
			WithHint("run ardsign review with no name, and with the --state that connect has, if any")
	}
	slices.SortFunc(reviews, func(a, b *review) int {
		return cmp.Or(cmp.Compare(a.record.Label(), b.record.Label()), cmp.Compare(a.key.Variant, b.key.Variant))
	})
	parallel.Each(len(reviews), parallel.CPU(), func(i int) {
		v := reviews[i]
		if v.record.View != nil {
			v.newer, v.npmErr = npm.Newest(ctx, v.record.View, v.record.Folder)
		}
		v.changes = v.describeChanges()
	})
	return reviews, nil
}

func (v *review) describeChanges() (lines []string) {
	held, waiting := v.record, v.record.Waiting
	if v.offersVersion() {
		lines = append(lines, "version: "+held.Version+" -> "+v.newer)
	}
	if waiting.Runs != "" {
		lines = append(lines, "runs: "+held.Runs+" -> "+waiting.Runs+", on this machine")
	}
	if waiting.Tools == "" {
		return lines
	}
	// A list that cannot be read approves nothing.
	approved, _ := toollist.Parse([]byte(cmp.Or(waiting.Pin, held.Tools)))
	later, _ := toollist.Parse([]byte(waiting.Tools))
	return append(lines, toollist.Drift(approved, later)...)
}

func (v *review) offersVersion() bool { return v.newer != "" && v.newer != v.record.Version }

// present shows what waits of a server, and approves it if that is asked for and can be done here.
func (r *reviewer) present(ctx context.Context, v *review) (isApproved bool, err error) {
	label, shown := v.record.Label(), text.Hash(v.changes...)
	if label == v.record.Identifier {
		r.printf("%s", label)
	} else {
		r.printf("%s  %s", label, v.record.Identifier)
	}
	for _, line := range v.changes {
		r.printf("    %s", line)
	}

	hasChanged := false
	err = r.state.EditServer(ctx, v.key, func(stored *firstuse.Record) error {
		// A server must not slip another change in between a review and its approval.
		hasChanged = stored.Waiting != v.record.Waiting || r.hasShown && stored.Shown != shown
		stored.Shown = shown
		if !r.approves || hasChanged {
			return nil
		}
		return v.approve(stored)
	})
	isElsewhere := v.record.Waiting.Pin != ""
	switch {
	case err != nil:
		return false, err
	case r.approves && hasChanged:
		r.warnf("%s is not approved, since it has changed after your last review; read it, and approve again", label)
	case isElsewhere:
		r.notef("review cannot approve the tools of %s: %s", label, v.record.Waiting.Hint)
	case r.approves:
		r.printf("approved  %s", label)
		return true, nil
	default:
		r.notef("to accept this, run %s --approve", firstuse.ReviewCommand(label, r.statePath))
	}
	return false, nil
}

// approve accepts the changes that were shown. A newer version's own tools are reviewed once it has run.
func (v *review) approve(stored *firstuse.Record) error {
	if v.offersVersion() {
		stored.Version = v.newer
	}
	stored.Runs, stored.Waiting.Runs, stored.Shown = cmp.Or(stored.Waiting.Runs, stored.Runs), "", ""
	if stored.Waiting.Tools == "" || stored.Waiting.Pin != "" {
		return nil
	}
	tools, err := toollist.Approve([]byte(stored.Tools), []byte(stored.Waiting.Tools))
	stored.Tools, stored.Waiting.Tools = string(tools), ""
	return err
}
