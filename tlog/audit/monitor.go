package audit

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/tlog"
	"github.com/ardsign/ardsign/verify"
)

// MonitorOptions configure [Auditor.Monitor].
type MonitorOptions struct {
	// HTTPClient fetches what the domains serve. Nil is a client that refuses
	// private addresses.
	HTTPClient *http.Client
	// Verifier judges what is served by today's keys. Nil is one that uses
	// HTTPClient and Now, and so knows no SPIFFE roots.
	Verifier *verify.Verifier
	// Grace is how long after a release its predecessor may still be served.
	Grace time.Duration
	// Now is the clock. Nil is [time.Now].
	Now func() time.Time
	// Record, if set, is called with a manifest that a host serves at a URL and
	// that differs from the log's last record of it. It should add an observation
	// to the log, and return once the checkpoint covers that.
	Record func(ctx context.Context, host, url string, m *catalog.Manifest) error
}

// A Report is the outcome of one pass of [Auditor.Monitor].
type Report struct {
	Checkpoint tlog.Checkpoint `json:"-"`
	// Releases are those that no complete pass has reported, oldest first.
	Releases []Release `json:"releases"`
	// Alerts are those of Releases, and then those about what is served now,
	// which each pass repeats for as long as they hold.
	Alerts []Alert `json:"alerts"`
	// Unchecked is empty if the pass was complete.
	Unchecked []Unchecked `json:"unchecked,omitempty"`
}

// Unchecked says why something that a host serves was not compared or recorded.
type Unchecked struct {
	Host    string `json:"host"`
	Message string `json:"message"`
}

// Monitor compares what each domain serves now with the log, and judges its new
// releases. A domain that cannot be reached does not stop the others, but leaves
// the State as it was. Deliver the report before saving the State: a crash then
// repeats an alert, and never loses one.
func (a *Auditor) Monitor(ctx context.Context, domains []string, o MonitorOptions) (Report, error) {
	if err := checkDomains(domains...); err != nil {
		return Report{}, err
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Verifier == nil {
		var err error
		if o.Verifier, err = verify.New(verify.Options{HTTPClient: o.HTTPClient, Now: o.Now}); err != nil {
			return Report{}, err
		}
	}
	p, err := a.begin(ctx)
	if err != nil {
		return Report{}, err
	}
	m := &monitor{pass: p, MonitorOptions: o, hosts: slices.Compact(slices.Sorted(slices.Values(domains)))}
	if err := m.run(ctx); err != nil {
		return Report{}, err
	}
	if len(m.report.Unchecked) == 0 {
		p.commit()
	}
	return m.report, nil
}

type monitor struct {
	*pass
	MonitorOptions
	hosts  []string
	report Report
}

// run reads the log before the domains, to learn their URLs, and again after:
// a manifest that is logged and deployed meanwhile must not seem unlogged.
func (m *monitor) run(ctx context.Context) error {
	if err := m.scan(ctx, m.hosts...); err != nil {
		return err
	}
	sites := make([]site, len(m.hosts))
	parallel.Each(len(sites), parallel.Network, func(i int) {
		sites[i] = visit(ctx, m.HTTPClient, m.hosts[i], m.state.Hosts[m.hosts[i]].Leaves)
	})
	if err := m.catchUp(ctx); err != nil {
		return err
	}
	var alerts []Alert
	for _, s := range sites {
		raised, err := m.compare(ctx, s)
		if err != nil {
			return err
		}
		alerts = append(alerts, raised...)
	}
	if m.Record != nil {
		if err := m.catchUp(ctx); err != nil {
			return err
		}
	}
	if err := m.addReleases(ctx); err != nil {
		return err
	}
	m.report.Checkpoint, m.report.Alerts = m.checkpoint, append(m.report.Alerts, alerts...)
	return ctx.Err()
}

func (m *monitor) catchUp(ctx context.Context) error {
	if err := m.advance(ctx, m.checkpoint); err != nil {
		return err
	}
	return m.scan(ctx, m.hosts...)
}

// compare returns the alerts about what one host serves, and records it.
func (m *monitor) compare(ctx context.Context, s site) ([]Alert, error) {
	l := &alertList{host: s.host}
	for _, err := range s.unreadable {
		l.raise(Unlogged, "what is served cannot be read, and so is no logged release: %v", err)
	}
	leaves := m.state.Hosts[s.host].Leaves
	recorded := map[[2]string]bool{}
	for _, served := range s.served {
		settled, err := m.compareLive(ctx, l, s, served)
		if err != nil {
			return nil, err
		}
		key := [2]string{served.name(), string(served.digest)}
		if m.Record == nil || !settled || recorded[key] || served.isLast(leaves) {
			continue
		}
		recorded[key] = true
		if err := m.record(ctx, s.host, served); err != nil {
			s.failures = append(s.failures, problem.Unavailable.Errorf("%s was not recorded: %w", served.url, err))
		}
	}
	for _, err := range s.failures {
		m.report.Unchecked = append(m.report.Unchecked, Unchecked{s.host, problem.Describe(err)})
	}
	return l.alerts, nil
}

// record waits for the keys of the host: an observation without them could never
// be verified, and what is unchanged is not observed again.
func (m *monitor) record(ctx context.Context, host string, v live) error {
	own := func(e *catalog.Entry) bool { return e.Publisher() == host }
	result := m.Verifier.Signatures(ctx, v.manifest, verify.Source{Domain: host, Select: own})
	verdicts := []verify.Verdict{result.Snapshot().Verdict}
	for _, e := range result.Entries() {
		verdicts = append(verdicts, e.Verdict())
	}
	for _, verdict := range verdicts {
		if verdict.Reason == verify.IdentityUnavailable {
			return errors.New(verdict.Message)
		}
	}
	return m.Record(ctx, host, v.url, v.manifest)
}

func (m *monitor) addReleases(ctx context.Context) error {
	for _, host := range m.hosts {
		h := m.state.Hosts[host]
		releases, err := m.replay(ctx, host, h.Reported)
		if err != nil {
			return err
		}
		m.report.Releases = append(m.report.Releases, releases...)
		h.Reported = h.Scanned
		m.state.Hosts[host] = h
	}
	slices.SortFunc(m.report.Releases, func(a, b Release) int { return cmp.Compare(a.Index, b.Index) })
	for _, r := range m.report.Releases {
		m.report.Alerts = append(m.report.Alerts, r.Alerts...)
	}
	return nil
}
