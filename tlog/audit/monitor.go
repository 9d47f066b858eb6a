package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// MonitorOptions configure [Auditor.Monitor].
type MonitorOptions struct {
	// HTTPClient fetches what the domains serve. Nil is a client that refuses
	// private addresses.
	HTTPClient *http.Client
	// Verifier judges what is served by today's keys. Nil is one that uses
	// HTTPClient and the auditor's clock, and so knows no SPIFFE roots.
	Verifier *verify.Verifier
	// Ignore lists the alerts to leave out of the report.
	Ignore []Code
	// Record, if set, is called with a manifest that a host serves at a URL, and
	// with its cards and nested manifests by URL, if any of them differs from the
	// log's last record. It should add an observation to the log, and return once
	// the checkpoint covers that. It is called for several hosts at once, and may
	// be called twice with the same manifest.
	Record func(ctx context.Context, host, url string, m *catalog.Manifest, fetched map[string][]byte) error
}

// A Report is the outcome of one pass of [Auditor.Monitor].
type Report struct {
	// Releases are those that no earlier pass has reported in full, oldest first.
	Releases []Release `json:"releases"`
	// Unknown counts the domains' new leaves of a later kind, which were skipped.
	Unknown int `json:"unknown,omitzero"`
	// Alerts are those of Releases, and then those about what is served now.
	Alerts []Alert `json:"alerts"`
	// Unchecked is empty if the pass was complete.
	Unchecked  []Unchecked     `json:"unchecked,omitempty"`
	Checkpoint tlog.Checkpoint `json:"log,omitzero"`
}

// Unchecked says why something of a host was not read, compared or recorded.
type Unchecked struct {
	Host    string `json:"host"`
	Message string `json:"message"`
}

// Monitor compares what each domain serves now with the log, and judges its new
// releases. Whatever cannot be reached is listed as [Unchecked], holds up no
// other domain, and is taken up again by the next pass. Deliver the report
// before saving the State: a crash then repeats an alert, and never loses one.
func (a *Auditor) Monitor(ctx context.Context, domains []string, o MonitorOptions) (Report, error) {
	if err := checkDomains(domains...); err != nil {
		return Report{}, err
	}
	if err := checkIgnored(o.Ignore); err != nil {
		return Report{}, err
	}
	if o.Verifier == nil {
		var err error
		o.Verifier, err = verify.New(verify.Options{HTTPClient: o.HTTPClient, Now: a.Now})
		if err != nil {
			return Report{}, err
		}
	}
	ctx, run := fetch.Begin(fetch.Retrying(ctx))
	ctx, run = run.Afresh(ctx)
	p, err := a.begin(ctx)
	if errors.Is(err, errLogLeft) && a.State.file.Log != nil {
		message := fmt.Sprintf("%s; %s", errLogLeft, howToFollow(*a.State.file.Log))
		return Report{Alerts: []Alert{{Code: LogChanged, Message: message}}}, nil
	}
	if errors.Is(err, errLogReplaced) {
		return Report{Alerts: []Alert{{Code: LogChanged, Message: err.Error()}}}, nil
	}
	if err != nil {
		return Report{}, err
	}
	m := &monitor{pass: p, opts: o, hosts: slices.Compact(slices.Sorted(slices.Values(domains)))}
	if err := m.run(ctx, run); err != nil {
		return Report{}, err
	}
	p.commit()
	return m.report(), nil
}

type monitor struct {
	*pass
	opts       MonitorOptions
	hosts      []string
	hostPasses []*hostPass

	// observed counts the bytes of this pass's observations.
	observed *semaphore.Weighted
	// endpointBytes counts the endpoints of large sites, which are kept until the pass ends.
	endpointBytes int64
}

// A hostPass is what one pass finds of one host.
type hostPass struct {
	*hostState
	name string
	// reportedBefore is where the last pass stopped.
	reportedBefore uint64
	// isBehind says that the log could not be read, so Publisher lacks its newest records.
	isBehind bool
	site     *site

	releases  []Release
	live      alertList
	unchecked []error
}

// run reads the log before the domains, to learn their URLs, and again after:
// a manifest that is logged and deployed meanwhile must not seem unlogged.
func (m *monitor) run(ctx context.Context, run *fetch.Run) error {
	if err := m.scan(ctx, m.hosts...); err != nil {
		return err
	}
	for _, host := range m.hosts {
		h := m.state.host(host)
		w := &hostPass{hostState: h, name: host, reportedBefore: h.Reported, live: alertList{host: host}}
		m.hostPasses = append(m.hostPasses, w)
		m.resume(ctx, w)
	}

	m.visitAll(ctx, run)

	ctx, _ = run.Afresh(ctx)
	if err := m.advance(ctx, m.checkpoint); err != nil {
		return err
	}
	if err := m.scan(ctx, m.hosts...); err != nil {
		return err
	}
	for _, w := range m.hostPasses {
		m.follow(ctx, w)
		m.compareSite(w)
	}
	return ctx.Err()
}

func (m *monitor) report() Report {
	r := Report{Checkpoint: m.checkpoint}
	var live []Alert
	listed := map[Unchecked]bool{}
	for _, w := range m.hostPasses {
		r.Releases = append(r.Releases, w.releases...)
		live = append(live, w.live.alerts...)
		for _, err := range w.unchecked {
			u := Unchecked{w.name, problem.Describe(err)}
			if !listed[u] {
				r.Unchecked = append(r.Unchecked, u)
			}
			listed[u] = true
		}
		known, _ := slices.BinarySearch(w.Unknown, w.reportedBefore)
		r.Unknown += len(w.Unknown) - known
	}
	slices.SortFunc(r.Releases, func(a, b Release) int { return cmp.Compare(a.Index, b.Index) })
	// A site that is watched under both of its names has each record once.
	r.Releases = slices.CompactFunc(r.Releases, func(a, b Release) bool { return a.Index == b.Index })

	isIgnored := func(a Alert) bool { return slices.Contains(m.opts.Ignore, a.Code) }
	for i := range r.Releases {
		r.Releases[i].Alerts = slices.DeleteFunc(r.Releases[i].Alerts, isIgnored)
		r.Alerts = append(r.Alerts, r.Releases[i].Alerts...)
	}
	r.Alerts = append(r.Alerts, slices.DeleteFunc(live, isIgnored)...)
	return r
}
