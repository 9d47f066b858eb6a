package judge

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/verify"
)

// publisherTimeouts bounds all the requests for a publisher that the user did
// not name, as a multiple of the timeout of one, since the answer waits for the last.
const publisherTimeouts = 8

// A query says what evidence to gather from a source.
type query struct {
	Source
	// err, if set, says why a source that is a file could not be read again.
	err error
	// selects, if set, picks the entries to judge, beside nested manifests.
	selects func(*Document, *catalog.Entry) bool
	// search is set if the source is the publisher of a registry's results.
	search *search
	// homes holds the sites whose domains are sources, and so need no lookup.
	homes map[string]bool
	// earlier holds the entries of earlier evidence that may have to stand in.
	earlier []*Entry
	// precedent is the source's last evidence, in a refresh of a [Tracker].
	precedent precedent
	// isLookup says that a copy led to the source, and the user did not name it.
	isLookup bool
	// mayBeOld is that of the evidence.
	mayBeOld bool
	// shelving is set in a refresh of a [Tracker], which began at started.
	shelving *shelving
	started  time.Time
	progress func(done, total int)
}

func homesOf(sources []Source) map[string]bool {
	homes := map[string]bool{}
	for _, src := range sources {
		if src.domain() != "" {
			homes[src.site()] = true
		}
	}
	return homes
}

// A gathering is the work on one source.
type gathering struct {
	*Judge
	query
	run      *fetch.Run
	history  *history
	evidence *Evidence
	tasks    []*task
	steps    steps
}

// gather reads a source. What cannot be had is part of the evidence, and no error.
func (j *Judge) gather(ctx context.Context, h *history, q query) *Evidence {
	if q.search != nil {
		var cancel context.CancelFunc
		ctx, cancel = j.withPublisherTimeout(ctx)
		defer cancel()
	}
	ctx, run := fetch.Begin(tree.Knowing(ctx, q.precedent.manifests))
	g := &gathering{Judge: j, query: q, run: run, history: h, evidence: j.newEvidence(q.Source)}
	g.evidence.search, g.evidence.mayBeOld, g.steps.report = q.search, q.mayBeOld, q.progress

	roots, err := g.find(ctx)
	if err != nil {
		g.evidence.fail(err)
		g.evidence.isCutShort = ctx.Err() != nil || fetch.IsOverBudget(err)
	}
	for _, root := range roots {
		g.evidence.Roots = append(g.evidence.Roots, g.walk(ctx, root))
	}
	h.consult(ctx, g.evidence, q.earlier)
	g.lookUpHomes(ctx)
	g.completeAll(ctx)
	g.restore(ctx)
	g.recheckEarlier(ctx)
	return g.evidence
}

func (j *Judge) withPublisherTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, publisherTimeouts*fetch.Timeout(j.Verify.HTTPClient))
}

func (j *Judge) newEvidence(src Source) *Evidence {
	return &Evidence{
		Source: src, Domain: src.domain(), judge: j, site: src.site(), history: passed,
		byIdentifier: map[string][]*Entry{}, logErrs: map[string]error{}, revoked: map[*Entry]check{},
		successors: map[string]bool{}, homes: map[string]*Evidence{},
	}
}

// fail records that the source has no readable manifest.
func (ev *Evidence) fail(err error) {
	verdict := unavailable(ManifestUnavailable, "%s", problem.Describe(err)).reason
	ev.Err = err
	ev.Roots = []*Document{{Evidence: ev, Name: ev.Name, Snapshot: verify.Signature{Verdict: verdict}}}
}

// A rootManifest is a manifest of the source itself, and where it came from.
type rootManifest struct {
	manifest *catalog.Manifest
	location
}

// A location says where a manifest was read.
type location struct {
	name  string
	route discover.Route
	// urls are where it was served: after redirects, and then as asked for.
	urls []string
	// isFirst marks the manifest that resolving a domain ends at.
	isFirst bool
	// afterOutage says that resolving might have ended at another, had an earlier route answered.
	afterOutage bool
	proof       func(context.Context) ([]byte, error)
}

func (g *gathering) find(ctx context.Context) ([]rootManifest, error) {
	if g.err != nil {
		return nil, g.err
	}
	if g.Manifest != nil {
		return []rootManifest{{g.Manifest, location{name: g.Name, proof: g.Proof}}}, nil
	}
	served, err := g.discover(ctx)
	if err != nil {
		return nil, err
	}
	roots := make([]rootManifest, len(served))
	for i, found := range served {
		at := g.servedAt(found.URL, found.FinalURL)
		if g.evidence.Domain == "" {
			at.name = g.Name
		}
		at.route, at.isFirst = found.Route, i == 0 && g.evidence.Domain != ""
		at.afterOutage = at.isFirst && found.AfterOutage
		if i == 0 && g.Proof != nil {
			at.proof = g.Proof
		}
		roots[i] = rootManifest{found.Manifest, at}
	}
	return roots, nil
}

func (g *gathering) discover(ctx context.Context) ([]*discover.Found, error) {
	client, domain := g.Verify.HTTPClient, g.evidence.Domain
	if domain == "" {
		found, err := discover.URL(ctx, client, g.address())
		return []*discover.Found{found}, err
	}
	found, missed, err := discover.All(ctx, client, domain, g.Discover)
	if err == nil && found[0].AfterOutage && len(missed) == 0 {
		missed = []string{fmt.Sprintf(
			"entries of %s may be missing: %s is read because an earlier route is down", domain, found[0].URL)}
	}
	g.evidence.missedRoutes = missed
	return found, err
}

// lookUpHomes reads the own manifest of each publisher whose signed entries the
// source copies, unless something else denies them all.
func (g *gathering) lookUpHomes(ctx context.Context) {
	copies := slices.DeleteFunc(slices.Clone(g.earlier), func(e *Entry) bool { return !g.needsHome(e) })
	d := g.newDeciderSoFar()
	for e := range g.evidence.entries() {
		if !g.needsHome(e) || d.placeStanding(e).result == fail {
			continue
		}
		// A copy may be the first sign of a new key, and only its publisher's site has the proof.
		if d.looseKeyCheck(e).result != pass || g.Policy != nil && !isDenied(g.assess(e, d.now)) {
			copies = append(copies, e)
		}
	}
	identifiers := map[string]bool{}
	var publishers []string
	for _, e := range copies {
		identifiers[e.Identifier], publishers = true, append(publishers, e.publisher())
	}
	slices.Sort(publishers)
	publishers = slices.Compact(publishers)

	homes := make([]*Evidence, len(publishers))
	parallel.Each(len(publishers), parallel.Network, func(i int) {
		ctx, cancel := g.withPublisherTimeout(ctx)
		defer cancel()
		isCopied := func(_ *Document, e *catalog.Entry) bool {
			return identifiers[e.Identifier()] && e.Publisher() == publishers[i]
		}
		q := query{Source: Source{Name: publishers[i]}, selects: isCopied, isLookup: true}
		q.precedent = g.precedent.home(publishers[i])
		homes[i] = g.gather(ctx, g.history, q)
	})
	for i, publisher := range publishers {
		g.evidence.homes[publisher] = homes[i]
	}
}

func (g *gathering) needsHome(e *Entry) bool {
	isLookedUp := g.evidence.homes[e.publisher()] != nil
	return !g.isLookup && e.isSignedCopy() && !g.homes[origin.Site(e.publisher())] && !isLookedUp
}

// names reports whether the user named a publisher in d, or the manifest that it signed.
func (g *gathering) names(d *Document, publisher string) bool {
	isSource := origin.Site(publisher) == g.evidence.site || d.Link == nil && d.signer() == publisher
	return isSource && g.search == nil && !g.isLookup
}

// newDeciderSoFar returns a decider that knows the history, and what has been
// gathered from this source. It says which requests would be in vain.
func (g *gathering) newDeciderSoFar() *decider {
	return g.newDecider(g.history.state, []*record{{Evidence: g.evidence}}, g.Verify.Now())
}

// isConfirmed reports whether all that the policy asked of e was had, and it allowed e.
func (e *Entry) isConfirmed() bool { return e.assessed != nil && e.assessed.Allow && e.toolsErr == nil }

// recheckEarlier verifies the signatures of earlier entries with today's keys,
// unless the source has confirmed their releases. Otherwise a revoked key would
// go unseen for as long as a manifest is down.
func (g *gathering) recheckEarlier(ctx context.Context) {
	confirmed := map[release]bool{}
	if len(g.earlier) > 0 {
		for e := range g.evidence.entries() {
			if e.isConfirmed() {
				confirmed[e.release()] = true
			}
		}
	}
	unconfirmed := map[*Document]map[*catalog.Entry]*Entry{}
	for _, earlier := range g.earlier {
		if confirmed[earlier.release()] && earlier.Document.Evidence.Name == g.Name {
			continue
		}
		for e := range earlier.path() {
			if unconfirmed[e.Document] == nil {
				unconfirmed[e.Document] = map[*catalog.Entry]*Entry{}
			}
			unconfirmed[e.Document][e.Claimed()] = e
		}
	}
	for d, entries := range unconfirmed {
		src := d.verifiedAs
		src.Earlier = d.verified
		src.Select = func(e *catalog.Entry) bool { return entries[e] != nil }
		for _, verified := range g.verifier.Signatures(ctx, d.node.Manifest, src).Entries() {
			for _, verdict := range []verify.Verdict{verified.Snapshot().Verdict, verified.Verdict()} {
				if verdict.Status == verify.Invalid {
					g.evidence.revoked[entries[verified.Claimed()]] = check{reason: verdict}
				}
			}
		}
	}
}
