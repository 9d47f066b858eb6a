package gate

import (
	"context"
	"slices"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/judge"
	"github.com/ardsign/ardsign/policy"
)

// ToApprove makes every check on the entries of sources that identifiers picks,
// or on all, and returns them for a lock, with warnings.
func ToApprove(
	ctx context.Context, opts Options, identifiers []string, sources ...Source,
) (inputs []policy.Input, warnings []string, err error) {
	opts.Policy = nil
	config, err := opts.config()
	if err != nil {
		return nil, nil, err
	}
	config.Pin = func(e *judge.Entry) bool {
		return !e.Claimed().IsNested() && (len(identifiers) == 0 || slices.Contains(identifiers, e.Identifier))
	}
	j, err := judge.New(config)
	if err != nil {
		return nil, nil, err
	}
	report, err := run(ctx, j, sources)
	if err != nil {
		return nil, nil, err
	}
	warnings = report.Warnings
	for _, e := range report.Entries {
		switch {
		case e.Claimed().IsNested() && e.Nested == nil:
			warnings = append(warnings, e.Name()+": none of its entries is pinned: "+e.Verdict.Message)
		case !config.Pin(e):
		case e.Barred:
			return nil, nil, problem.Refused.Errorf("%s is %s: %s", e.Name(), e.Verdict.Status, e.Verdict.Message)
		case e.Document.LacksProof():
			d := e.Document
			return nil, nil, problem.Refused.Errorf("%s has no verified log proof: %s", d.Name, d.Log.Message)
		default:
			inputs = append(inputs, e.Input)
		}
	}
	return inputs, warnings, nil
}
