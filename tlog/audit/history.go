package audit

import (
	"context"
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
}

// A Release is a leaf, judged. It may be an observation: see Kind. Its text
// comes from a manifest, so escape it for display.
type Release struct {
	// Log is the origin of the log that Index is of. It is set only if the host has former logs.
	Log      string         `json:"log,omitempty"`
	Index    uint64         `json:"index"`
	Time     time.Time      `json:"time"`
	Kind     tlog.Kind      `json:"kind"`
	Host     string         `json:"host"`
	URL      string         `json:"url"`
	Manifest catalog.Digest `json:"manifest"`
	// Verdict is that of the snapshot signature, from the stored evidence and
	// as of Time.
	verify.Verdict
	// Signer is set if the snapshot verified.
	Signer string `json:"signer,omitempty"`
	// Keys made the publishers' signatures that verified.
	Keys []Key `json:"keys"`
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

// A Key is a did:web signer with one of its keys, or a SPIFFE ID, whose keys
// come and go.
type Key struct {
	Signer string `json:"signer"`
	// Thumbprint is that of RFC 7638, and empty for a SPIFFE ID.
	Thumbprint string `json:"thumbprint,omitempty"`
}

// History returns every release and observation of a domain, with or without
// "www.". With a State, it scans only the leaves that were added since.
func (a *Auditor) History(ctx context.Context, host string) (History, error) {
	if err := checkDomains(host); err != nil {
		return History{}, err
	}
	ctx, _ = fetch.Begin(ctx)
	p, err := a.begin(ctx)
	if err != nil {
		return History{}, err
	}
	if err := p.scan(ctx, host); err != nil {
		return History{}, err
	}
	h, former, err := p.withFormer(ctx, host)
	if err != nil {
		return History{}, err
	}
	r := replay{Auditor: a, host: h, publisher: newPublisher()}
	if err := r.run(ctx, 0); err != nil {
		return History{}, err
	}
	p.commit()
	return History{
		Host: host, Checkpoint: p.checkpoint, Former: former, Releases: r.releases,
		Unknown: len(h.Unknown), KeyFromSite: a.named != nil,
	}, nil
}
