package audit

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/log/series"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/tlog"
)

// compareSite compares what a host served with the log as it is now.
func (m *monitor) compareSite(w *hostPass) {
	s := w.site
	w.live.alerts = append(w.live.alerts, s.alerts...)
	w.unchecked = append(w.unchecked, s.failures...)

	endpoints := map[string][]string{}
	sawAll := len(s.failures) == 0
	for _, manifest := range s.served {
		// While a release is being deployed, its artifacts may be ahead of the manifest.
		if deploying := m.compareServed(w, manifest); deploying {
			sawAll = false
			continue
		}
		sawAll = sawAll && len(manifest.failures) == 0
		w.live.alerts = append(w.live.alerts, manifest.mismatches.alerts...)
		w.unchecked = append(w.unchecked, manifest.failures...)
		for identifier, origins := range manifest.endpoints {
			endpoints[identifier] = append(endpoints[identifier], origins...)
		}
	}
	// A new key or endpoint is raised only once, so these wait until all of the log was read.
	if !w.isBehind {
		w.compareAuthorized()
		w.compareLiveEndpoints(endpoints, sawAll)
	}
}

// compareServed raises the alerts about one served manifest. It reports whether
// a later release replaces the manifest, and may still be on its way to the site.
func (m *monitor) compareServed(w *hostPass, s *served) (deploying bool) {
	position := w.firstRelease(s.digest)
	if position < 0 && s.otherLog != nil {
		w.live.raise(LogChanged, "%s names another log than %s, so its releases go unseen here; "+
			"once the publisher confirms the change, start a new state file and %s",
			s.url, m.checkpoint.Origin, howToFollow(*s.otherLog))
	}
	if position < 0 {
		// A host that has no releases is not expected to log, if its manifests are recorded.
		if m.opts.Record == nil || slices.ContainsFunc(w.Leaves, indexedLeaf.isRelease) {
			w.live.raise(Unlogged, "%s serves %s, which is no release in the log", s.url, s.digest)
		}
		return false
	}
	next, replaced := w.successor(s, w.site)
	switch {
	case !replaced:
	case m.withinGrace(next.Leaf.Time):
		return true
	case slices.Contains(s.series(w.name), next.series()):
		w.live.raise(Superseded, "%s serves release %d, which release %d replaced at %s",
			s.url, w.Leaves[position].Index, next.Index, text.Time(next.Leaf.Time))
	case w.site.answers[next.series()] == isPage:
		w.unchecked = append(w.unchecked, problem.Unavailable.Errorf("%s: %w", next.series(), fetch.ErrHTML))
	default:
		w.live.raise(Superseded, "discovery leads to release %d at %s, and %s no longer serves the later release %d",
			w.Leaves[position].Index, s.url, next.series(), next.Index)
	}
	return false
}

// otherLogIn returns the log that m names, if the host keeps the monitored log and that is another.
func (v *visit) otherLogIn(m *catalog.Manifest) *claims.NamedLog {
	log := logOf(m)
	named, err := tlog.NewPolicy(log.VKey)
	if err != nil || origin.SiteOf("https://"+v.checkpoint.Origin) != origin.Site(v.host) {
		return nil
	}
	if _, err := named.Open(v.checkpoint.Signed); err == nil {
		return nil
	}
	return &claims.NamedLog{URL: shorten(log.URL), VKey: shorten(log.VKey)}
}

// howToFollow quotes the log's URL and key, since they are the site's text.
func howToFollow(log claims.NamedLog) string {
	return fmt.Sprintf("monitor with %s %q and %s %q", option.LogLocation, log.URL, option.Log, log.VKey)
}

// series lists the series that s stands for: that of the URL that serves it,
// and that of the URL that it names.
func (s *served) series(host string) []string {
	return []string{seriesOf(host, s.url), seriesOf(host, s.named)}
}

// successor returns the first release that the site should serve rather than s.
// It finds none for a manifest that is no release.
func (w *hostPass) successor(s *served, in *site) (next indexedLeaf, found bool) {
	if w.firstRelease(s.digest) < 0 {
		return next, false
	}
	var leaves []indexedLeaf
	var releases []series.Release
	for _, l := range w.Leaves {
		if l.isRelease() {
			leaves = append(leaves, l)
			releases = append(releases, series.Release{Series: l.series(), Manifest: l.Leaf.Manifest, Time: l.Leaf.Time})
		}
	}

	// Taking a later manifest away sends discovery back to an earlier one, which
	// then stands for the missing series too. A page proves less, so it comes last.
	candidate := series.Candidate{Series: s.series(w.name), Manifest: s.digest}
	isLanding := seriesOf(w.name, s.url) == in.landing
	for _, missing := range []answer{isAbsent, isPage} {
		for name, got := range in.answers {
			if isLanding && got == missing {
				candidate.Series = append(candidate.Series, name)
			}
		}
		if i := candidate.Successor(releases); i >= 0 {
			return leaves[i], true
		}
	}
	return next, false
}

// compareAuthorized raises each key that the DID document did not have when it
// was last served or, on a first pass, when it was last logged.
func (w *hostPass) compareAuthorized() {
	// The known keys are saved even in an outage. By the next pass, the newest record may have the new key.
	if w.Authorized == nil {
		w.Authorized = w.site.logged
	}
	if w.site.authorized == nil {
		return
	}
	known := w.Authorized
	for _, thumbprint := range w.site.authorized {
		if known != nil && !slices.Contains(known, thumbprint) {
			w.live.raise(KeyAdded, "the DID document of %s now authorizes the key %s", w.name, thumbprint)
		}
	}
	w.Authorized = w.site.authorized
}

// compareLiveEndpoints raises new origins in the cards that the log does not
// hold: those that are unpinned, too large or withheld. An identifier may have
// several cards, so an origin is forgotten only if the pass saw them all.
func (w *hostPass) compareLiveEndpoints(endpoints map[string][]string, sawAll bool) {
	for _, identifier := range slices.Sorted(maps.Keys(endpoints)) {
		origins := endpoints[identifier]
		if !sawAll {
			origins = append(origins, w.Endpoints[identifier]...)
		}
		origins = slices.Compact(slices.Sorted(slices.Values(origins)))
		known := w.known().past("", identifier)
		isUnlogged := func(o string) bool { return !known.endpoints[o] }
		logShowsAll := known.endpoints != nil && !slices.ContainsFunc(origins, isUnlogged)

		if last, ok := w.Endpoints[identifier]; ok {
			known.addEndpoints(last)
		}
		w.live.compareEndpoints(identifier, origins, known.endpoints)

		if logShowsAll {
			delete(w.Endpoints, identifier)
			continue
		}
		if w.Endpoints == nil {
			w.Endpoints = map[string][]string{}
		}
		w.Endpoints[identifier] = origins
	}
}
