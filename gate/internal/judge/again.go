package judge

import (
	"context"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// Again decides once more on allowed entries, from what was fetched for them
// then. It applies j's policy and lock, and the withdrawals that j's state and
// log know of. It returns a copy of each entry, in order.
func (j *Judge) Again(ctx context.Context, entries []*Entry) []*Entry {
	// If the state file or the log cannot be read, what is in memory still counts.
	h, _ := j.newHistory(ctx)
	bars := h.newBars()
	decided := make([]*Entry, len(entries))
	for i, old := range entries {
		e := new(*old)
		decided[i] = e
		if verdict := bars.withdrawnOnPath(ctx, e); verdict.Status != "" {
			e.Barred = true
			e.refuse(verdict, true)
			continue
		}
		j.decideAgain(e)
	}
	return decided
}

// withdrawnOnPath returns the verdict on an entry that is withdrawn, or lies in a manifest that is.
func (b *bars) withdrawnOnPath(ctx context.Context, e *Entry) verify.Verdict {
	for ; e != nil; e = e.Document.Link {
		publisher := e.Claimed().Publisher()
		if w, found := b.ofPublisher(ctx, publisher).covering(e); found {
			return withdrawal(publisher, w)
		}
	}
	return verify.Verdict{}
}

func (j *Judge) decideAgain(e *Entry) {
	before, oldLock := e.Decision, e.Input.Lock
	e.Input.Now, e.Input.Lock = j.Verify.Now(), j.Lock
	d := j.Policy.Decide(e.Input)

	isPending := d.CheckArtifact || d.CheckProvenance || len(d.CheckAttestations) > 0
	readsOtherwise := mediatype.Parse(j.Policy.TypeOf(e.Claimed())) != e.ReadAs
	if isPending || d.Allow && readsOtherwise {
		d = refusal(policy.NotVerified, "the policy now asks for a check that takes the entry's source")
		d.Outage = true
	}
	for link := e.Document.Link; link != nil; link = link.Document.Link {
		if rule, excluded := j.Policy.Excludes(link.Claimed()); excluded {
			d = refusal(policy.Denied, fmt.Sprintf("the deny rule %s matches the manifest that lists it", rule))
			d.Rule = rule
		}
	}
	// Nothing was fetched anew, so nothing lasts longer than it did.
	if isEarlier(before.Until, d.Until) {
		d.Until = before.Until
	}
	e.Decision = &d

	// The lock's tool list comes before those that the publisher signed.
	if !d.Allow || e.ReadAs != mediatype.MCPCard || j.Keep == nil || !j.Keep(e.Claimed()) {
		return
	}
	lists := e.Tools.Lists
	if oldLock.Tools(e.Claimed()) != nil && len(lists) > 0 {
		lists = lists[1:]
	}
	if list := j.Lock.Tools(e.Claimed()); list != nil {
		lists = slices.Concat([][]byte{list}, lists)
	}
	e.Tools.Lists = lists
}
