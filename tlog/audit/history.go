package audit

import (
	"context"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A History is all that a log, and its former logs, hold of one host, oldest first.
type History struct {
	Host     string    `json:"host"`
	Releases []Release `json:"releases"`
	// Unknown counts the host's leaves of a later kind, which were proven and skipped.
	Unknown int `json:"unknown,omitzero"`
	// KeyFromSite says that the log's key came from [Auditor.FindLog], so that all
	// this shows only that the log agrees with itself.
	KeyFromSite bool            `json:"keyFromSite,omitzero"`
	Checkpoint  tlog.Checkpoint `json:"log"`
	// Former holds the checkpoints of the host's earlier logs, oldest first.
	Former []tlog.Checkpoint `json:"formerLogs,omitempty"`
	// Standing is set only by [Auditor.HistoryAt].
	*Standing
}

// Err says why a sound log could not hold this history, or is nil.
func (h History) Err() error {
	for _, r := range h.Releases {
		if err := r.Err(); err != nil {
			return err
		}
	}
	if h.Standing == nil {
		return nil
	}
	for _, e := range h.Entries {
		if e.Reason == verify.Reason(RecordUnreadable) {
			return problem.Refused.Errorf("the artifact of %s: %s", shorten(e.Identifier), e.Message)
		}
	}
	return nil
}

// A Leaf says where a record lies, and what it is of.
type Leaf struct {
	// Log is the origin of the log that Index is of. It is set only if the host has former logs.
	Log      string         `json:"log,omitempty"`
	Index    uint64         `json:"index"`
	Time     time.Time      `json:"time"`
	Kind     tlog.Kind      `json:"kind"`
	Host     string         `json:"host"`
	URL      string         `json:"url"`
	Manifest catalog.Digest `json:"manifest"`
}

// A Release is a leaf, judged. It may be an observation: see Kind. Its text
// comes from a manifest, so escape it for display.
type Release struct {
	Leaf
	// Verdict is that of the snapshot signature, from the stored evidence and
	// as of Time.
	verify.Verdict
	// Signer is set if the snapshot verified.
	Signer string `json:"signer,omitempty"`
	// Keys made the publishers' signatures that verified.
	Keys []Key `json:"keys"`
	// KeyChanges are those of publishers, and then of contributors.
	KeyChanges []KeyChange `json:"keyChanges,omitempty"`
	// Contributors holds the verdicts on what others than the publishers signed, as of Time.
	Contributors []Contribution `json:"contributors,omitempty"`
	// Local lists each DID whose document the log read from a file, and not
	// from its domain.
	Local []string `json:"local,omitempty"`
	// NotCompared names each nested manifest whose entries were not compared:
	// the log does not hold it, or it is unreadable or past a limit.
	NotCompared []string `json:"notCompared,omitempty"`
	// Withdrawn is what this snapshot withdraws and the last did not, and
	// Restored the reverse. Both need a verified snapshot by the identifier's publisher.
	Withdrawn []Withdrawal `json:"withdrawn,omitempty"`
	Restored  []Withdrawal `json:"restored,omitempty"`
	// Changes are against the last release of the same manifest or, for an
	// observation, the last record of either kind.
	Changes []Change `json:"changes"`
	Alerts  []Alert  `json:"alerts"`
}

// Err says why a sound log could not hold this record, or is nil. A release
// must verify, while an observation may be of anything.
func (r Release) Err() error {
	if r.Reason == verify.Reason(RecordUnreadable) || r.Kind == tlog.Release && r.Status != verify.Verified {
		return problem.Refused.Errorf("%s %d is %s: %s", r.Kind, r.Index, r.Status, r.Message)
	}
	return nil
}

// AllKeys returns Keys, and then those of the contributions that verified.
func (r Release) AllKeys() []Key {
	keys := slices.Clone(r.Keys)
	for _, c := range r.Contributors {
		if c.Status == verify.Verified {
			keys = append(keys, c.Key)
		}
	}
	return distinct(keys)
}

// A Key is a did:web signer with one of its keys, or a SPIFFE ID, whose keys
// come and go.
type Key struct {
	Signer string `json:"signer"`
	// Thumbprint is that of RFC 7638, and empty for a SPIFFE ID.
	Thumbprint string `json:"thumbprint,omitempty"`
}

func (k Key) String() string {
	if k.Thumbprint == "" {
		return k.Signer
	}
	return k.Signer + " with the key " + k.Thumbprint
}

// A KeyChange is a party that signs with another key or SPIFFE ID than before.
type KeyChange struct {
	Old Key `json:"old"`
	New Key `json:"new"`
}

// History returns every release and observation of a domain, with or without
// "www.". With a State, it scans only the leaves that were added since.
func (a *Auditor) History(ctx context.Context, host string) (History, error) {
	ctx, _ = fetch.Begin(ctx)
	p, h, history, err := a.readLeaves(ctx, host)
	if err != nil {
		return History{}, err
	}
	r := replay{Auditor: a, host: h, publisher: newPublisher()}
	if err := r.run(ctx, 0); err != nil {
		return History{}, err
	}
	history.Releases = r.releases
	p.commit()
	return history, nil
}

// HistoryAt is [Auditor.History] until a moment, with what stood then. A nil at
// is the time of the newest record. A url keeps to the manifest that is released under it.
func (a *Auditor) HistoryAt(ctx context.Context, host string, at *time.Time, url string) (History, error) {
	ctx, _ = fetch.Begin(ctx)
	p, h, history, err := a.readLeaves(ctx, host)
	if err != nil {
		return History{}, err
	}
	if at == nil {
		at = new(h.newestTime())
	}
	isWanted := func(l Leaf) bool { return url == "" || seriesOf(l.Host, l.URL) == seriesOf(host, url) }
	r := replay{Auditor: a, host: new(hostState), publisher: newPublisher()}
	var next time.Time
	for _, l := range h.Leaves {
		if !l.Leaf.Time.After(*at) {
			r.host.Leaves = append(r.host.Leaves, l)
		} else if next.IsZero() && isWanted(newRelease(l).Leaf) {
			next = l.Leaf.Time
		}
	}
	if err := r.run(ctx, 0); err != nil {
		return History{}, err
	}
	history.Standing, err = r.standing(ctx, *at, isWanted)
	if err != nil {
		return History{}, err
	}
	history.UnreadLogs, err = p.unreadLogs(ctx, host)
	if err != nil {
		return History{}, err
	}
	history.Next = next
	history.Releases = slices.DeleteFunc(r.releases, func(r Release) bool { return !isWanted(r.Leaf) })
	p.commit()
	return history, nil
}

// readLeaves begins a pass, and returns a host's leaves and a history that has no releases yet.
func (a *Auditor) readLeaves(ctx context.Context, host string) (*pass, *hostState, History, error) {
	if err := checkDomains(host); err != nil {
		return nil, nil, History{}, err
	}
	if err := a.keepExcerpt(ctx); err != nil {
		return nil, nil, History{}, err
	}
	p, err := a.begin(ctx)
	if err == nil {
		err = p.scan(ctx, host)
	}
	if err != nil {
		return nil, nil, History{}, err
	}
	h, former, err := p.withFormer(ctx, host)
	if err != nil {
		return nil, nil, History{}, err
	}
	return p, h, History{
		Host: host, Checkpoint: p.checkpoint, Former: former, Unknown: len(h.Unknown), KeyFromSite: a.named != nil,
	}, nil
}

func (h *hostState) newestTime() (newest time.Time) {
	for _, l := range h.Leaves {
		if l.Leaf.Time.After(newest) {
			newest = l.Leaf.Time
		}
	}
	return newest
}
