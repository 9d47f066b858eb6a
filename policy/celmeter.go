package policy

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// CEL counts the cost of a call once it has returned, and counts 1 for many
// whose time grows with their operands. With a publisher's text, one such call
// can take minutes. So each operand is wrapped in a probe that hands its value
// to a meter, and the last probe of a call charges for it before it runs.

// No expression can spell these names.
const (
	probeFunction = "@probe"
	meterVariable = "@meter"
)

// bytesPerCost is the work that counts as 1 toward [limit.CELCost].
const bytesPerCost = 100

// A meter adds up the work of an expression's calls, in bytes looked at.
type meter struct {
	spent int64
	// operands has a place for each operand of each call. CEL has no recursion,
	// so no call starts again before it has all of its own.
	operands []ref.Val
}

func maxWork() int64 { return int64(limit.CELCost.Max) * bytesPerCost }

func (m *meter) reserve(operands int) {
	if m.operands == nil {
		m.operands = make([]ref.Val, operands)
	}
}

// charge ends the evaluation once the limit is passed, in the way that CEL does itself.
func (m *meter) charge(work int64) {
	m.spent += work
	if m.spent > maxWork() {
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded})
	}
}

// A callSite is a call in an expression that has a price.
type callSite struct {
	price price
	// first is the place of its first operand in a meter.
	first int
	// literals has an item for each operand: its value if it has no probe, or nil.
	literals []ref.Val
	// last is the index of the last operand that has a probe.
	last int
}

// A probe evaluates one operand of a call.
type probe struct {
	id      int64
	operand interpreter.InterpretableV2
	site    *callSite
	index   int
}

// ID implements [interpreter.Interpretable].
func (p *probe) ID() int64 { return p.id }

// Eval implements [interpreter.Interpretable].
func (p *probe) Eval(vars interpreter.Activation) ref.Val {
	return interpreter.EvalActivation(vars, p.Exec)
}

// Exec implements [interpreter.InterpretableV2].
func (p *probe) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	value := p.operand.Exec(frame)
	found, _ := frame.ResolveName(meterVariable)
	m, metered := found.(*meter)
	if !metered {
		return types.NewErr("the call has no meter")
	}

	operands := m.operands[p.site.first:][:len(p.site.literals)]
	operands[p.index] = value
	if p.index != p.site.last {
		return value
	}
	for i, literal := range p.site.literals {
		if literal != nil {
			operands[i] = literal
		}
	}
	m.charge(p.site.price(operands))
	return value
}

// metering is the probes of one expression.
type metering struct {
	factory  ast.ExprFactory
	nextID   int64
	probes   map[int64]*probe
	operands int
}

// addMetering rewrites a checked expression, so that its operands pass through probes.
func addMetering(checked *ast.AST) *metering {
	m := &metering{factory: ast.NewExprFactory(), nextID: ast.MaxID(checked), probes: map[int64]*probe{}}
	var nodes []ast.Expr
	ast.PostOrderVisit(checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) { nodes = append(nodes, e) }))
	for _, e := range nodes {
		switch e.Kind() {
		case ast.CallKind:
			m.meterCall(e)
		case ast.ComprehensionKind:
			m.meterLoop(e)
		}
	}
	return m
}

func (m *metering) meterCall(e ast.Expr) {
	call := e.AsCall()
	operands := slices.Clone(partsOf(e))
	price := priceOf(call.FunctionName(), operands)
	if price == nil {
		return
	}
	switch {
	case isCall(e, operators.Index), isCall(e, operators.OptIndex):
		m.addProbes(operands[1:], price) // only the key is read through
	case isCall(e, operators.In) && isLiteralList(operands[1]):
		m.addProbes(operands[:1], price) // CEL makes a set of the list
	default:
		m.addProbes(operands, price)
	}
	if call.IsMemberFunction() {
		e.SetKindCase(m.factory.NewMemberCall(e.ID(), call.FunctionName(), operands[0], operands[1:]...))
	} else {
		e.SetKindCase(m.factory.NewCall(e.ID(), call.FunctionName(), operands...))
	}
}

func (m *metering) meterLoop(e ast.Expr) {
	loop := e.AsComprehension()
	over := []ast.Expr{loop.IterRange()}
	m.addProbes(over, priceOfRange)
	e.SetKindCase(m.factory.NewComprehension(e.ID(), over[0], loop.IterVar(),
		loop.AccuVar(), loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()))
}

// addProbes replaces operands by their probes. A literal gets none, so that CEL
// still compiles a constant pattern once. A call on literals alone is free: no
// publisher has a say in it.
func (m *metering) addProbes(operands []ast.Expr, price price) {
	site := &callSite{price: price, first: m.operands, literals: make([]ref.Val, len(operands))}
	m.operands += len(operands)
	for i, operand := range operands {
		if operand.Kind() == ast.LiteralKind {
			site.literals[i] = operand.AsLiteral()
			continue
		}
		site.last = i
		m.nextID++
		m.probes[m.nextID] = &probe{id: m.nextID, site: site, index: i}
		operands[i] = m.factory.NewCall(m.nextID, probeFunction, operand)
	}
}

// decorate puts each probe in the place of its call, as CEL plans the program.
func (m *metering) decorate(planned interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, isCall := planned.(interpreter.InterpretableCall)
	if !isCall || call.Function() != probeFunction {
		return planned, nil
	}
	p := m.probes[call.ID()]
	p.operand = call.Args()[0]
	return p, nil
}

func isLiteralList(e ast.Expr) bool {
	if e.Kind() != ast.ListKind {
		return false
	}
	return !slices.ContainsFunc(e.AsList().Elements(), func(item ast.Expr) bool { return item.Kind() != ast.LiteralKind })
}
