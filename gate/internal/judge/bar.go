package judge

import (
	"context"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// maxRemark bounds the text of a withdrawal that is kept and shown.
const maxRemark = 300

// bars finds the entries that do not count, whatever they are signed with. It
// serves one pass over a tree, and looks each publisher up once.
type bars struct {
	*history
	byPublisher map[string]withdrawn
	byDocument  map[*Document]withdrawn
}

// withdrawn is a set of withdrawals.
type withdrawn struct {
	byIdentifier map[string][]claims.Withdrawal
	// err says why there may be more.
	err error
}

func (h *history) newBars() *bars {
	return &bars{history: h, byPublisher: map[string]withdrawn{}, byDocument: map[*Document]withdrawn{}}
}

// bar refuses e if it does not count. It is called for a link before the entries in it.
func (j *Judge) bar(ctx context.Context, e *Entry, b *bars) {
	// Being withdrawn says more than any other bar: a relay waits out a rollback, but not this.
	if e.Verdict.Reason == Withdrawn {
		return
	}
	verdict := b.find(ctx, e)
	if verdict.Status == "" {
		return
	}
	// An outage does not hide what is known to be wrong, or denied.
	own := e.Input.Entry.Verdict()
	if verdict.Status != verify.Invalid && own.Status == verify.Invalid {
		verdict = own
	}
	e.Barred = true
	e.refuse(verdict, j.Policy != nil)
}

// refuse gives e a verdict that is no success, and takes back all that it was given.
func (e *Entry) refuse(verdict verify.Verdict, hasPolicy bool) {
	e.Verdict = verdict
	e.Card, e.LiveURL, e.Artifact, e.Tools = card.Card{}, "", nil, ToolPins{}
	if hasPolicy {
		e.Decision = refusalFor(verdict)
	}
}

func (b *bars) find(ctx context.Context, e *Entry) verify.Verdict {
	d, publisher := e.Document, e.Claimed().Publisher()
	known := b.ofPublisher(ctx, publisher)
	if w, found := known.covering(e); found {
		return withdrawal(publisher, w)
	}
	if verdict := b.withdrawnUnrecorded(e); verdict.Status != "" {
		return verdict
	}
	if d.Link != nil && d.Link.Barred {
		return d.Link.Verdict
	}
	if d.outdated.Status != "" {
		return d.outdated
	}
	if partner := d.partnerAbove(publisher); partner != nil {
		return misplaced(publisher, partner)
	}
	if known.err != nil {
		return unknownHistory(known.err)
	}
	return verify.Verdict{}
}

// withdrawnUnrecorded looks at the manifests that the state need not have taken
// in: those that e lies in, and those that its publisher's site has served in this run.
func (b *bars) withdrawnUnrecorded(e *Entry) verify.Verdict {
	documents := b.unrecordedOf(e.Claimed().Publisher())
	for d := e.Document; d != nil; d = d.parent() {
		documents = append(documents, d)
	}
	var outage verify.Verdict
	for _, d := range documents {
		if d.outdated.Reason == RolledBack {
			continue // a newer snapshot may have undone its withdrawals
		}
		list, isRead := b.byDocument[d]
		if !isRead {
			list = newWithdrawn(d.withdrawals(), nil)
			b.byDocument[d] = list
		}
		w, found := list.covering(e)
		if found && d.Snapshot.Status == verify.Verified {
			return withdrawal(d.signer(), w)
		}
		// Else an outage of the publisher's keys would bring back what a lock approved.
		if found && isOutage(d.Snapshot.Verdict) {
			outage = d.Snapshot.Verdict
		}
	}
	return outage
}

// ofPublisher returns what the newest known snapshots of a publisher withdraw.
func (b *bars) ofPublisher(ctx context.Context, publisher string) withdrawn {
	known, isRead := b.byPublisher[publisher]
	if isRead || publisher == "" {
		return known
	}
	list := b.seen.Withdrawn(publisher)
	var err error
	if b.Releases != nil {
		var logged []claims.Withdrawal
		err = b.readLog()
		if err == nil {
			logged, err = b.releases.withdrawn(ctx, b.Releases, publisher)
		}
		list = append(list, logged...)
	}
	b.byPublisher[publisher] = newWithdrawn(list, err)
	return b.byPublisher[publisher]
}

func newWithdrawn(list []claims.Withdrawal, err error) withdrawn {
	w := withdrawn{byIdentifier: map[string][]claims.Withdrawal{}, err: err}
	for _, one := range list {
		w.byIdentifier[one.Identifier] = append(w.byIdentifier[one.Identifier], one)
	}
	return w
}

func (w withdrawn) covering(e *Entry) (claims.Withdrawal, bool) {
	for _, one := range w.byIdentifier[e.Identifier] {
		if one.Covers(e.Identifier, e.Version) {
			return one, true
		}
	}
	return claims.Withdrawal{}, false
}

// withdrawals returns what d's snapshot withdraws, if it holds.
func (d *Document) withdrawals() []claims.Withdrawal {
	return ownWithdrawals(d.node.Manifest, identity.Domain(d.Snapshot.Signer))
}

// ownWithdrawals returns those that m lists of one publisher's entries. A stranger withdraws nothing.
func ownWithdrawals(m *catalog.Manifest, publisher string) []claims.Withdrawal {
	own := slices.DeleteFunc(claims.Withdrawals(m), func(w claims.Withdrawal) bool {
		owner, err := catalog.Publisher(w.Identifier)
		return err != nil || owner != publisher
	})
	for i, w := range own {
		// These outlive the manifest, and must not keep its text in memory.
		own[i] = claims.Withdrawal{
			Identifier: strings.Clone(w.Identifier),
			Version:    strings.Clone(w.Version),
			Reason:     strings.Clone(text.Shorten(w.Reason, maxRemark)),
			Time:       strings.Clone(text.Shorten(w.Time, maxRemark)),
		}
	}
	return own
}

func withdrawal(publisher string, w claims.Withdrawal) verify.Verdict {
	message := publisher + " withdrew it"
	if w.Time != "" {
		message += " at " + w.Time
	}
	if w.Reason != "" {
		message += ": " + w.Reason
	}
	return verify.Verdict{Status: verify.Invalid, Reason: Withdrawn, Message: message}
}
