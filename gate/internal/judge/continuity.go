package judge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/verify"
)

// Whoever holds a site can list a key in its did.json, but has neither the
// publisher's signing key nor the key of its log. So once a publisher has named a
// log, a new signing key needs a proof from the known log, and a new log needs the known key.

// isCertified reports whether a signer is held by a bundle that the user names, and not by its site.
func isCertified(s verify.Signature) bool { return identity.ProfileOf(s.Signer).Certified() }

// descends reports whether the state has followed a publisher from a pinned key or log to a signer.
func descends(s state.Signer, pin lock.Keys) bool {
	return slices.ContainsFunc(s.Former, func(key string) bool { return slices.Contains(pin.Signing, key) }) ||
		slices.ContainsFunc(s.ProvenBy, func(log string) bool { return slices.Contains(pin.Logs, log) })
}

// admitKey sets d.continuity, and adds to d's observation the keys to remember.
// Documents are admitted in order, so a key that a root proves counts below it.
func (h *history) admitKey(d *Document) {
	d.continuity = passed
	publisher := d.signer()
	if publisher == "" {
		return
	}
	if above := d.fixedBy(publisher); above != nil {
		d.continuity = above.continuity
		return
	}
	isUnbound := h.isUnbound(publisher) // which is asked before anything is recorded
	o, signers := &d.observation, h.state.Signers(publisher)
	signer := state.Signer{Key: lock.KeyOf(d.Snapshot), Log: d.namedLog}
	proven, pin := d.succession.log, h.Lock.KeysOf(publisher)
	// provers are the known keys that name the log which has proven this one.
	isOther := func(s state.Signer) bool { return proven == "" || s.Log != proven }
	provers := slices.DeleteFunc(slices.Clone(signers), isOther)
	followsPin := func(s state.Signer) bool { return slices.Contains(pin.Signing, s.Key) || descends(s, pin) }
	if slices.Contains(pin.Logs, proven) || slices.ContainsFunc(provers, followsPin) {
		d.Evidence.successors[signer.Key] = true
	}

	marks := h.state.Marks(*o)
	namedALog := func(m state.Mark) bool { return signers.Find(m.Key).Log != "" }
	dropsLog := signer.Log == "" && slices.ContainsFunc(marks, namedALog)
	isKnown := signers.Find(signer.Key).Key != "" || isCertified(d.Snapshot)
	isReviewed := h.isReviewed(d.Evidence, signers, publisher, signer.Key)
	isSame := func(m state.Mark) bool { return m.Key == signer.Key && m.Digest == o.Digest }
	wasAccepted := slices.ContainsFunc(marks, isSame)
	switch {
	case d.succession.outage != nil && !isReviewed && (!wasAccepted || isKnown):
		d.continuity = unavailable(ProofUnavailable, "%s signs with a new key, and its log's proof cannot be had: %s",
			publisher, problem.Describe(d.succession.outage))
	case isKnown || isUnbound || len(provers) > 0 && !dropsLog:
		o.Signer, o.ProvenBy = signer, proven
		if isUnbound {
			o.Unproven = h.noteKey(d.Evidence, publisher, signer.Key)
		}
	case isReviewed || wasAccepted:
		// The key is not remembered: one project's lock must not speak for another's.
	default:
		d.continuity = keyChanged(signers, publisher, signer.Key)
	}
}

func keyChanged(signers state.Signers, publisher, key string) check {
	if signers.HaveReplaced(key) {
		return invalid(KeyChanged, "it is signed with a key that %s has since replaced; get a current copy", publisher)
	}
	return invalid(KeyChanged, "%s signs with a new key that its known log does not vouch for, so the site may have "+
		"been taken over; if the publisher confirms the key by another channel, run ardsign forget %[1]s", publisher)
}

// isReviewed reports whether a key is pinned, follows from the pinned log, or is being pinned by force.
func (j *Judge) isReviewed(ev *Evidence, signers state.Signers, publisher, key string) bool {
	isPinned := slices.Contains(j.Lock.KeysOf(publisher).Signing, key) || ev.successors[key]
	return isPinned && !signers.HaveReplaced(key) || j.ForceKeys
}

// fixedBy returns the nearest snapshot of a publisher, above d, that fixes d's bytes, or nil.
func (d *Document) fixedBy(publisher string) *Document {
	for ; d.node.IsFixed(); d = d.parent() {
		if origin.SameSite(d.parent().signer(), publisher) {
			return d.parent()
		}
	}
	return nil
}

// A visit is one run's view of publishers that have named no log yet. All keys that sign during it count alike.
type visit struct {
	// atStart holds, by site, the state.Signers that were known before. seen holds each key that has signed since.
	atStart, seen sync.Map
}

func (h *history) signersAtStart(publisher string) state.Signers {
	signers, _ := h.visit.atStart.LoadOrStore(strings.Clone(origin.Site(publisher)), h.state.Signers(publisher))
	return signers.(state.Signers)
}

// isUnbound reports whether any key in a publisher's did.json passes: on a first
// visit, and for as long as it has never named a log.
func (h *history) isUnbound(publisher string) bool { return !h.signersAtStart(publisher).NameALog() }

// noteKey takes in a key of an unbound publisher, and warns if it is a change. It
// returns the keys of earlier visits that have not signed in this one.
func (h *history) noteKey(ev *Evidence, publisher, key string) (unseen []string) {
	h.visit.seen.Store(strings.Clone(key), true)
	before := h.signersAtStart(publisher)
	warning := fmt.Sprintf("%s signs with a new key, %s; it had named no log, so nothing tells this from a takeover",
		publisher, key)
	if len(before) > 0 && before.Find(key).Key == "" && !slices.Contains(ev.warnings, warning) {
		ev.warnings = append(ev.warnings, warning)
	}
	for _, s := range before {
		if _, isSeen := h.visit.seen.Load(s.Key); !isSeen {
			unseen = append(unseen, s.Key)
		}
	}
	return unseen
}

// looseKeys returns the publisher's keys on an entry, unless a snapshot of that publisher covers the entry.
func (d *Document) looseKeys(e *verify.Entry) (keys []string) {
	publisher := e.Claimed().Publisher()
	if publisher == "" || origin.SameSite(d.signer(), publisher) || d.fixedBy(publisher) != nil {
		return nil
	}
	for _, s := range e.Signatures() {
		if s.Status == verify.Verified && s.Role == verify.Publisher && !isCertified(s) {
			keys = append(keys, lock.KeyOf(s))
		}
	}
	return keys
}

// rememberLooseKeys remembers the keys of d's entries that no snapshot covers, where their publishers are unbound.
func (g *gathering) rememberLooseKeys(ctx context.Context, d *Document) {
	h := g.history
	if h.isReplay || g.State == nil || d.continuity.result != pass {
		return
	}
	var entries []*verify.Entry
	for _, e := range d.Entries {
		entries = append(entries, e.Verified)
	}
	// The keys of entries that this run does not want would be new to the next.
	root := d.root().signer()
	becameBound := root != "" && h.isUnbound(root) && h.state.Signers(root).NameALog()
	if becameBound && g.selects != nil && d.signer() != root && d.fixedBy(root) == nil {
		entries = g.verifier.Signatures(ctx, d.node.Manifest, d.verifiedAs).Entries()
	}

	isSeen := map[string]bool{}
	for _, e := range entries {
		publisher := e.Claimed().Publisher()
		for _, key := range d.looseKeys(e) {
			if isSeen[key] || !h.isUnbound(publisher) || !g.Lock.AllowsKey(publisher, key, nil) {
				continue
			}
			isSeen[key] = true
			h.noteKey(d.Evidence, publisher, key)
			o := state.Observation{Publisher: publisher, Signer: state.Signer{Key: key}, IsNamed: g.names(d, publisher)}
			_ = h.state.Record(o) // a key that finds no room is new to the next run
		}
	}
}

// looseKeyCheck holds the keys of an entry that no snapshot of its publisher covers to those that are remembered.
func (d *decider) looseKeyCheck(e *Entry) check {
	signers := d.state.Signers(e.publisher())
	if !signers.NameALog() {
		return passed
	}
	keys := e.Document.looseKeys(e.Verified)
	isNew := func(key string) bool {
		return signers.Find(key).Key == "" && !d.isReviewed(e.Document.Evidence, signers, e.publisher(), key)
	}
	if i := slices.IndexFunc(keys, isNew); i >= 0 {
		return keyChanged(signers, e.publisher(), keys[i])
	}
	return passed
}

// Successors returns the keys on a document that follow from those that the lock pins for a publisher.
func (j *Judge) Successors(d *Document, publisher string) (keys []string) {
	pin := j.Lock.KeysOf(publisher)
	if len(pin.Signing) == 0 {
		return nil
	}
	for key := range d.Evidence.successors {
		keys = append(keys, key)
	}
	// A key whose proof is down keeps its entries unknown, and the lock must not make a refusal of that.
	for above := d; above != nil; above = above.parent() {
		if above.continuity.result == unknown {
			keys = append(keys, lock.KeyOf(above.Snapshot))
		}
	}
	if j.State != nil {
		for _, s := range j.State.Signers(publisher) {
			if descends(s, pin) {
				keys = append(keys, s.Key)
			}
		}
	}
	return keys
}

// Successors is [Judge.Successors] for the entry's publisher.
func (r *Ruling) Successors() []string { return r.judge.Successors(r.Document, r.publisher()) }

// OwnLog returns the key of the log that the entry's publisher names as its own, in the snapshot that lists it, or "".
func (r *Ruling) OwnLog() string {
	if d := r.Document; r.isOfSite(d.signer()) && d.namedLog != state.SharedLog {
		return d.namedLog
	}
	return ""
}
