package judge

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// Whoever holds a site can list a key in its did.json, but has neither the
// publisher's signing key nor the key of its log. So once a publisher has named a
// log, a new signing key needs a proof from the known log, and a new log needs the known key.

// A succession is the evidence on a snapshot whose key is new to the state or the lock.
type succession struct {
	// log is the key of the known log that holds the snapshot, or "".
	log string
	// outage says why it cannot be told whether one does.
	outage error
}

// namedLog returns the log that d's snapshot names: its key if it is the publisher's
// own, and otherwise [state.SharedLog] or "". A shared log admits whoever holds the domain.
func (d *Document) namedLog() string {
	url, vkey := claims.Log(d.node.Manifest)
	vkey = strings.TrimSpace(vkey)
	if url == "" && vkey == "" {
		return ""
	}
	name, _, _ := strings.Cut(vkey, "+")
	isOwn := state.IsOnSite(url, d.signer()) && state.IsOnSite("https://"+name, d.signer())
	if !isOwn || int64(len(vkey)) > limit.LogURL.Max {
		return state.SharedLog
	}
	if _, err := tlog.NewPolicy(vkey); err != nil {
		return state.SharedLog
	}
	return strings.Clone(vkey)
}

// findSuccession asks the logs that the state and the lock know about a key that either lacks.
func (g *gathering) findSuccession(ctx context.Context, d *Document) (found succession) {
	if d.signer() == "" || d.isFixedBy(d.signer()) {
		return found
	}
	key, signers := lock.KeyOf(d.Snapshot), g.history.state.Signers(d.signer())
	var logs []string
	if signers.Find(key).Key == "" {
		for _, s := range signers {
			logs = append(logs, s.Log)
		}
	}
	if pin := g.Lock.KeysOf(d.signer()); !slices.Contains(pin.Signing, key) && !descends(signers.Find(key), pin) {
		logs = append(logs, slices.DeleteFunc(pin.Logs, signers.HaveReplaced)...)
	}
	for _, vkey := range logs {
		if vkey == "" || vkey == state.SharedLog {
			continue
		}
		isLogged, err := g.isSignatureLogged(ctx, d, vkey)
		if isLogged {
			return succession{log: vkey}
		}
		if err != nil {
			found.outage = err
		}
	}
	return found
}

// isSignatureLogged reports whether a log holds d, as it is signed. It fails only for an outage.
func (g *gathering) isSignatureLogged(ctx context.Context, d *Document, vkey string) (bool, error) {
	log, err := tlog.NewPolicy(vkey)
	if err != nil {
		return false, nil
	}
	// A file or a mirror may lack the proof that the publisher serves.
	places := []location{d.at}
	if url := claims.ManifestURL(d.node.Manifest); state.IsOnSite(url, d.signer()) {
		places = append(places, g.servedAt(url, url))
	}
	var outage error
	for _, at := range places {
		if at.proof == nil {
			continue
		}
		proof, err := at.proof(ctx)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			outage = err
		} else if err == nil {
			if inclusion, err := log.VerifyProof(proof, d.node.Manifest); err == nil {
				return g.isLoggedKey(ctx, d, inclusion)
			}
			outage = nil
		}
	}
	return false, outage
}

// isLoggedKey checks the snapshot's key against the evidence of its leaf. The proof
// covers only the signed bytes, and anyone can sign those again with a key of their own.
func (g *gathering) isLoggedKey(ctx context.Context, d *Document, inclusion tlog.Inclusion) (bool, error) {
	logURL, _ := claims.Log(d.node.Manifest)
	if !state.IsOnSite(logURL, d.signer()) {
		logURL = "https://" + inclusion.Origin
	}
	url := strings.TrimRight(logURL, "/") + "/" + tlog.BlobPath(inclusion.Leaf.Evidence)
	data, _, err := fetch.Get(ctx, g.Verify.HTTPClient, fetch.Request{URL: url, Limit: limit.LogBlob})
	if err != nil && !fetch.IsNotFound(err) {
		return false, err
	}
	if !inclusion.Leaf.Evidence.Matches(data) {
		return false, nil
	}
	evidence, err := tlog.ParseEvidence(data)
	if err != nil || evidence.JWS != claims.Snapshot(d.node.Manifest).JWS {
		return false, nil
	}
	// Two keys verify each ECDSA signature.
	logged, err := didweb.ParseDocument(evidence.DIDDocuments[d.Snapshot.Signer])
	isSigningKey := func(k didweb.Key) bool { return k.Thumbprint == d.Snapshot.Key }
	return isCertified(d.Snapshot) || err == nil && slices.ContainsFunc(logged.Keys(), isSigningKey), nil
}

// isCertified reports whether a signer is held by a bundle that the user names, and not by its site.
func isCertified(s verify.Signature) bool { return identity.ProfileOf(s.Signer).Certified() }

// descends reports whether the state has followed a publisher from a pinned key to a signer.
func descends(s state.Signer, pin lock.Keys) bool {
	return slices.ContainsFunc(s.Former, func(key string) bool { return slices.Contains(pin.Signing, key) })
}

// admitKey sets d.continuity, and adds to d's observation the keys to remember.
// Documents are admitted in order, so a key that a root proves counts below it.
func (h *history) admitKey(d *Document) {
	d.continuity = passed
	publisher := d.signer()
	if publisher == "" || d.isFixedBy(publisher) {
		return
	}
	isUnbound := h.isUnbound(publisher) // which is asked before anything is recorded
	o, signers := &d.observation, h.state.Signers(publisher)
	signer := state.Signer{Key: lock.KeyOf(d.Snapshot), Log: d.namedLog()}
	proven, pin := d.succession.log, h.Lock.KeysOf(publisher)
	isProving := func(s state.Signer) bool { return proven != "" && s.Log == proven }
	provesForPin := func(s state.Signer) bool {
		return isProving(s) && (slices.Contains(pin.Signing, s.Key) || descends(s, pin))
	}
	if slices.Contains(pin.Logs, proven) || slices.ContainsFunc(signers, provesForPin) {
		d.Evidence.successors[signer.Key] = true
	}

	marks := h.state.Marks(*o)
	namedALog := func(m state.Mark) bool { return signers.Find(m.Key).Log != "" }
	dropsLog := signer.Log == "" && slices.ContainsFunc(marks, namedALog)
	wasAccepted := func(m state.Mark) bool { return m.Key == signer.Key && m.Digest == o.Digest }
	switch {
	case signers.Find(signer.Key).Key != "" || isCertified(d.Snapshot):
		o.Signer = signer
	case isUnbound:
		o.Signer = signer
		h.warnOfChange(d.Evidence, publisher, signer.Key)
	case slices.ContainsFunc(signers, isProving) && !dropsLog:
		o.Signer, o.ProvenBy = signer, proven
	case slices.ContainsFunc(marks, wasAccepted) || h.isReviewed(d.Evidence, signers, publisher, signer.Key):
		// The key is not remembered: one project's lock must not speak for another's.
	case d.succession.outage != nil:
		d.continuity = unavailable(ProofUnavailable, "%s signs with a new key, and its log's proof cannot be had: %s",
			publisher, problem.Describe(d.succession.outage))
	default:
		d.continuity = keyChanged(publisher)
	}
}

func keyChanged(publisher string) check {
	return invalid(KeyChanged, "%s signs with a new key that its known log does not vouch for, so the site may have "+
		"been taken over; if the publisher confirms the key by another channel, run ardsign forget %[1]s", publisher)
}

// isReviewed reports whether a key is pinned, follows from the pinned log, or is being pinned by force.
func (j *Judge) isReviewed(ev *Evidence, signers state.Signers, publisher, key string) bool {
	isPinned := slices.Contains(j.Lock.KeysOf(publisher).Signing, key) || ev.successors[key]
	return isPinned && !signers.HaveReplaced(key) || j.ForceKeys
}

// isFixedBy reports whether a snapshot of a publisher, above d, fixes d's bytes.
func (d *Document) isFixedBy(publisher string) bool {
	for ; d.node.IsFixed(); d = d.parent() {
		if origin.Site(d.parent().signer()) == origin.Site(publisher) {
			return true
		}
	}
	return false
}

// signersAtStart returns what the state knew of a publisher before this run taught it anything.
func (h *history) signersAtStart(publisher string) state.Signers {
	signers, _ := h.atStart.LoadOrStore(origin.Site(publisher), h.state.Signers(publisher))
	return signers.(state.Signers)
}

// isUnbound reports whether any key in a publisher's did.json passes: on a first
// visit, and for as long as it has never named a log.
func (h *history) isUnbound(publisher string) bool { return !h.signersAtStart(publisher).NameALog() }

func (h *history) warnOfChange(ev *Evidence, publisher, key string) {
	before := h.signersAtStart(publisher)
	warning := fmt.Sprintf("%s signs with a new key, %s; it had named no log, so nothing tells this from a takeover",
		publisher, key)
	if len(before) > 0 && before.Find(key).Key == "" && !slices.Contains(ev.warnings, warning) {
		ev.warnings = append(ev.warnings, warning)
	}
}

// looseKeys returns the publisher's keys on an entry, unless a snapshot of that publisher covers the entry.
func (d *Document) looseKeys(e *verify.Entry) (keys []string) {
	publisher := e.Claimed().Publisher()
	if publisher == "" || origin.Site(d.signer()) == origin.Site(publisher) || d.isFixedBy(publisher) {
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
	if becameBound && g.selects != nil && d.signer() != root && !d.isFixedBy(root) {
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
			h.warnOfChange(d.Evidence, publisher, key)
			o := state.Observation{Publisher: publisher, Signer: state.Signer{Key: key}, Via: g.via(d, publisher)}
			_ = h.state.Record(o) // a key that finds no room is new to the next run
		}
	}
}

// looseKeyCheck holds the keys of an entry that no snapshot of its publisher covers to those that are remembered.
func (d *decider) looseKeyCheck(e *Entry) check {
	keys := e.Document.looseKeys(e.Verified)
	if len(keys) == 0 {
		return passed
	}
	signers := d.state.Signers(e.publisher())
	isNew := func(key string) bool {
		return signers.Find(key).Key == "" && !d.isReviewed(e.Document.Evidence, signers, e.publisher(), key)
	}
	if signers.NameALog() && slices.ContainsFunc(keys, isNew) {
		return keyChanged(e.publisher())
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
	if d := r.Document; d.signer() == r.publisher() && d.signer() != "" && d.namedLog() != state.SharedLog {
		return d.namedLog()
	}
	return ""
}
