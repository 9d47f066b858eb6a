package main

import (
	"bytes"
	"errors"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

type pinner struct {
	consumer
	path    string
	entries []string
}

// A pinned is one line of pin's result.
type pinned struct {
	Identifier string        `json:"identifier"`
	Status     verify.Status `json:"status"`
	Signer     string        `json:"signer,omitempty"`
	// Unpinned says that the entry is approved without its artifact.
	Unpinned bool `json:"unpinned,omitzero"`
	// Diff is what the approval changes.
	Diff []string `json:"diff,omitempty"`
}

func pinCommand(a *app) *cobra.Command {
	p := &pinner{consumer: consumer{app: a}}
	cmd := &cobra.Command{
		Use:   "pin SOURCE --lock FILE",
		Short: "Approve unsigned entries, and publishers' keys, as they are now",
		Long: `Record in a lock file each unsigned entry with its artifact, and the keys of
each signed one. With --lock, filter and search then let such an unsigned entry
stand in for a verified one, and deny any change until it is pinned again.

` + sourceHelp,
		Example: "  ardsign pin acme.example --lock ard.lock --entry urn:air:acme.example:mcp:weather",
		Args:    exactArgs("SOURCE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			lock, err := limit.ParseFile(limit.Lock, p.path, policy.ParseLock)
			if errors.Is(err, fs.ErrNotExist) {
				lock = &policy.Lock{}
			} else if err != nil {
				return err
			}
			opts, err := p.options()
			if err != nil {
				return err
			}
			opts.Lock = lock
			sources, err := p.readSources(cmd.Context(), args)
			if err != nil {
				return err
			}
			inputs, warnings, err := gate.ToApprove(cmd.Context(), opts, p.entries, sources...)
			if err != nil {
				return err
			}
			return p.approve(lock, inputs, warnings)
		},
	}
	cmd.Flags().StringVar(&p.path, "lock", "", "the lock `FILE`, which is made if it does not exist")
	cmd.Flags().StringArrayVar(&p.entries, "entry", nil, "approve only the entry with this `ID`")
	p.addProofFlag(cmd)
	p.addFlags(cmd)
	require(cmd, "lock")
	return cmd
}

func (p *pinner) approve(lock *policy.Lock, inputs []policy.Input, warnings []string) error {
	for _, warning := range warnings {
		p.warnf("%s", warning)
	}
	var result []pinned
	for _, in := range inputs {
		result = append(result, pinned{
			Identifier: in.Entry.Claimed().Identifier(), Status: in.Entry.Verdict().Status, Signer: in.Entry.Signer(),
			Unpinned: in.Artifact != nil && in.Artifact.Err != nil, Diff: lock.Diff(in),
		})
	}
	for _, id := range p.entries {
		if !slices.ContainsFunc(result, func(r pinned) bool { return r.Identifier == id }) {
			return problem.BadInput.Errorf("there is no entry %s to pin", id).WithHint("ardsign verify lists the entries; for a nested manifest, pin those in it")
		}
	}
	if len(inputs) == 0 {
		return problem.Refused.Errorf("there are no entries to pin")
	}
	before, _ := lock.Marshal() // it has just been read
	if err := lock.Approve(inputs...); err != nil {
		p.report(err)
		p.notef("%s is unchanged; --entry approves some entries only", p.path)
		return exitStatus(problem.KindOf(err))
	}
	after, err := lock.Marshal()
	if err == nil && !bytes.Equal(before, after) {
		err = atomicfile.Write(p.path, after)
	}
	if err != nil {
		return err
	}
	return p.print(result)
}

func (p *pinner) print(result []pinned) error {
	if p.json {
		return p.printJSON(struct {
			Entries []pinned `json:"entries"`
		}{result})
	}
	for _, r := range result {
		switch {
		case r.Status == verify.Verified:
			p.printf("pinned  %s  to the key of %s", r.Identifier, r.Signer)
		case r.Unpinned:
			p.printf("pinned  %s  unsigned, and without its artifact", r.Identifier)
		default:
			p.printf("pinned  %s  unsigned, as it is now", r.Identifier)
		}
		for _, line := range r.Diff {
			p.printf("          %s", line)
		}
	}
	return nil
}
