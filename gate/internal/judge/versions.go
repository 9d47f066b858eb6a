package judge

import (
	"slices"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// protectEndpoints keeps a version that cannot be checked from handing its
// endpoint to an older one with fewer pins. Otherwise whoever runs the server
// could shed its tool list by spoiling one file. All rulings are on one
// identifier; those in own are the publisher's, and are left as they are.
func protectEndpoints(rulings, own []*Ruling) {
	if len(rulings)+len(own) < 2 || rulings == nil || rulings[0].judge.Policy == nil {
		return
	}
	all := slices.Concat(own, rulings)
	inForce := map[offer]pins{}
	for _, r := range all {
		if r.outcome().result == pass {
			inForce[r.offer()] |= r.pins()
		}
	}
	for _, newer := range all {
		wanted := newer.pins()
		if !newer.cannotBeChecked() || inForce[newer.offer()].has(wanted) {
			continue
		}
		for _, older := range rulings {
			if older.outcome().result == pass && !older.pins().has(wanted) && older.wouldReplace(newer) {
				older.standing = unavailable(verify.ArtifactUnavailable,
					"it has fewer pins than version %s, which cannot be checked: %s", newer.Version, newer.outcome().message())
			}
		}
	}
}

// pins is a set of the ways in which an entry holds its server to reviewed bytes.
type pins uint8

const (
	pinnedArtifact pins = 1 << iota
	signedTools
	approvedTools
)

func (p pins) has(others pins) bool { return p&others == others }

// pins returns those of an allowed entry, or those that another claims.
func (r *Ruling) pins() pins {
	isAllowed := r.outcome().result == pass
	e := r.basis().Entry
	var p pins
	if e.Claimed().Digest() != "" || e.Claimed().Data() != "" || e.Input.Artifact != nil {
		p |= pinnedArtifact
	}
	if r.judge.Lock.Tools(e.Claimed()) != nil {
		p |= approvedTools
	}
	for _, a := range e.Input.Entry.Attestations() {
		// A mismatch leaves an attestation without an issuer.
		isPublishers := a.Role == verify.Publisher || !isAllowed && a.Role != verify.Contributor
		if a.Type == claims.ToolListType && isPublishers {
			p |= signedTools
		}
	}
	return p
}

// cannotBeChecked reports whether an entry is refused although its publisher
// offers it, and no rule of the policy turns it down.
func (r *Ruling) cannotBeChecked() bool {
	outcome := r.outcome()
	if outcome.result != fail {
		return outcome.result == unknown
	}
	if outcome.denial == nil {
		return !slices.Contains([]verify.Reason{Withdrawn, RolledBack, NotPublished}, outcome.reason.Reason)
	}
	isUnapproved := r.verdict.Status == verify.Unsigned && r.Input.Artifact == nil
	switch outcome.denial.Reason {
	case policy.NotVerified, policy.LockChanged, policy.SnapshotInvalid, policy.NotLogged:
		return !isUnapproved
	}
	return false
}

// wouldReplace reports whether r would be relayed to in the place of a version that is no older.
func (r *Ruling) wouldReplace(newer *Ruling) bool {
	if r.readAs != newer.readAs || card.Newer(r.Version, newer.Version) {
		return false
	}
	theirs := newer.endpoints()
	isShared := func(url string) bool {
		return slices.ContainsFunc(theirs, func(other string) bool { return origin.FoldedAddress(url) == origin.FoldedAddress(other) })
	}
	// A card that could not be read may name any endpoint.
	return len(theirs) == 0 || slices.ContainsFunc(r.basis().endpoints(), isShared)
}
