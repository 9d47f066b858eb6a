package policy

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/verify"
)

// An expression is a compiled `cel` requirement.
type expression struct {
	source  string
	program cel.Program
	reads   reads
	// spellings are those of the tags that it may test for.
	spellings spellings
	// operands is how many values a meter must hold for it.
	operands int
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	return cel.NewEnv(
		cel.Variable("entry", object),
		cel.Variable("publisher", cel.StringType),
		cel.Variable("signer", cel.StringType),
		cel.Variable("mediaType", cel.StringType),
		cel.Variable("attestations", cel.ListType(object)),
		cel.Variable("endpoints", cel.ListType(cel.MapType(cel.StringType, cel.StringType))),
		cel.Variable("artifact", cel.DynType),
		cel.Variable("now", cel.TimestampType),
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		ext.Strings(),
	)
})

func compile(source string) (*expression, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, fmt.Errorf("%s, at character %d of the expression", first.Message, first.Location.Column()+1)
	}
	if t := checked.OutputType(); !t.IsExactType(cel.BoolType) && !t.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the expression is of type %s, and must be true or false", t)
	}

	x := &expression{source: source, reads: readsOf(checked.NativeRep())}
	if slices.ContainsFunc(x.reads.members, isTrustMember) {
		return nil, errTrustPath
	}

	if x.reads.wholeEntry || slices.Contains(x.reads.members, "tags") {
		x.spellings = spellingsOf(checked.NativeRep())
	}

	metering := addMetering(checked.NativeRep())
	x.operands = metering.operands
	x.program, err = env.Program(checked,
		cel.CustomDecoratorV2(metering.decorate),
		cel.CostLimit(uint64(limit.CELCost.Max)),
		cel.EvalOptions(cel.OptOptimize),
	)
	return x, err
}

func (c *check) requireExpression() *Decision {
	x := c.rule.cel
	if x == nil {
		return nil
	}
	if member := x.reads.uncovered(c.view); member != "" {
		return c.notCovered(c.rule, "the expression reads %s, which the signature does not cover", member)
	}

	vars := &variables{check: c}
	var shown []shownAttestation
	if x.reads.attestations {
		var unchecked []int
		shown, unchecked = c.shownAttestations()
		if len(unchecked) > 0 {
			c.outcome.checkLater = append(c.outcome.checkLater, unchecked...)
			return nil
		}
	}
	if d := vars.readCard(); d != nil {
		return d
	}

	// First as if all that is out of reach had been fetched. If the expression
	// fails even so, the outage is not the cause.
	fetched := slices.Clone(shown)
	outage := false
	for i := range fetched {
		if a := &fetched[i]; a.Status == verify.AttestationUnavailable && a.unread {
			a.Status = verify.AttestationVerified
			a.unread = false
			outage = true
		}
	}
	denial := c.holdsEitherWay(vars, fetched)
	if denial == nil && outage {
		denial = c.holdsEitherWay(vars, shown)
		if denial != nil {
			denial.Outage = true
		}
	}
	if denial != nil {
		denial.Message += describeUnread(shown)
		return denial
	}
	c.announceNeeded(vars, shown)
	return nil
}

// announceNeeded announces the attestations that lapse soon, if the expression does not hold without them.
func (c *check) announceNeeded(vars *variables, shown []shownAttestation) {
	endsSoon := func(a shownAttestation) bool {
		return !a.unread && !c.nearEnd(attestationNeed{}, a.Attestation).IsZero()
	}
	if !slices.ContainsFunc(shown, endsSoon) {
		return
	}
	if c.holdsEitherWay(vars, slices.DeleteFunc(slices.Clone(shown), endsSoon)) == nil {
		return
	}
	for _, a := range shown {
		if endsSoon(a) {
			c.restOn(attestationNeed{}, a.Attestation)
		}
	}
}

// holdsEitherWay runs the expression with and without each attestation whose
// bytes are not known, in every combination. Else whoever can take an advisory
// offline could make it vanish, and whoever can list a report could claim it.
func (c *check) holdsEitherWay(vars *variables, shown []shownAttestation) *Decision {
	unread := 0
	for _, a := range shown {
		if a.unread {
			unread++
		}
	}
	if unread > limit.UnreadAttestations.Max {
		return c.deny(CELError, "the expression failed: %v", limit.UnreadAttestations.Exceeded())
	}

	for present := range 1 << unread {
		vars.attestations = combination(shown, present)
		if denial := c.holds(vars); denial != nil {
			return denial
		}
	}
	if unread == 0 {
		return nil
	}
	// Once more with each status as it is, for an expression that tests that.
	vars.attestations = nil
	for _, a := range shown {
		vars.attestations = append(vars.attestations, a.Attestation)
	}
	return c.holds(vars)
}

// combination returns the attestations whose bytes are known and, as if they
// were verified, each unread one whose bit is set in present.
func combination(shown []shownAttestation, present int) []verify.Attestation {
	var chosen []verify.Attestation
	for _, a := range shown {
		if !a.unread {
			chosen = append(chosen, a.Attestation)
			continue
		}
		if present&1 == 1 {
			a.Status = verify.AttestationVerified
			chosen = append(chosen, a.Attestation)
		}
		present >>= 1
	}
	return chosen
}

func describeUnread(shown []shownAttestation) string {
	for _, a := range shown {
		if a.unread {
			return fmt.Sprintf("; it must hold with and without the attestation %q, whose status is %s",
				text.Shorten(a.Type, 80), a.Status)
		}
	}
	return ""
}

// holds runs the expression on the tags as they are written, and again with the
// expression's own spellings of them. So "Beta" neither passes for "beta", nor slips past it.
func (c *check) holds(vars *variables) *Decision {
	vars.respelledTags = nil
	if denial := c.holdsForEachAddress(vars); denial != nil || !vars.entryRead {
		return denial
	}
	vars.respelledTags = c.rule.cel.spellings.respell(c.view)
	if vars.respelledTags == nil {
		return nil
	}
	denial := c.holdsForEachAddress(vars)
	if denial != nil {
		denial.Message += "; it must hold under any letter case of a tag"
	}
	return denial
}

// holdsForEachAddress runs the expression on the card's endpoints, and again
// with the addresses in the card that are no endpoints, if there are any.
func (c *check) holdsForEachAddress(vars *variables) *Decision {
	vars.withOmitted = false
	holds, err := c.rule.cel.run(vars)
	if holds && vars.hasOmitted() {
		vars.withOmitted = true
		holds, err = c.rule.cel.run(vars)
	}
	if err != nil {
		return c.deny(CELError, "the expression failed: %s", text.Shorten(err.Error(), 400))
	}
	if !holds {
		return c.deny(CELFalse, "the expression is false: %s", text.Shorten(c.rule.cel.source, 200))
	}
	return nil
}

// run evaluates the expression once. All runs with the same vars share one cost limit.
func (x *expression) run(vars *variables) (bool, error) {
	vars.meter.reserve(x.operands)
	out, details, err := x.program.Eval(vars)
	if _, cancelled := errors.AsType[interpreter.EvalCancelledError](err); cancelled {
		return false, limit.CELCost.Exceeded()
	}
	if err := errors.Join(err, vars.err); err != nil {
		return false, err
	}
	vars.steps += *details.ActualCost()
	if vars.steps > uint64(limit.CELCost.Max) {
		return false, limit.CELCost.Exceeded()
	}

	holds, isBool := out.Value().(bool)
	if !isBool {
		return false, fmt.Errorf("its result is of type %s, and must be true or false", out.Type().TypeName())
	}
	return holds, nil
}
