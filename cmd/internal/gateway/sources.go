package gateway

import (
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A sourceStatus is the outcome of a source's latest refresh.
type sourceStatus struct {
	tried, failed bool
	warnings      []string
}

// noteRefresh counts a refresh, and logs what is new about it.
func (g *Gateway) noteRefresh(source string, r gate.Refresh) {
	g.mu.Lock()
	before := g.sources[source]
	g.sources[source] = sourceStatus{tried: true, failed: r.Err != nil, warnings: r.Warnings}
	g.mu.Unlock()

	switch {
	case r.Err != nil && !before.failed:
		g.metrics.failingSources.Inc()
	case r.Err == nil && before.failed:
		g.metrics.failingSources.Dec()
		g.log.Info("source is back", "source", source)
	}
	g.metrics.refreshes.WithLabelValues(outcomeOf(r.Err)).Inc()
	switch {
	case r.Err != nil:
		g.log.Warn("source failed", "source", source, errorAttr(r.Err), "inGrace", r.Held)
	case r.Held > 0:
		g.log.Warn("some entries could not be confirmed", "source", source, "inGrace", r.Held, "message", r.Doubt)
	}
	if !slices.Equal(r.Warnings, before.warnings) {
		for _, warning := range r.Warnings {
			g.log.Warn("source has a warning", "source", source, "message", warning)
		}
	}
}

// refusalOf returns why an entry is not served, or nil. One that no source
// lists has a refusal only if an outage may be hiding it.
func (g *Gateway) refusalOf(verdict *watch.Verdict, identifier string) *relay.Refusal {
	if verdict.Known || verdict.Refusal.Outage && g.mayBeHidden(identifier) {
		return verdict.Refusal
	}
	return nil
}

// hasOutage reports whether some source may offer more than it is known to.
func (g *Gateway) hasOutage() bool {
	unlisted := g.watcher.Verdict("")
	return !unlisted.Known && unlisted.Refusal.Outage
}

// mayBeHidden reports, during some outage, whether it concerns an identifier.
// One vendor that is down must not turn every misspelling into a 503.
func (g *Gateway) mayBeHidden(identifier string) bool {
	publisher, _ := catalog.Publisher(identifier) // "" if it names none
	g.mu.RLock()
	defer g.mu.RUnlock()
	down := 0
	for name, status := range g.sources {
		if status.tried && !status.failed {
			continue
		}
		down++
		if origin.SiteOf(name) == origin.Site(publisher) {
			return true
		}
	}
	// If none is down, some nested manifest could not be read, and it may list anything.
	return down == 0 || down == len(g.sources)
}
