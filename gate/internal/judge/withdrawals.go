package judge

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/verify"
)

// maxRemark bounds the text of a withdrawal that is kept and shown.
const maxRemark = 300

// withdrawals holds withdrawals by identifier.
type withdrawals map[string][]claims.Withdrawal

func indexWithdrawals(list []claims.Withdrawal) withdrawals {
	if len(list) == 0 {
		return nil
	}
	index := withdrawals{}
	for _, w := range list {
		index[w.Identifier] = append(index[w.Identifier], w)
	}
	return index
}

// ownWithdrawals returns those that m lists of one publisher's entries. A stranger withdraws nothing.
func ownWithdrawals(m *catalog.Manifest, publisher string) []claims.Withdrawal {
	own := slices.DeleteFunc(claims.Withdrawals(m), func(w claims.Withdrawal) bool {
		return publisher == "" || publisherOf(w.Identifier) != publisher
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

// noteUnrecorded takes in the withdrawals of ev that the state did not. Otherwise
// an outage of a manifest's proof or keys would let a copy bring an entry back.
func (d *decider) noteUnrecorded(ev *Evidence) {
	for _, doc := range ev.documents {
		if doc.isRecorded || doc.withdrawals == nil {
			continue
		}
		// Anyone else could serve an old withdrawal, or forge one for a site that has no keys.
		publisher := doc.claimedSigner()
		if doc.isServedBy(publisher) && doc.partnerOf(publisher) == nil {
			d.unrecorded[publisher] = append(d.unrecorded[publisher], doc)
		}
	}
}

// withdrawal checks that e's publisher has not withdrawn it.
func (d *decider) withdrawal(e *Entry) check {
	covers := func(w claims.Withdrawal) bool { return w.Covers(e.Identifier, e.Version) }
	return d.findWithdrawal(e.publisher(), e.Identifier, covers, e.Document)
}

// withdrawalOnPath also checks each link that leads to e.
func (d *decider) withdrawalOnPath(e *Entry) check {
	result := passed
	for step := range e.path() {
		result = combine(result, d.withdrawal(step))
	}
	return result
}

// findWithdrawal looks in the newest snapshots that the state and the log know,
// in the publisher's unrecorded ones, and in enclosing and the manifests above it.
func (d *decider) findWithdrawal(
	publisher, identifier string, covers func(claims.Withdrawal) bool, enclosing *Document,
) check {
	remembered, isRead := d.remembered[publisher]
	if !isRead {
		remembered = indexWithdrawals(append(d.state.Withdrawn(publisher), d.releases.withdrawn(publisher)...))
		d.remembered[publisher] = remembered
	}
	if i := slices.IndexFunc(remembered[identifier], covers); i >= 0 {
		return withdrawnBy(publisher, remembered[identifier][i])
	}

	result := passed
	for _, doc := range d.unrecorded[publisher] {
		result = combine(result, d.withdrawalIn(doc, identifier, covers))
	}
	for doc := enclosing; doc != nil; doc = doc.parent() {
		result = combine(result, d.withdrawalIn(doc, identifier, covers))
	}
	return result
}

func (d *decider) withdrawalIn(doc *Document, identifier string, covers func(claims.Withdrawal) bool) check {
	i := slices.IndexFunc(doc.withdrawals[identifier], covers)
	snapshot := doc.Snapshot.Verdict
	switch {
	case i < 0:
	case d.age(doc).reason.Reason == RolledBack && !d.isSupersededByTwin(doc):
		// A newer snapshot may have undone the withdrawal.
	case snapshot.Status == verify.Verified || snapshot.Reason == verify.NotYetValid:
		return withdrawnBy(doc.claimedSigner(), doc.withdrawals[identifier][i])
	case lacksKeys(snapshot):
		// Otherwise an outage of the publisher's keys would bring back what a lock approved.
		return check{result: unknown, reason: snapshot}
	}
	return passed
}

func withdrawnBy(publisher string, w claims.Withdrawal) check {
	message := publisher + " withdrew it"
	if w.Time != "" {
		message += " at " + w.Time
	}
	if w.Reason != "" {
		message += ": " + w.Reason
	}
	return invalid(Withdrawn, "%s", message)
}
