package watch

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/verify"
)

// A source is all that one source has said.
type source struct {
	gate.Source
	// site is the domain that serves it, or "" for a file.
	site string
	// isDomain says that it is all that its site publishes, and not one manifest there.
	isDomain bool
	// tried and readWhole say that it has been asked, and has once answered in full.
	tried, readWhole bool

	listings map[string]*listing
	// byPublisher holds the identifiers that it has granted.
	byPublisher map[string][]string
	// signers are the publishers whose snapshots, and so withdrawals, it has shown.
	signers map[string]bool
	// owners holds the entries that each endpoint belongs to, allowed or not. It is
	// replaced under Watcher.published too, since calls read it.
	owners owners
	// gap says why it may offer more than is listed, and is "" after a whole answer.
	gap       string
	nextLapse time.Time
}

func newSource(src gate.Source) *source {
	s := &source{Source: src, signers: map[string]bool{}, gap: src.Name + " has not been read yet", nextLapse: never}
	switch o, err := origin.Parse(src.Name); {
	case src.Manifest != nil:
	case err == nil:
		s.site = origin.Site(o.Host())
	default:
		s.site, s.isDomain = origin.Site(src.Name), true
	}
	return s
}

// isChosen reports whether s is a URL or a file, and so the user's own choice of a copy.
func (s *source) isChosen() bool { return !s.isDomain }

func (s *source) identifiers() []string { return slices.Collect(maps.Keys(s.listings)) }

// A listing is what one source says of one identifier.
type listing struct {
	grants []grant
	// refusal says why there is no grant.
	refusal *refusal
}

// A grant is one allowed version of an entry.
type grant struct {
	entry gate.Entry
	// manifest names the one that lists it.
	manifest string
	// due is when the next refresh should confirm it, and overdue when it lapses if none has.
	due, overdue time.Time
	// doubt says why the latest refresh did not confirm it.
	doubt *refusal
}

// A refusal is a reason, and the release that it is about.
type refusal struct {
	*relay.Refusal
	release
	rule string
	diff []string
	// passing says that it is no answer: an outage, or something older than was seen before.
	passing bool
}

// A release tells apart the entries of one identifier.
type release struct{ typ, version string }

func releaseOf(e gate.Entry) release { return release{e.Type, e.Version} }

func newRefusal(identifier, reason, message string, outage bool) *refusal {
	verb := " is refused: "
	if outage {
		verb = " cannot be checked: "
	}
	return &refusal{
		Refusal: &relay.Refusal{Reason: reason, Message: identifier + verb + message, Outage: outage},
		passing: outage,
	}
}

func fromGate(r gate.Refusal) *refusal {
	// As in a report: the verdict's reason, unless it is the policy that says no.
	reason := string(r.Reason)
	if r.Cause != "" && (reason == "not_verified" || reason == "") {
		reason = string(r.Cause)
	}
	if r.Outage && r.Cause == verify.NotSigned && reason == string(r.Cause) {
		// A lock approves it unsigned, so all that can be missing is its artifact.
		reason = string(verify.ArtifactUnavailable)
	}
	refused := newRefusal(r.Identifier, reason, r.Message, r.Outage)
	// It may be kept for long, and must not keep its manifest's text in memory.
	refused.release = release{strings.Clone(r.Type), strings.Clone(r.Version)}
	refused.rule, refused.diff = r.Rule, r.Diff
	refused.passing = r.Outage || r.Cause == gate.RolledBack
	return refused
}

// moreTelling returns the refusal that says more about an identifier. Either may be nil.
func moreTelling(a, b *refusal) *refusal {
	switch {
	case a == nil || b == nil:
		return cmp.Or(a, b)
	case card.Newer(b.version, a.version):
		return b
	case b.version == a.version && a.passing && !b.passing:
		return b
	}
	return a
}

// An answer is the outcome of one decision on a source.
type answer struct {
	started, ended time.Time
	allowed        map[string][]gate.Entry
	refused        map[string][]*refusal
	owners         owners
	signers        []string
	warnings       []string
	// gap says why an entry may be missing although the source still offers it.
	gap string
	// manifests names the one that lists each allowed entry.
	manifests map[entryKey]string
	// current holds the manifests that were read and are not outdated, whatever the gap.
	current map[string]bool

	// allowedAgain and refusedAgain are the gate's word, today, on the grants
	// that the answer does not confirm.
	allowedAgain map[entryKey]gate.Entry
	refusedAgain map[entryKey]*refusal
}

type entryKey struct {
	identifier string
	release
}

func keyOf(e gate.Entry) entryKey { return entryKey{e.Identifier, releaseOf(e)} }

func (w *Watcher) newAnswer(result *gate.Result, err error, started time.Time) *answer {
	a := &answer{started: started, ended: now(), allowed: map[string][]gate.Entry{}, refused: map[string][]*refusal{}}
	if err != nil {
		a.gap = problem.Describe(err)
		return a
	}
	if result.Incomplete {
		a.gap = "one of its source's manifests could not be read, or is older than one seen before"
	}
	a.warnings = result.Warnings
	a.readReport(result.Report)

	for _, e := range result.Allowed {
		switch {
		case !w.watches(e.Identifier, e.Version):
		case e.ToolsUnavailable:
			// The publisher meant to pin its tools, so this must never pass for "no pin".
			r := newRefusal(e.Identifier, string(verify.ArtifactUnavailable), "its signed tool list cannot be fetched", true)
			r.release = release{strings.Clone(e.Type), strings.Clone(e.Version)}
			a.refused[e.Identifier] = append(a.refused[e.Identifier], r)
		default:
			a.allowed[e.Identifier] = append(a.allowed[e.Identifier], e)
		}
	}
	for _, r := range result.Refused {
		if w.watches(r.Identifier, r.Version) {
			a.refused[r.Identifier] = append(a.refused[r.Identifier], fromGate(r))
		}
	}
	return a
}

func (w *Watcher) watches(identifier, version string) bool {
	return (w.opts.Only == "" || identifier == w.opts.Only) && (w.opts.Version == "" || version == w.opts.Version)
}

func (a *answer) readReport(report *gate.Report) {
	a.owners = owners{}
	a.manifests, a.current = map[entryKey]string{}, map[string]bool{}
	for _, e := range report.Entries {
		manifest := report.Documents[*e.Document].Source
		isAllowed := e.Decision == "allow"
		if isAllowed {
			a.manifests[entryKey{e.Identifier, release{e.Type, e.Version}}] = manifest
		}
		// No entry of an outdated manifest is allowed, or has a signer.
		if isAllowed || e.Signer != "" {
			a.current[manifest] = true
		}
		for _, endpoint := range e.Endpoints {
			a.owners.add(foldedKey(endpoint.URL), newOwner(e, manifest))
		}
	}
	for _, d := range report.Documents {
		if d.Snapshot.Status == verify.Verified {
			a.signers = append(a.signers, strings.Clone(identity.Domain(d.Snapshot.Signer)))
		}
	}
}

func (a *answer) confirms(e gate.Entry) bool {
	return slices.ContainsFunc(a.allowed[e.Identifier], func(other gate.Entry) bool {
		return releaseOf(other) == releaseOf(e)
	})
}

// doubt returns why the answer says nothing definite about a granted entry, or
// nil if it says that the entry is refused or gone.
func (a *answer) doubt(granted grant, old *listing) *refusal {
	e := granted.entry
	var same, successor *refusal
	for _, r := range a.refused[e.Identifier] {
		isKnown := slices.ContainsFunc(old.grants, func(g grant) bool { return releaseOf(g.entry) == r.release })
		switch {
		case r.release == releaseOf(e) && !r.passing:
			return nil
		case r.release == releaseOf(e):
			same = r
		case r.passing && !isKnown && len(a.allowed[e.Identifier]) == 0:
			successor = r // it has been replaced by a release that cannot be checked yet
		}
	}
	if r := cmp.Or(same, successor); r != nil {
		return r
	}
	// Another manifest that is down, perhaps a partner's, must not put off a removal.
	if a.gap != "" && !a.current[granted.manifest] {
		return unreachable(e.Identifier, a.gap)
	}
	return nil
}

func unreachable(identifier, why string) *refusal {
	return newRefusal(identifier, string(gate.ManifestUnavailable), why, true)
}

func removed(identifier string, s *source) *refusal {
	return newRefusal(identifier, string(gate.NotPublished), fmt.Sprintf("%s no longer lists it", s.Name), false)
}

// unconfirmed returns the granted entries that an answer does not allow again.
func (w *Watcher) unconfirmed(s *source, a *answer) []gate.Entry {
	w.updating.Lock()
	defer w.updating.Unlock()
	var entries []gate.Entry
	for _, l := range s.listings {
		for _, g := range l.grants {
			if !a.confirms(g.entry) {
				entries = append(entries, g.entry)
			}
		}
	}
	return entries
}

// reconsider is [gate.Gate.Reconsider], by entry.
func reconsider(
	ctx context.Context, g *gate.Gate, entries []gate.Entry,
) (map[entryKey]gate.Entry, map[entryKey]*refusal) {
	if len(entries) == 0 {
		return nil, nil
	}
	allowed, refused := map[entryKey]gate.Entry{}, map[entryKey]*refusal{}
	stillAllowed, nowRefused := g.Reconsider(ctx, entries...)
	for _, e := range stillAllowed {
		allowed[keyOf(e)] = e
	}
	for _, r := range nowRefused {
		refused[entryKey{r.Identifier, release{r.Type, r.Version}}] = fromGate(r)
	}
	return allowed, refused
}

func publisherOf(identifier string) string {
	publisher, _ := catalog.Publisher(identifier) // "" if it names none
	return publisher
}
