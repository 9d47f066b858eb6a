package judge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// saveTimeout bounds the wait for another process's hold on the state file.
const saveTimeout = time.Minute

// A history knows, for one run, which manifests were replaced and which
// entries withdrawn. It learns that from the state, the log, and the manifests
// of the run itself.
type history struct {
	*Judge
	// seen is Config.State or, without one, what this run has met.
	seen *state.State
	// readLog brings the index of releases up to date, once.
	readLog func() error

	mu sync.Mutex
	// unrecorded holds, by publisher, the manifests on its own site whose
	// withdrawals seen did not take in. They count for this run alone.
	unrecorded map[string][]*Document
}

func (j *Judge) newHistory(ctx context.Context) (*history, error) {
	h := &history{Judge: j, seen: j.State, unrecorded: map[string][]*Document{}}
	if h.seen == nil {
		h.seen = new(state.State)
	}
	h.readLog = sync.OnceValue(func() error { return j.releases.update(ctx, j.Releases, j.Log) })
	return h, h.seen.Load()
}

func (h *history) save(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	return h.seen.Save(ctx)
}

// admit finds out whether d is outdated and, if it is the newest, remembers it.
func (h *history) admit(d *Document) {
	h.checkAge(d)
	if d.outdated.Status != "" || !d.isTrusted {
		h.noteUnrecorded(d)
		return
	}
	if err := h.seen.Record(h.sightToRecord(d)); err != nil {
		d.outdated = unknownHistory(fmt.Errorf("what it withdraws cannot be remembered: %w", err))
	}
}

// checkAge sets d.outdated, if a newer manifest is known.
func (h *history) checkAge(d *Document) {
	if d.outdated.Status != "" || d.Snapshot.Status == verify.Invalid || d.partOf() != nil {
		return
	}
	s := h.sight(d)
	d.outdated = h.outdated(d, s)
	if d.outdated.Status != "" || !d.at.afterOutage {
		return
	}

	// While a domain's own manifest is down, a later route's answers for it. That
	// must not be older. But it is no rollback if it is, and replaces nothing if not.
	s.Places = append(s.Places, state.MainKey(d.Outcome.Domain))
	if h.outdated(d, s).Status != "" {
		d.outdated = verify.Verdict{Status: verify.Inconclusive, Reason: ManifestUnavailable, Message: fmt.Sprintf(
			"the manifest of %s is down, and is newer than %s", d.Outcome.Domain, d.Name)}
	}
}

// noteUnrecorded keeps a manifest's withdrawals for this run. Else an outage of
// its proof or its keys would let another source's copy bring an entry back.
func (h *history) noteUnrecorded(d *Document) {
	publisher := identity.Domain(d.Snapshot.Signer)
	// Anyone else could serve an old withdrawal, or forge one for a site that has no keys.
	if publisher == "" || !d.isServedBy(publisher) || d.partnerAbove(publisher) != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unrecorded[publisher] = append(h.unrecorded[publisher], d)
}

func (h *history) unrecordedOf(publisher string) []*Document {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.unrecorded[publisher])
}

// sightToRecord is sight, but a manifest that has no URL to be remembered
// under adds its withdrawals to those of the one that it is part of.
func (h *history) sightToRecord(d *Document) state.Sighting {
	s := h.sight(d)
	withdrawn := s.Withdrawn
	for whole := d.partOf(); s.Name == "" && len(s.Places) == 0 && len(withdrawn) > 0; whole = whole.partOf() {
		if whole == nil || !whole.isTrusted {
			break
		}
		s = h.sight(whole)
		s.Withdrawn = withdrawn
	}
	return s
}

// sight describes d for the state and the log.
func (h *history) sight(d *Document) (s state.Sighting) {
	s.Publisher = identity.Domain(d.node.Host())
	if d.Link == nil && d.Outcome.Domain != "" {
		s.Publisher = d.Outcome.Domain
	}
	if url := claims.ManifestURL(d.node.Manifest); url != "" {
		s.Name = state.Key(url)
	}
	s.Places = d.places()
	if d.signer() == "" {
		return s
	}

	s.Publisher, s.IssuedAt, s.Withdrawn = d.signer(), d.Snapshot.IssuedAt, d.withdrawals()
	if h.State != nil || h.Releases != nil {
		s.Digest, _ = d.node.Digest() // its snapshot was verified over these bytes
	}
	// A copy that names no URL is taken for the publisher's main manifest, as a log takes it.
	if s.Name == "" && d.Link == nil && !d.isServedBy(s.Publisher) {
		s.Places = append(s.Places, state.MainKey(s.Publisher))
	}
	return s
}

// partOf returns the manifest above d whose snapshot, by d's own host, fixes
// d's bytes, or nil. Then d is as current as that snapshot is.
func (d *Document) partOf() *Document {
	host := identity.Domain(d.node.Host())
	for ; d.node.IsFixed(); d = d.parent() {
		if host != "" && d.parent().signer() == host {
			return d.parent()
		}
	}
	return nil
}

// places returns the URLs for which d stands as the manifest of the moment.
func (d *Document) places() []string {
	if d.node.IsFixed() {
		return nil // its link chose it, and not its server
	}
	var places []string
	for _, url := range d.at.urls {
		// A store of files signs each redirect anew, and the state would grow with every run.
		if url != d.at.name && strings.Contains(url, "?") {
			continue
		}
		places = append(places, state.Key(url))
	}
	// Else removing the well-known file would let an old one at a later route pass.
	if d.at.isFirst && !d.at.afterOutage {
		places = append(places, state.MainKey(d.Outcome.Domain))
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// outdated returns the verdict on a manifest that is not the newest, or the zero Verdict.
func (h *history) outdated(d *Document, s state.Sighting) verify.Verdict {
	replaced := ""
	if h.State != nil {
		if mark, found := h.State.Newer(s); found {
			replaced = fmt.Sprintf("%s signed %s at %s", mark.Publisher, mark.URL, text.Time(mark.IssuedAt))
		}
	}
	if replaced == "" && h.Releases != nil {
		if err := h.readLog(); err != nil {
			return unknownHistory(err)
		}
		// A site's caches need time to catch up with the log.
		newer, found := h.releases.successor(s)
		if found && !h.Verify.Now().Before(newer.time.Add(h.Grace)) {
			replaced = fmt.Sprintf("release %d of %s was logged at %s", newer.index, newer.url, text.Time(newer.time))
		}
	}

	switch {
	case replaced == "":
		return verify.Verdict{}
	case isOutage(d.Snapshot.Verdict):
		// It may well be the newest.
		return d.Snapshot.Verdict
	case s.IssuedAt.IsZero():
		return rolledBack("%s has no verified snapshot, but %s", d.Name, replaced)
	}
	return rolledBack("%s was signed by %s at %s, but %s", d.Name, s.Publisher, text.Time(s.IssuedAt), replaced)
}

func rolledBack(format string, args ...any) verify.Verdict {
	return verify.Verdict{Status: verify.Invalid, Reason: RolledBack, Message: fmt.Sprintf(format, args...)}
}

// unknownHistory is the verdict where it cannot be told what is current.
func unknownHistory(err error) verify.Verdict {
	if problem.KindOf(err) == problem.Refused {
		return verify.Verdict{Status: verify.Invalid, Reason: LogInvalid, Message: problem.Describe(err)}
	}
	return verify.Verdict{Status: verify.Inconclusive, Reason: HistoryUnavailable, Message: problem.Describe(err)}
}

// reconsider holds a source that is settled to what the other sources of its run showed.
func (j *Judge) reconsider(ctx context.Context, o *Outcome, h *history) {
	if o.Err != nil {
		return
	}
	bars := h.newBars()
	for _, root := range o.Roots {
		h.checkAge(root)
		for e := range root.all() {
			j.bar(ctx, e, bars)
			if e.Nested != nil {
				h.checkAge(e.Nested)
			}
		}
	}
}
