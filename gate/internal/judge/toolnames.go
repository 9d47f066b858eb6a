package judge

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A rule's `tools` act only once a client connects. Where the lock or the publisher
// has a server's tool list, a report can say beforehand what they will do.

// readToolNames sets t.toolNames from the lock's list and those that the publisher signed.
func (t *task) readToolNames(ctx context.Context) {
	t.hasReadToolNames = true
	if t.readAs != mediatype.MCPCard {
		return
	}
	t.addToolNames(t.gathering.Lock.ToolsOf(t.Claimed(), t.gathering.Bare))
	// Only a list that has been verified is read, so that a report asks for nothing that the decision did not.
	for i, a := range t.Verified.Attestations() {
		if a.Type != claims.ToolListType || a.Role != verify.Publisher || a.Status != verify.AttestationVerified {
			continue
		}
		held := &holder{run: t.gathering.run, most: limit.ToolList, mayDrop: true}
		if t.gathering.verifier.ReadAttestation(ctx, t.Verified, i, held) == nil {
			t.addToolNames(held.content())
		}
		held.drop()
	}
	slices.Sort(t.toolNames)
	t.toolNames = slices.Compact(t.toolNames)
}

func (t *task) addToolNames(data []byte) {
	list, err := toollist.Parse(data)
	if err != nil {
		return // there is none, or a relay will refuse it
	}
	for _, d := range slices.Concat(list.Tools, list.Prompts) {
		t.toolNames = append(t.toolNames, strings.Clone(d.Name))
	}
}

// ToolEffects returns what each rule does to the tools of an allowed entry, or nil if those are not known.
func (r *Ruling) ToolEffects() []policy.ToolEffect {
	a, isAllowed := r.Allowed()
	if !isAllowed || len(a.basis.toolNames) == 0 {
		return nil
	}
	return a.decision.Tools.Effects(a.basis.toolNames)
}

// warnOfUnknownTools names each tool that a rule spells out, and that none of the lists it applies to has.
func (r *Report) warnOfUnknownTools() {
	lacking := map[string][]string{} // by rule
	for _, ruling := range r.Rulings {
		for _, effect := range ruling.ToolEffects() {
			soFar, isSeen := lacking[effect.Rule]
			isFound := func(name string) bool { return isSeen && !slices.Contains(soFar, name) }
			lacking[effect.Rule] = slices.DeleteFunc(effect.Lacks, isFound)
		}
	}
	for _, rule := range slices.Sorted(maps.Keys(lacking)) {
		for _, name := range lacking[rule] {
			r.warnf("the rule %s names the tool %q, which no known tool list has; check its spelling", rule, name)
		}
	}
}

// trialWarnings say what the rules in `mode: warn` would hide.
func (r *Ruling) trialWarnings() (warnings []string) {
	for _, effect := range r.ToolEffects() {
		if effect.OnTrial && len(effect.Hides) > 0 {
			names := text.Shorten(strings.Join(effect.Hides, ", "), 1000)
			warnings = append(warnings, fmt.Sprintf("the rule %s would hide the tools %s", effect.Rule, names))
		}
	}
	return warnings
}
