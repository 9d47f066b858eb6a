package policy

import (
	"maps"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
)

// reads says what an expression may look at. It is taken from the syntax, which
// leaves no way to hide a read behind has() or ||.
type reads struct {
	// members are those of entry that it names. It may read any if wholeEntry.
	members    []string
	wholeEntry bool

	attestations bool
	// issuer says that it reads an attestation's issuer, and so can tell an
	// assessor from a stranger.
	issuer bool

	endpoints bool
	artifact  bool
}

func readsOf(checked *ast.AST) reads {
	var r reads
	root := ast.NavigateAST(checked)
	for _, use := range ast.MatchDescendants(root, ast.KindMatcher(ast.IdentKind)) {
		switch strings.TrimPrefix(use.AsIdent(), ".") {
		case "attestations":
			r.attestations = true
		case "endpoints":
			r.endpoints = true
		case "artifact":
			r.artifact = true
		case "entry":
			r.addMember(use)
		}
	}
	r.followAttestations(checked.Expr(), map[string]bool{"attestations": true, ".attestations": true})
	return r
}

// addMember notes what one use of the variable entry looks at.
func (r *reads) addMember(use ast.NavigableExpr) {
	if parent, hasParent := use.Parent(); hasParent {
		if access, named := accessOf(parent); named && access.object.ID() == use.ID() {
			r.members = append(r.members, access.name)
			return
		}
	}
	r.wholeEntry = true
}

// uncovered describes what is read that v does not allow, or returns "".
func (r *reads) uncovered(v *view) string {
	if v.whole {
		return ""
	}
	if r.wholeEntry {
		return "the whole entry"
	}
	for _, name := range r.members {
		if !v.covers(name) {
			return "entry." + name
		}
	}
	return ""
}

// An access is a look at one named member of an object.
type access struct {
	object ast.Expr
	name   string
	// presenceOnly is has(a.b) or "b" in a, which do not give the value.
	presenceOnly bool
}

// accessOf returns the access that e is, in any of CEL's ways to write one.
func accessOf(e ast.Expr) (access, bool) {
	if e.Kind() == ast.SelectKind {
		s := e.AsSelect()
		return access{object: s.Operand(), name: s.FieldName(), presenceOnly: s.IsTestOnly()}, true
	}
	if e.Kind() != ast.CallKind {
		return access{}, false
	}

	var a access
	var key ast.Expr
	call := e.AsCall()
	switch call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		a.object, key = call.Args()[0], call.Args()[1]
	case operators.In:
		key, a.object = call.Args()[0], call.Args()[1]
		a.presenceOnly = true
	default:
		return access{}, false
	}
	if key.Kind() != ast.LiteralKind {
		return access{}, false
	}
	name, isString := key.AsLiteral().Value().(string)
	a.name = name
	return a, isString
}

// followAttestations reports whether the value of e may be or hold an
// attestation, given the variables that do. On the way it sets r.issuer.
func (r *reads) followAttestations(e ast.Expr, scope map[string]bool) bool {
	if access, named := accessOf(e); named {
		holds := r.followAttestations(access.object, scope)
		if holds && access.name == "issuer" && !access.presenceOnly {
			r.issuer = true
		}
		return holds && !access.presenceOnly
	}

	switch e.Kind() {
	case ast.IdentKind:
		return scope[e.AsIdent()]
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		inner := maps.Clone(scope)
		inner[loop.AccuVar()] = r.followAttestations(loop.AccuInit(), scope)
		inner[loop.IterVar()] = r.followAttestations(loop.IterRange(), scope)
		// What a step yields ends up in the result, as with filter and map.
		stepHolds := r.followAttestations(loop.LoopStep(), inner)
		inner[loop.AccuVar()] = inner[loop.AccuVar()] || stepHolds
		return r.followAttestations(loop.Result(), inner)
	}

	holds := false
	for i, part := range partsOf(e) {
		partHolds := r.followAttestations(part, scope)
		// A condition or an index picks a value, and is not part of it.
		picks := isCall(e, operators.Conditional) && i == 0 || isCall(e, operators.Index) && i == 1
		holds = holds || partHolds && !picks
	}
	return holds
}

// partsOf returns the operands of a call, or the values of a list or a map.
func partsOf(e ast.Expr) []ast.Expr {
	switch e.Kind() {
	case ast.CallKind:
		call := e.AsCall()
		if call.IsMemberFunction() {
			return append([]ast.Expr{call.Target()}, call.Args()...)
		}
		return call.Args()
	case ast.ListKind:
		return e.AsList().Elements()
	case ast.MapKind:
		var parts []ast.Expr
		for _, entry := range e.AsMap().Entries() {
			parts = append(parts, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
		return parts
	}
	return nil
}

func isCall(e ast.Expr, function string) bool {
	return e.Kind() == ast.CallKind && e.AsCall().FunctionName() == function
}
