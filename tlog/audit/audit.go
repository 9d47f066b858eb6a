// Package audit checks a transparency log, tells a host's history from it, and
// raises alerts on changes that an ordinary release does not make.
//
// All of it is read from leaves proven to lie under a signed checkpoint, so
// whoever serves the log can withhold an answer but not trim one. A log that
// shows different histories to different readers is caught by a [State] that
// remembers its last checkpoint, and is stopped by witnesses.
//
// # What a record is compared with
//
// A domain and its www twin have one history. Keys, origins, endpoints and attestations belong to the publisher, so
// they carry across all of a host's manifests, and past records that lack the entry, its card or its signer's keys.
//
//   - A new version is compared with the newest before it. An entry that nested manifests repeat loses a signature or
//     an attestation when none of them has it any more, or when all had it and one does not.
//   - An observation is compared with records of both kinds. A release is compared with earlier releases, and with
//     observations only where no release has shown that identifier, version or publisher's key.
//   - What can be read of a damaged record is still compared. If nothing can, the next record is compared with the
//     one before.
//   - A signature whose keys cannot be had is inconclusive, and raises no [SignatureRemoved].
//   - A contributor's signature is invalid with no alert if it has expired, is for an earlier version, verified until
//     its key was retired, or is attached by a publisher's signature that does not hold.
//   - A new SVID for the same SPIFFE ID is no change of key, and a return to a replaced key is one.
//
// # What a monitor fetches
//
// A monitor asks for the manifest that discovery finds, both well-known paths, and each other logged URL on the
// domain. A copy of a manifest's newest release may be served at any of them. It then fetches every nested manifest,
// pinned artifact and card. The twin is asked where a newest release names it, and the DID document is that of the
// name that signs. While a domain signs and that document cannot be had, nothing is recorded, unless it never had one.
//
// These are outages, which raise no alert and hold up no other domain:
//
//   - status 429 or 5xx, or a reset, after the retries
//   - no manifest by any route, whereas 401, 403 or 404 for one of several, or for did.json, means that it is missing
//   - an HTML page with status 200, except at a manifest's URL, where it is passed over unless a later release
//     should be there
//   - any failure of a pinned artifact
//   - a failure other than 404 of an unpinned card that was read before; such a URL may be the server itself
//   - status 403 or a page from the log's host, except for an artifact, which is then missing
//   - for the grace, a stored artifact that the log has lost
//
// # The state file
//
// A [State] is saved as JSON, in version 2. It holds the last signed checkpoint, those of former logs, and for each
// host its leaves, keys, origins and attestations. It grows with the entries and versions that it has seen. If a host
// rolls its log back, each run fails until the newest log or a later one is served, and the file needs no repair.
//
// Two kinds of file may lie beside it. FILE.seen holds the newest checkpoint of a run that failed, until the state
// has caught up. FILE.SIZE-ROOT.checkpoint is written for each side of a fork. Two of one size prove the fork by
// themselves; at different sizes the proof also takes the larger log's tiles.
package audit

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// An Auditor reads one log. Log and Policy are required. It is not safe for
// concurrent use.
type Auditor struct {
	Log    *tlog.Reader
	Policy *tlog.Policy
	// State, if set, is what earlier calls saw. A call that returns no error
	// brings it up to date, and any other leaves it as it was.
	State *State
	// SPIFFEIDs are the workloads that may sign a release. If there are none,
	// each release is judged for the signer that the log admitted.
	SPIFFEIDs []string
	// Grace is how long a cache may still serve a checkpoint, or a release, that
	// was replaced. After it, the log counts as shrunk and the release as superseded.
	Grace time.Duration
	// Now is the clock. Nil is [time.Now].
	Now func() time.Time
	// Progress, if set, is called as leaves are read.
	Progress func(done, total uint64)

	// seen is the newest signed checkpoint that a call has verified, even a call
	// that failed. Each call proves that the log continues it.
	seen []byte
	// named is set if Policy is the audited site's own word.
	named *claims.NamedLog
	// openNamed opens a log that the audited site names. It is set if Log is one.
	openNamed func(url string) (*tlog.Reader, error)
	// hasExcerpt says that [Auditor.keepExcerpt] has done its work.
	hasExcerpt bool
}

// A pass is one call's view of the log, over its own copy of the state.
type pass struct {
	*Auditor
	now        time.Time
	state      stateFile
	checkpoint tlog.Checkpoint
}

// withinGrace reports whether what was replaced at a time may still be served.
// Without a grace it may not, even if the log's clock is ahead of ours.
func (p *pass) withinGrace(replacedAt time.Time) bool {
	return p.Grace > 0 && p.now.Before(replacedAt.Add(p.Grace))
}

// begin reads the checkpoint, and proves that it continues the saved ones.
func (a *Auditor) begin(ctx context.Context) (*pass, error) {
	if a.Log == nil || a.Policy == nil {
		return nil, errors.New("an audit needs a log and a policy")
	}
	p := &pass{Auditor: a, now: time.Now(), state: a.State.copy()}
	if a.Now != nil {
		p.now = a.Now()
	}
	if a.named != nil {
		p.state.Log = a.named
	}
	known, err := p.savedCheckpoints()
	if err != nil {
		return nil, err
	}
	return p, p.advance(ctx, known...)
}

func (p *pass) commit() {
	if p.State != nil {
		p.State.file = p.state
	}
}

// leaves visits the leaves from start on, and reports the progress.
func (p *pass) leaves(ctx context.Context, start uint64, visit func(index uint64, data []byte) error) error {
	const stride = 64
	return p.Log.Leaves(ctx, p.checkpoint, start, func(index uint64, data []byte) error {
		done := index + 1
		if p.Progress != nil && (done%stride == 0 || done == p.checkpoint.Size) {
			p.Progress(done-start, p.checkpoint.Size-start)
		}
		return visit(index, data)
	})
}

// scan adds to the state each leaf of these hosts, and of their twins, that it does not have yet.
func (p *pass) scan(ctx context.Context, hosts ...string) error {
	start := p.checkpoint.Size
	wanted := map[string][]*hostState{}
	for _, host := range hosts {
		h := p.state.host(host)
		h.includeTwin()
		if fetch.IsWhole(ctx) {
			// Evidence must prove by itself that no leaf is left out.
			h.Scanned, h.Leaves, h.Unknown = 0, nil, nil
		}
		start = min(start, h.Scanned)
		for _, name := range origin.SiteNames(host) {
			wanted[name] = append(wanted[name], h)
		}
	}
	if start == p.checkpoint.Size {
		return nil
	}
	err := p.leaves(ctx, start, func(index uint64, data []byte) error {
		for _, h := range wanted[string(hostOf(data))] {
			if err := h.add(index, data); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, host := range hosts {
		p.state.host(host).Scanned = p.checkpoint.Size
	}
	return nil
}

// add takes in one of the host's leaves, unless an earlier scan has.
func (h *hostState) add(index uint64, data []byte) error {
	if index < h.Scanned {
		return nil
	}
	l, err := parseLeaf(index, data)
	if err != nil {
		return err
	}
	if l.Leaf.Kind.Known() {
		h.Leaves = append(h.Leaves, l)
	} else {
		h.Unknown = append(h.Unknown, index)
	}
	return nil
}

// hostOf finds the host of a leaf without parsing the leaf. It misses no release
// or observation, since in canonical form only a digest comes before the host.
func hostOf(leaf []byte) []byte {
	_, rest, _ := bytes.Cut(leaf, []byte(`"host":"`))
	host, _, _ := bytes.Cut(rest, []byte(`"`))
	return host
}

func parseLeaf(index uint64, data []byte) (indexedLeaf, error) {
	leaf, err := tlog.ParseLeaf(data)
	if err != nil {
		return indexedLeaf{}, problem.Refused.Errorf("leaf %d: %w", index, err)
	}
	return indexedLeaf{Index: index, Leaf: leaf}, nil
}

func checkDomains(hosts ...string) error {
	for _, host := range hosts {
		if !identity.IsDomain(host) {
			return problem.BadInput.Errorf("%q is not a domain", host).WithHint("write it in lower case, as acme.example")
		}
	}
	return nil
}
