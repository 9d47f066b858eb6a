package judge

import (
	"slices"

	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// protectEndpoints keeps a version that cannot be checked from handing its
// endpoint to an older one with fewer pins. Otherwise whoever runs the server
// could shed its tool list by spoiling one file. It holds rulings to the versions
// on offer, all of one identifier.
func protectEndpoints(rulings, offered []*Ruling) {
	if !slices.ContainsFunc(offered, (*Ruling).cannotBeChecked) {
		return
	}
	inForce := map[offer]pins{}
	for _, r := range offered {
		if r.outcome().result == pass {
			inForce[r.offer()] |= r.pins()
		}
	}
	// unchecked holds the newest version that cannot be checked, for each claim that one makes.
	unchecked := map[claim]*Ruling{}
	for _, r := range offered {
		if !r.cannotBeChecked() || inForce[r.offer()].has(r.pins()) {
			continue
		}
		addresses := r.addresses()
		if len(addresses) == 0 {
			addresses = []string{anyAddress}
		}
		for _, address := range addresses {
			key := claim{r.readAs, address, r.pins()}
			if unchecked[key] == nil || r.order().After(unchecked[key].order()) {
				unchecked[key] = r
			}
		}
	}
	for _, r := range rulings {
		if newer := r.wouldReplace(unchecked); newer != nil {
			r.standing = unavailable(verify.ArtifactUnavailable,
				"it has fewer pins than version %s, which cannot be checked: %s", newer.Version, newer.outcome().message())
		}
	}
}

// A claim says that the server at an address is held to some pins.
type claim struct {
	readAs  mediatype.Type
	address string
	pins    pins
}

// anyAddress stands for the endpoints of a card that could not be read.
const anyAddress = ""

func (r *Ruling) addresses() []string {
	var addresses []string
	for _, url := range r.basis().endpoints() {
		addresses = append(addresses, origin.FoldedAddress(url))
	}
	return addresses
}

// wouldReplace returns a version, no older than r, in whose place r would be relayed to with fewer pins.
func (r *Ruling) wouldReplace(unchecked map[claim]*Ruling) *Ruling {
	if r.outcome().result != pass {
		return nil
	}
	held := r.pins()
	for _, address := range append(r.addresses(), anyAddress) {
		for wanted := range allPins + 1 {
			newer := unchecked[claim{r.readAs, address, wanted}]
			if newer != nil && !held.has(wanted) && !r.order().After(newer.order()) {
				return newer
			}
		}
	}
	return nil
}

// pins is a set of the ways in which an entry holds its server to reviewed bytes.
// A lock's tool list is not among them, since that holds every version.
type pins uint8

const (
	pinnedArtifact pins = 1 << iota
	signedTools
	allPins = pinnedArtifact | signedTools
)

func (p pins) has(others pins) bool { return p&others == others }

// pins returns those of an allowed entry, or those that another claims.
func (r *Ruling) pins() pins {
	isAllowed := r.outcome().result == pass
	e := r.basis().Entry
	var p pins
	if e.Claimed().Digest() != "" || e.Claimed().Data() != "" || e.Artifact != nil {
		p |= pinnedArtifact
	}
	for _, a := range e.Verified.Attestations() {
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
	if outcome.result == pass || !r.isPublishersWord() {
		return false
	}
	if outcome.result == unknown {
		return true
	}
	if outcome.denial == nil {
		return !slices.Contains([]verify.Reason{Withdrawn, RolledBack, NotPublished}, outcome.reason.Reason)
	}
	isUnapproved := r.verdict.Status == verify.Unsigned && r.Artifact == nil
	switch outcome.denial.Reason {
	case policy.NotVerified, policy.LockChanged, policy.SnapshotInvalid, policy.NotLogged:
		return !isUnapproved
	}
	return false
}
