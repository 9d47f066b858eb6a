package audit

import (
	"context"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// A History is all that a log holds of one host, oldest first.
type History struct {
	Host       string          `json:"host"`
	Checkpoint tlog.Checkpoint `json:"-"`
	Releases   []Release       `json:"releases"`
}

// A Release is a leaf, judged. It may be an observation: see Kind. Its text
// comes from a manifest, so escape it for display.
type Release struct {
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
	// Changes are against the last release of the same URL or, for an
	// observation, the last record of either kind.
	Changes []Change `json:"changes"`
	Alerts  []Alert  `json:"alerts"`

	leaf indexedLeaf
}

// A Key is a did:web signer with one of its keys, or a SPIFFE ID, whose keys
// come and go.
type Key struct {
	Signer string `json:"signer"`
	// Thumbprint is that of RFC 7638, and empty for a SPIFFE ID.
	Thumbprint string `json:"thumbprint,omitempty"`
}

// History returns every release and observation of a domain. With a State, it
// scans only the leaves that were added since.
func (a *Auditor) History(ctx context.Context, host string) (History, error) {
	if err := checkDomains(host); err != nil {
		return History{}, err
	}
	p, err := a.begin(ctx)
	if err != nil {
		return History{}, err
	}
	if err := p.scan(ctx, host); err != nil {
		return History{}, err
	}
	releases, err := p.replay(ctx, host, 0)
	if err != nil {
		return History{}, err
	}
	p.commit()
	return History{host, p.checkpoint, releases}, nil
}

// Manifest returns the manifest of a release that a listed, with its signature.
// The log keeps the signed value, so the author's layout is gone.
func (a *Auditor) Manifest(ctx context.Context, r Release) (*catalog.Manifest, error) {
	loaded, err := a.load(ctx, r.leaf, a.SPIFFEIDs)
	if err != nil {
		return nil, err
	}
	return loaded.manifest, nil
}

func checkDomains(hosts ...string) error {
	for _, host := range hosts {
		if !identity.IsDomain(host) {
			return problem.BadInput.Errorf("%q is not a domain", host).WithHint("write it in lower case, as acme.example")
		}
	}
	return nil
}

// replay judges a host's leaves in order, and returns those from an index on.
func (p *pass) replay(ctx context.Context, host string, from uint64) ([]Release, error) {
	leaves := p.state.Hosts[host].Leaves
	if len(leaves) == 0 || leaves[len(leaves)-1].Index < from {
		return nil, nil
	}
	first := map[catalog.Digest]*tlog.Leaf{}
	for i, l := range slices.Backward(leaves) {
		if l.Leaf.Kind == tlog.Release {
			first[l.Leaf.Manifest] = &leaves[i].Leaf
		}
	}
	var releases []Release
	released, seen := newTimeline(), newTimeline()
	for batch := range slices.Chunk(leaves, blobWorkers) {
		views := make([]*view, len(batch))
		err := parallel.Try(ctx, len(batch), blobWorkers, func(i int) (err error) {
			views[i], err = p.view(ctx, batch[i], first[batch[i].Leaf.Manifest])
			if isFlaw(err) {
				views[i], err = &view{indexedLeaf: batch[i], flaw: err}, nil
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, v := range views {
			past := seen
			if v.Leaf.Kind == tlog.Release {
				past = released
			}
			if v.Index >= from {
				r, err := p.judge(ctx, past, v)
				if err != nil {
					return nil, err
				}
				releases = append(releases, r)
			}
			if v.root == "" {
				continue // the next record is compared with the last that was readable
			}
			if seen.add(v); past == released {
				released.add(v)
			}
		}
	}
	return releases, nil
}

func (p *pass) judge(ctx context.Context, past *timeline, v *view) (Release, error) {
	r := Release{
		Index: v.Index, Time: v.Leaf.Time, Kind: v.Leaf.Kind, Host: v.Leaf.Host, URL: v.Leaf.URL, Manifest: v.Leaf.Manifest,
		Verdict: v.snapshot.Verdict, Keys: v.keys, Local: v.local, NotCompared: v.unopened, leaf: v.indexedLeaf,
	}
	flaw := v.flaw
	if v.root != "" {
		before := past.previous(v)
		pairs := pairEntries(before, v)
		r.Alerts = past.alerts(before, v, pairs)
		var err error
		if r.Changes, err = p.changes(ctx, before, v, pairs); isFlaw(err) {
			flaw = err
		} else if err != nil {
			return Release{}, problem.KindOf(err).Errorf("leaf %d: %w", v.Index, err)
		}
	}
	if flaw != nil {
		l := alertList{host: r.Host, alerts: r.Alerts}
		l.raise(RecordUnreadable, "the record cannot be read in full: %s", flaw.Error())
		r.Alerts = l.alerts
		r.Verdict = verify.Verdict{Status: verify.Inconclusive, Reason: verify.Reason(RecordUnreadable), Message: l.alerts[len(l.alerts)-1].Message}
	}
	if r.Status == verify.Verified {
		r.Signer = v.snapshot.Signer
	}
	return r, nil
}
