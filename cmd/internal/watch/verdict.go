package watch

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/secret"
	"github.com/ardsign/ardsign/policy"
	"github.com/ardsign/ardsign/verify"
)

// A Verdict is the decision in force on one identifier. It never changes.
type Verdict struct {
	Identifier string
	// Known says that a source lists the identifier, or has since the start.
	Known bool
	// Entries holds every allowed version and type, newest first.
	Entries []gate.Entry
	// Entry is the first of Entries, or nil.
	Entry *gate.Entry
	// Refusal says why Entry is nil. Rule is the policy's that refused it, if one
	// did, Failures are all that did, and Diff is what has changed since a lock approved it.
	Refusal  *relay.Refusal
	Rule     string
	Failures []policy.Failure
	Diff     []string
	// Outdated is done once a different verdict has taken over.
	Outdated context.Context

	refused []gate.Refusal
	located []string
	// term is shared with the later verdicts that say the same.
	*term
}

// A term is the time during which a verdict says the same.
type term struct {
	outdate context.CancelFunc
	mcp     mcpAllowance
}

// Verdict returns the decision on an identifier. It checks no signature and
// fetches nothing, so it may lie on a call's path.
func (w *Watcher) Verdict(identifier string) *Verdict {
	w.updateIfDue()
	w.published.RLock()
	defer w.published.RUnlock()
	return cmp.Or(w.verdicts[identifier], w.unlisted)
}

// PolicyDigest returns that of the policy in force.
func (w *Watcher) PolicyDigest() catalog.Digest { return w.inForce().Policy.Digest() }

// Owner says which origins may have the entry's secrets, if the user names none.
func (v *Verdict) Owner() secret.Owner {
	if b := v.mcp.watcher.opts.Bare; b != nil {
		return secret.Owner{Approved: []string{b.Identifier}}
	}
	owner := secret.Owner{Identifier: v.Identifier}
	for _, e := range v.Entries {
		owner.Approved = append(owner.Approved, e.Approved...)
	}
	return owner
}

// Allowed returns every allowed entry, by identifier and then newest first.
func (w *Watcher) Allowed() []gate.Entry {
	w.updateIfDue()
	w.published.RLock()
	verdicts := slices.Collect(maps.Values(w.verdicts))
	w.published.RUnlock()

	slices.SortFunc(verdicts, func(a, b *Verdict) int { return cmp.Compare(a.Identifier, b.Identifier) })
	entries := make([]gate.Entry, 0, len(verdicts))
	for _, v := range verdicts {
		entries = append(entries, v.Entries...)
	}
	return entries
}

// Changed returns a channel that is closed at the next change of [Watcher.Allowed].
// Call it before Allowed, so that no change falls between the two.
func (w *Watcher) Changed() <-chan struct{} {
	w.published.RLock()
	defer w.published.RUnlock()
	return w.changed
}

// Hold returns a context that ends, with a [*relay.Refusal] as its cause, once a
// release is no longer allowed. Another at the same endpoint may have other tenants.
func (w *Watcher) Hold(ctx context.Context, held Release) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	check := func() *Verdict {
		v := w.Verdict(held.identifier)
		if !slices.ContainsFunc(v.Entries, func(e gate.Entry) bool { return ReleaseOf(&e) == held }) {
			cancel(cmp.Or(v.Refusal, relay.ErrReplaced))
		}
		return v
	}
	v := check()
	go func() {
		for ctx.Err() == nil {
			select {
			case <-v.Outdated.Done():
				v = check()
			case <-ctx.Done():
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// A Release names one entry, and keeps no manifest's text in memory.
type Release struct {
	identifier string
	// key tells apart the entries of one identifier.
	key string
}

// ReleaseOf returns the release that an entry is.
func ReleaseOf(e *gate.Entry) Release {
	key := fmt.Sprintf("%q %q %q %q", e.ReadAs, e.Version, e.Digest, e.Endpoints)
	return Release{identifier: strings.Clone(e.Identifier), key: key}
}

// publish hands the tracker's new verdicts to readers. It runs with w.updating held.
func (w *Watcher) publish() {
	update := w.tracker.Update()
	// No entry may be served before the endpoints of its neighbours are known.
	w.published.Lock()
	for _, decided := range update.Verdicts {
		old := cmp.Or(w.verdicts[decided.Identifier], new(Verdict))
		w.owners.move(decided.Identifier, old.located, decided.Located)
	}
	w.published.Unlock()

	allowedChanged, added := false, false
	for _, decided := range update.Verdicts {
		old, v := w.verdicts[decided.Identifier], newVerdict(decided) // only publish writes w.verdicts
		if old == nil && v == nil {
			continue
		}
		added = added || old == nil
		if w.replace(decided.Identifier, old, v) {
			allowedChanged = allowedChanged || len(decided.Allowed) > 0 || old != nil && old.Entry != nil
		}
	}
	w.publishUnlisted(update.Unlisted, added)
	w.scheduleLapse(update.Next)
	if allowedChanged {
		w.published.Lock()
		defer w.published.Unlock()
		close(w.changed)
		w.changed = make(chan struct{})
	}
}

// newVerdict returns nil for an identifier that is forgotten.
func newVerdict(decided gate.Verdict) *Verdict {
	v := &Verdict{
		Identifier: decided.Identifier, Known: true, Entries: decided.Allowed,
		refused: decided.Refused, located: decided.Located,
	}
	switch {
	case len(v.Entries) > 0:
		v.Entry = &v.Entries[0]
	case len(v.refused) > 0:
		first := v.refused[0]
		v.Refusal, v.Rule, v.Failures, v.Diff = refusalOf(first), first.Rule, first.Failures, first.Diff
	default:
		return nil
	}
	return v
}

// refusalOf returns a gate's refusal as a client is told of it.
func refusalOf(r gate.Refusal) *relay.Refusal {
	// As in a report, the reason is the verdict's, unless it is the policy that says no.
	reason := string(r.Reason)
	switch {
	case r.Reason != policy.NotVerified || r.Cause == "":
	case r.Outage && r.Cause == verify.NotSigned:
		// A lock approves the entry unsigned, so all that can be missing is its artifact.
		reason = string(verify.ArtifactUnavailable)
	default:
		reason = string(r.Cause)
	}
	var failures []string
	for _, f := range r.Failures {
		failures = append(failures, f.String())
	}
	return newRefusal(cmp.Or(r.Identifier, "the entry"), reason, strings.Join(failures, "; "), r.Outage)
}

func newRefusal(identifier, reason, message string, outage bool) *relay.Refusal {
	verb := " is refused: "
	if outage {
		verb = " cannot be checked: "
	}
	return &relay.Refusal{Reason: reason, Message: identifier + verb + message, Outage: outage}
}

// replace puts v, which may be nil, in the place of old. It reports whether they differ.
func (w *Watcher) replace(identifier string, old, v *Verdict) (differ bool) {
	differ = v == nil || old == nil || !v.equal(old)
	switch {
	case v == nil:
	case differ:
		w.begin(v, old)
	default:
		// The new entries take over, so that the old manifest's text can be freed.
		v.Outdated, v.term = old.Outdated, old.term
		if v.Refusal != nil && *v.Refusal == *old.Refusal {
			v.Refusal = old.Refusal
		}
	}

	// An allowance is reported before its first call, but nothing may delay a cut-off.
	report := differ && v != nil && w.opts.OnChange != nil
	if report && v.Entry != nil {
		w.opts.OnChange(v)
	}
	w.published.Lock()
	if v == nil {
		delete(w.verdicts, identifier)
	} else {
		w.verdicts[identifier] = v
	}
	w.published.Unlock()
	if differ && old != nil {
		old.outdate()
	}
	if report && v.Entry == nil {
		w.opts.OnChange(v)
	}
	if v != nil {
		v.mcp.expire() // another process may have held or forgotten a tool list
	}
	return differ
}

// renew has the allowance of the one server made anew, since something else than its entry has changed.
func (w *Watcher) renew() {
	w.updating.Lock()
	defer w.updating.Unlock()
	old := w.verdicts[w.opts.Identifier]
	if old == nil || w.opts.Identifier == "" {
		return
	}
	v := *old
	w.begin(&v, old)
	w.published.Lock()
	w.verdicts[v.Identifier] = &v
	w.published.Unlock()
	old.outdate()
}

// begin starts the term of a verdict that says something new.
func (w *Watcher) begin(v, old *Verdict) {
	v.term = &term{mcp: mcpAllowance{watcher: w}}
	v.Outdated, v.outdate = context.WithCancel(context.Background())
	old = cmp.Or(old, &Verdict{term: new(term)})
	v.mcp.inherited, v.mcp.lineage = old.mcp.latestFilter(), old.mcp.lineage.next(v, old)
}

// equal reports whether v and other say the same. A refusal's words may differ,
// since the message of an outage names ports and times.
func (v *Verdict) equal(other *Verdict) bool {
	if v.Refusal != nil && other.Refusal != nil {
		return v.Refusal.Reason == other.Refusal.Reason && v.Refusal.Outage == other.Refusal.Outage &&
			(v.Refusal.Outage || v.Refusal.Message == other.Refusal.Message)
	}
	return slices.EqualFunc(v.Entries, other.Entries, sameEntry)
}

func sameEntry(a, b gate.Entry) bool {
	sameAttestation := func(x, y verify.Attestation) bool { return x.Issuer == y.Issuer && x.Type == y.Type }
	return a.JSON == b.JSON && a.Source == b.Source && a.Digest == b.Digest && a.ReadAs == b.ReadAs &&
		a.Rule == b.Rule && a.Exception == b.Exception && a.Until.Equal(b.Until) &&
		slices.Equal(a.Interfaces, b.Interfaces) && slices.Equal(a.Approved, b.Approved) &&
		slices.EqualFunc(a.Attestations, b.Attestations, sameAttestation) &&
		slices.EqualFunc(a.ToolLists, b.ToolLists, bytes.Equal) && a.Tools.Equal(b.Tools) && a.Signer == b.Signer
}

// publishUnlisted renews the verdict on identifiers that no source lists. It is
// outdated if it differs, or if forced, as when one of them has got a verdict of its own.
func (w *Watcher) publishUnlisted(refusal gate.Refusal, forced bool) {
	old := w.unlisted
	v := &Verdict{Identifier: w.opts.Identifier, Refusal: refusalOf(refusal)}
	if old != nil && *v.Refusal == *old.Refusal && !forced {
		return
	}
	w.begin(v, nil)
	w.published.Lock()
	w.unlisted = v
	w.published.Unlock()
	if old != nil {
		old.outdate()
	}
}
