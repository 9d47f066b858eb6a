package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/verify"
)

// An expression is a compiled `cel` requirement.
type expression struct {
	source  string
	program cel.Program
	// members are those of entry that it names. It may read any if wholeEntry.
	members           []string
	wholeEntry        bool
	readsAttestations bool
	// readsIssuer says that it can tell an assessor from a stranger.
	readsIssuer bool
	// results is nil unless the result depends on members alone.
	results *memo
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	return cel.NewEnv(
		cel.Variable("entry", object),
		cel.Variable("publisher", cel.StringType),
		cel.Variable("signer", cel.StringType),
		cel.Variable("attestations", cel.ListType(object)),
		cel.Variable("now", cel.TimestampType),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(),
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
	x := &expression{source: source, results: &memo{}}
	for _, use := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.AllMatcher()) {
		if name, _ := memberRead(use); name == "issuer" {
			x.readsIssuer = true
		}
		switch strings.TrimPrefix(use.AsIdent(), ".") {
		case "publisher", "signer", "now":
			x.results = nil
		case "attestations":
			x.readsAttestations, x.results = true, nil
		case "entry":
			if name, ok := memberRead(use); ok {
				x.members = append(x.members, name)
			} else {
				x.wholeEntry, x.results = true, nil
			}
		}
	}
	if slices.ContainsFunc(x.members, isTrustMember) {
		return nil, errTrustPath
	}
	x.program, err = env.Program(checked, cel.CostLimit(uint64(limit.CELCost.Max)), cel.EvalOptions(cel.OptOptimize))
	return x, err
}

// memberRead returns the one member that this use of a value looks at. Reading
// that off the syntax leaves no way to hide a read behind has() or ||.
func memberRead(value ast.NavigableExpr) (string, bool) {
	parent, ok := value.Parent()
	if !ok {
		return "", false
	}
	if parent.Kind() == ast.SelectKind {
		return parent.AsSelect().FieldName(), true
	}
	if parent.Kind() != ast.CallKind {
		return "", false
	}
	var key ast.Expr
	switch call := parent.AsCall(); call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		key = call.Args()[1]
	case operators.In:
		key = call.Args()[0]
	}
	if key == nil || key.Kind() != ast.LiteralKind {
		return "", false
	}
	name, ok := key.AsLiteral().Value().(string)
	return name, ok
}

// uncovered describes what x reads that v does not allow, or returns "".
func (x *expression) uncovered(v *view) string {
	if v.whole {
		return ""
	}
	if x.wholeEntry {
		return "the whole entry"
	}
	for _, name := range x.members {
		if !v.covers(name) {
			return "entry." + name
		}
	}
	return ""
}

func (x *expression) eval(vars variables) (bool, error) {
	if x.results == nil {
		return x.run(vars)
	}
	return x.results.get(vars.view, x.members, func() (bool, error) { return x.run(vars) })
}

func (x *expression) run(vars variables) (bool, error) {
	out, _, err := x.program.Eval(&vars)
	if _, cancelled := errors.AsType[interpreter.EvalCancelledError](err); cancelled {
		return false, limit.CELCost.Exceeded()
	}
	if err = errors.Join(err, vars.err); err != nil {
		return false, err
	}
	holds, ok := out.Value().(bool)
	if !ok {
		return false, fmt.Errorf("its result is of type %s, and must be true or false", out.Type().TypeName())
	}
	return holds, nil
}

// variables supplies an expression's variables as they are asked for.
type variables struct {
	ev           *evaluation
	rule         *rule
	view         *view
	attestations []verify.Attestation
	err          error
}

func (*variables) Parent() interpreter.Activation { return nil }

func (vars *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "entry":
		return vars.entry(), true
	case "publisher":
		return vars.ev.claimed.Publisher(), true
	case "signer":
		return vars.ev.signerFor(vars.rule), true
	case "now":
		return vars.ev.Now, true
	case "attestations":
		list := make([]any, len(vars.attestations))
		for i, a := range vars.attestations {
			list[i] = map[string]any{
				"type": a.Type, "issuer": a.Issuer, "selfAsserted": a.SelfAsserted, "uri": a.URI,
				"digest": string(a.Digest), "status": string(a.Status), "signedAt": a.SignedAt,
			}
		}
		return list, true
	}
	return nil, false
}

// entry decodes only the members that the expression can look at.
func (vars *variables) entry() map[string]any {
	v, x := vars.view, vars.rule.cel
	if v.decoded == nil {
		v.decoded = map[string]any{}
	}
	for _, m := range v.readable() {
		if !x.wholeEntry && !slices.Contains(x.members, m.name) {
			continue
		}
		if _, done := v.decoded[m.name]; done {
			continue
		}
		if len(m.value) > int(limit.CELMember.Max) {
			vars.err = fmt.Errorf("entry.%s is %w", m.name, limit.CELMember.Exceeded())
			continue
		}
		var value any
		vars.err = errors.Join(vars.err, json.Unmarshal([]byte(m.value), &value))
		v.decoded[m.name] = value
	}
	return v.decoded
}
