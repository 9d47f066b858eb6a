package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/cli/config"
	"github.com/ardsign/ardsign/cmd/internal/cli/netflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/trustflags"
	"github.com/ardsign/ardsign/cmd/internal/cli/version"
	"github.com/ardsign/ardsign/cmd/internal/evidence"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/policy"
)

// A replayRun decides again from one file of evidence.
type replayRun struct {
	*app
	path, policy string
	file         *evidence.File
}

const whatEvidenceProves = "signatures and log proofs were checked again, and stand by themselves; " +
	"the time, the DID documents and all else that was read are the recorder's word"

func replayCommand(a *app) *cobra.Command {
	r := &replayRun{app: a}
	cmd := &cobra.Command{
		Use:   "replay FILE",
		Short: "Decide again from a file of evidence, with no network",
		Long: `Run the verify, filter or history that wrote FILE with --evidence again, from
that file alone and as of its time. Signatures and log proofs are checked again,
and stand by themselves. The time and the DID documents are the recorder's word.
With --policy, list whose decision another policy would change.

Exit status: 0 if the report is the same, 1 if it is not or if a decision would
change, 2 if the file is damaged.`,
		Example: `  ardsign replay evidence.zip
  ardsign replay evidence.zip --policy policy.yaml`,
		Args: exactArgs("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			r.path = args[0]
			return r.run(cmd.Context(), cmd.Root())
		},
	}
	netflags.NonEmptyVar(cmd.Flags(), &r.policy, "policy", "try this policy, a file or a published entry: `FILE|ID`")
	a.addJSONFlag(cmd)
	config.Skip(cmd, "policy") // a team's policy is no request for a trial
	return cmd
}

func (r *replayRun) run(ctx context.Context, root *cobra.Command) error {
	opened, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer opened.Close()
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	if r.file, err = evidence.Open(opened, info.Size()); err != nil {
		return r.damaged(err)
	}
	recorded, _, err := root.Find([]string{string(r.file.Command)})
	if err != nil {
		return err
	}
	config.SpellFor(recorded) // its report names flags
	r.net.At = r.file.At
	r.introduce()

	switch {
	case r.policy != "" && r.file.Command != evidence.Filter:
		return problem.BadInput.Errorf("%s is of %s, which applies no policy", r.path, r.file.Command).
			WithHint("record one with ardsign filter --evidence")
	case r.policy != "":
		return r.tryPolicy(ctx)
	case r.file.Command == evidence.History:
		return r.replayHistory(ctx)
	}
	return r.replayDecision(ctx)
}

// damaged is for whatever keeps the file from being run, since that worked when it was recorded.
func (r *replayRun) damaged(err error) error {
	return problem.BadInput.Errorf("%s is damaged: %s", r.path, err.Error()).
		WithHint("get the file again, as it was written")
}

func (r *replayRun) introduce() {
	f := r.file
	r.notef("%s is %s, of ardsign %s at %s", r.path, f.Digest, f.Command, text.Time(f.Recorded))
	r.notef(whatEvidenceProves)
	if f.FromFiles {
		r.warnf("it was recorded with --offline, --map or --did-doc, so it may not show what any site served")
	}
}

// decide runs the recorded verify or filter, under another policy if that is not nil.
func (r *replayRun) decide(ctx context.Context, answers *fetch.Replay, other *policy.Policy) (*gate.Result, error) {
	opts, err := recordedOptions(ctx, r.file)
	if err != nil {
		return nil, err
	}
	sources, err := recordedSources(r.file)
	if err != nil {
		return nil, err
	}
	ctx = answers.Begin(ctx)
	if r.file.Command == evidence.Verify {
		report, err := gate.Verify(ctx, opts, sources...)
		return &gate.Result{Report: report}, err
	}
	opts.Policy = cmp.Or(other, opts.Policy)
	opts.Keep = keeps(r.file.Output, opts.Policy)
	g, err := gate.New(opts)
	if err != nil {
		return nil, err
	}
	result, err := g.Decide(ctx, sources...)
	return result, cmp.Or(err, ctx.Err())
}

// decideAsRecorded returns the result, the JSON of its report, and an error if that is not the recorded one.
func (r *replayRun) decideAsRecorded(ctx context.Context) (*gate.Result, []byte, error) {
	answers := r.file.Answers()
	result, err := r.decide(ctx, answers, nil)
	if err != nil {
		return nil, nil, r.damaged(err)
	}
	r.ownReport(result.Report)
	var printed bytes.Buffer
	if err := result.Report.WriteJSON(&printed); err != nil {
		return nil, nil, err
	}
	return result, printed.Bytes(), r.compare(printed.Bytes(), answers)
}

func (r *replayRun) replayDecision(ctx context.Context) error {
	result, printed, mismatch := r.decideAsRecorded(ctx)
	if result == nil {
		return mismatch
	}
	r.presentReport(result.Report)
	var err error
	switch {
	case r.json:
		_, err = r.stdout.Write(printed)
	case r.file.Command == evidence.Verify:
		err = r.printVerdicts(result.Report)
	default:
		err = r.printDecisions(result, r.stdout)
	}
	return r.conclude(cmp.Or(err, mismatch))
}

func (r *replayRun) replayHistory(ctx context.Context) error {
	answers, run, host := r.file.Answers(), recordedHistory(r.app, r.file), r.file.Sources[0].Name
	ctx = answers.Begin(ctx)
	if err := run.begin(ctx, host); err != nil {
		return r.damaged(err)
	}
	h, err := readHistory(ctx, run.auditor, host, run.at, run.url)
	run.bar.stop()
	if err != nil {
		return r.damaged(err)
	}
	printed, err := jsondoc.Pretty(h)
	if err != nil {
		return err
	}
	mismatch := r.compare(printed, answers)
	return r.conclude(cmp.Or(run.printHistory(h), mismatch))
}

func (r *replayRun) conclude(err error) error {
	if err == nil {
		r.notef("the report is the same as the recorded one")
	}
	return err
}

// maxDifferences bounds the lines that show how a report differs.
const maxDifferences = 20

// compare returns an error if a report is not the recorded one.
func (r *replayRun) compare(printed []byte, answers *fetch.Replay) error {
	c, err := r.file.Compare(printed)
	switch {
	case err != nil:
		return r.damaged(err)
	case len(c.Changes) == 0:
		return nil
	case c.IsWordingOnly && r.file.Tool != version.String():
		r.notef("ardsign %s recorded it, so the wording of messages is not compared", r.file.Tool)
		return nil
	case c.IsWordingOnly && answers.HasMissed():
		r.notef("the recorded run gave up before some request, so the wording of messages is not compared")
		return nil
	}
	var lines []string
	for _, change := range c.Changes[:min(len(c.Changes), maxDifferences)] {
		lines = append(lines, change.String())
	}
	r.warnf("from the recorded report to the one that follows from the evidence:")
	r.printDiff(lines)
	return problem.Refused.Errorf("the report in %s does not follow from its evidence", r.path)
}

// readPolicy returns that of --policy. A published one is the present one, whenever the evidence was recorded.
func (r *replayRun) readPolicy(ctx context.Context) (*policy.Policy, error) {
	if !identity.IsURN(r.policy) {
		return limit.ParseFile(limit.Policy, r.policy, policy.Parse)
	}
	trust, net := trustflags.Flags{Policy: r.policy}, r.net
	net.At = ""
	opts, err := trust.Options(ctx, &net, func(message string) { r.warnf("%s", message) })
	return opts.Policy, err
}

// tryPolicy lists whose decision another policy would change.
func (r *replayRun) tryPolicy(ctx context.Context) error {
	other, err := r.readPolicy(ctx)
	if err != nil {
		return err
	}
	before, _, err := r.decideAsRecorded(ctx)
	if err != nil {
		return err
	}
	result, err := r.decide(ctx, r.file.Answers(), other)
	if err != nil {
		return err
	}
	after := result.Report
	r.presentReport(after)

	changes, unread := evidence.Changes(before.Report, after), evidence.Unread(after)
	if r.json {
		err = r.printJSON(policyTrial{after.Time, after.Policy, after.Warnings, unread, changes})
	} else {
		err = r.printChanges(changes, unread)
	}
	if err == nil && len(changes) > 0 {
		return exitStatus(problem.Refused)
	}
	return err
}

// A policyTrial is the JSON of replay --policy.
type policyTrial struct {
	Time     time.Time         `json:"time"`
	Policy   catalog.Digest    `json:"policy"`
	Warnings []string          `json:"warnings"`
	Unread   []string          `json:"unread"`
	Changes  []evidence.Change `json:"changes"`
}

func (r *replayRun) printChanges(changes []evidence.Change, unread []string) error {
	t := table{r.app, bufio.NewWriter(r.stdout), len("unknown -> allow") + 2}
	colours := map[evidence.Outcome]string{evidence.Allow: green, evidence.Deny: red, evidence.Unknown: yellow}
	for _, c := range changes {
		name := strings.TrimSpace(c.Identifier + " " + c.Version)
		t.row(colours[c.After], fmt.Sprintf("%s -> %s", c.Before, c.After), name, "")
		for _, f := range c.Failures {
			t.detail(f.String())
		}
		switch {
		case c.After == evidence.Unknown:
			t.detail("the evidence lacks what this policy needs; run ardsign filter with it to see")
		case c.Rule == "":
			t.detail("the manifest that lists it is no longer opened")
		case c.Exception != "":
			t.detail(allowedByException(c.Exception))
		}
		if len(c.Hides) > 0 {
			t.detail("it loses the tools " + strings.Join(c.Hides, ", "))
		}
		if len(c.Shows) > 0 {
			t.detail("it gains the tools " + strings.Join(c.Shows, ", "))
		}
		if c.ToolRules && len(c.Hides)+len(c.Shows) == 0 {
			t.detail("the rules on its tools change")
		}
	}
	t.line(text.Count(len(changes), "decision", "decisions") + " would change")
	if len(unread) > 0 {
		t.line("nothing is known of the entries of " + strings.Join(unread, ", ") + ", which could not be read then")
	}
	return t.out.Flush()
}
