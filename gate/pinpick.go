package gate

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/ardsign/ardsign/gate/internal/judge"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/verify"
)

// A picker chooses the entries to approve. Anyone can list an unsigned entry
// under any name, so a source is believed only about its own.
type picker struct {
	PinOptions
	lock  *lock.Lock
	named map[string]bool
	// resolved holds the sites that are sources of the run, as domains.
	resolved map[string]bool
	// asked holds the domains and URLs that the caller named.
	asked         map[string]bool
	allowUnpinned bool
}

func newPicker(pin PinOptions, old *lock.Lock) *picker {
	p := &picker{PinOptions: pin, lock: old, named: map[string]bool{}, resolved: map[string]bool{}}
	p.asked = map[string]bool{}
	for _, identifier := range pin.Entries {
		p.named[identifier] = true
	}
	return p
}

// gather makes every check on the entries that p may pick, and returns what each
// source lists. It adds the sources and the warnings to result.
func (p *picker) gather(
	ctx context.Context, opts Options, sources []Source, result *PinResult,
) ([]lock.Listing, error) {
	rules, err := opts.rules()
	if err != nil {
		return nil, err
	}
	p.allowUnpinned = opts.Verify.AllowUnpinned
	rules.Policy, rules.Lock, rules.Pin = nil, p.lock, p.mayPick
	rules.ForceKeys = p.Force
	if len(p.Entries) == 1 && !p.Cards {
		rules.Named = p.Entries[0]
	}
	for _, s := range sources {
		p.asked[origin.URL(origin.WithoutQuery(s.Name))] = true
	}
	if p.Check && rules.State != nil {
		rules.State, err = rules.State.Copy()
		if err != nil {
			return nil, err
		}
	}
	j, err := judge.New(rules)
	if err != nil {
		return nil, err
	}
	report, err := run(ctx, j, sources)
	if err != nil {
		return nil, err
	}
	result.Warnings = report.Warnings

	entries := map[*judge.Evidence][]*judge.Ruling{}
	for _, e := range report.Rulings {
		entries[e.Document.Evidence] = append(entries[e.Document.Evidence], e)
	}
	named := map[string]int{}
	for _, o := range report.Sources {
		named[o.Name]++
		if o.Domain != "" {
			p.resolved[origin.Site(o.Domain)] = true
		}
	}
	var listings []lock.Listing
	for _, o := range report.Sources {
		source := p.newSource(o, entries[o])
		source.isIncomplete = report.IsIncomplete(o)
		listing, pinned := p.pick(source)
		// The lock knows a URL without its query, so two that differ only there must not prune each other.
		listing.Complete = listing.Complete && (named[o.Name] == 1 || o.Manifest != nil)
		listings = append(listings, listing)
		result.Sources = append(result.Sources, pinned)
		result.Warnings = append(result.Warnings, source.warnOfMirror(listing)...)
	}
	return listings, nil
}

// isAskedFor reports whether an entry is within the caller's choice.
func (p *picker) isAskedFor(e *judge.Entry) bool {
	if len(p.Entries) == 0 && !p.Cards {
		return true
	}
	return p.named[e.Identifier] || p.Cards && mediatype.Parse(e.Type).IsCard()
}

// mayPick says which artifacts to fetch, before the rest of a source is known.
func (p *picker) mayPick(e *judge.Entry) bool {
	domain := e.Document.Evidence.Domain
	if !p.isAskedFor(e) {
		return false
	}
	return domain == "" || !isForeign(e, origin.Site(domain)) || p.isWantedFrom(p.nameInLock(domain), e)
}

// nameInLock returns the name under which a domain or URL replaces and prunes
// approvals. Twins share one, except in a run that reads both.
func (p *picker) nameInLock(source string) string {
	if recorded := p.lock.RecordedAs(source); !p.asked[recorded] {
		return recorded
	}
	return source
}

// isWantedFrom reports whether a foreign entry is to be read all the same. A
// check also looks at those that were approved from this source before.
func (p *picker) isWantedFrom(source string, e *judge.Entry) bool {
	return p.named[e.Identifier] || p.Check && slices.Contains(p.lock.Sources(e.Identifier), source)
}

// isForeign reports whether an entry bears the name of another site than this one.
func isForeign(e *judge.Entry, site string) bool {
	owner := identity.Owner(e.Identifier)
	return owner != "" && owner != site
}

// A pinSource is one source, as the picker sees it.
type pinSource struct {
	*judge.Evidence
	// name is what the lock calls it.
	name string
	// site serves it. A local manifest has none.
	site    string
	entries []*judge.Ruling
	// publishes says that it is a site's own manifest, and not a mirror of others'.
	publishes bool
	// hasOwnEntries says that an identifier in it bears the name of site.
	hasOwnEntries bool
	isIncomplete  bool
}

// pick sorts a source's entries into those to approve and the others.
func (p *picker) pick(s *pinSource) (lock.Listing, PinnedSource) {
	pinned := PinnedSource{Name: s.Name, Unread: s.unread()}
	pinned.Err = s.Err
	listing := lock.Listing{
		Source:       s.name,
		Complete:     s.Err == nil && len(pinned.Unread) == 0,
		SignedOthers: map[string][]lock.Evidence{},
	}
	for _, e := range s.entries {
		evidence := p.evidenceOf(e)
		isNested := e.Claimed().IsNested()
		if isNested || !p.isAskedFor(e.Entry) {
			if !isNested {
				listing.Others = append(listing.Others, e.Identifier)
			}
			if evidence.Entry.Authentic() && !e.IsRejected() {
				owner := identity.Owner(e.Identifier)
				listing.SignedOthers[owner] = append(listing.SignedOthers[owner], evidence)
			}
			continue
		}
		if why := p.whySkipped(s, e); why != "" {
			listing.Others = append(listing.Others, e.Identifier)
			isOutranked := isDisowned(e) || p.resolved[identity.Owner(e.Identifier)]
			listing.Skipped = append(listing.Skipped, lock.Skipped{Evidence: evidence, Outranked: isOutranked})
			pinned.Skipped = append(pinned.Skipped, SkippedEntry{Identifier: e.Identifier, Message: why})
			continue
		}
		listing.Candidates = append(listing.Candidates, lock.Candidate{
			Evidence: evidence,
			Named:    p.named[e.Identifier],
			Foreign:  s.publishes && isForeign(e.Entry, s.site),
			Err:      whyNotApprovable(e),
		})
	}
	return listing, pinned
}

func (p *picker) evidenceOf(e *judge.Ruling) lock.Evidence {
	return lock.Evidence{
		Entry:         e.Verified,
		Enclosing:     e.Document.Enclosing(),
		Successors:    e.Successors(),
		Log:           e.OwnLog(),
		Artifact:      (*lock.Artifact)(e.Artifact),
		AllowUnpinned: p.allowUnpinned,
		Vars:          e.Vars(),
	}
}

// isDisowned reports whether an entry is listed where its publisher did not put it.
func isDisowned(e *judge.Ruling) bool {
	return e.IsRejected() && e.Verdict().Reason == judge.NotPublished
}

func (p *picker) newSource(o *judge.Evidence, entries []*judge.Ruling) *pinSource {
	s := &pinSource{Evidence: o, entries: entries}
	switch {
	case o.Domain != "":
		s.name, s.site = p.nameInLock(o.Domain), origin.Site(o.Domain)
	case o.Manifest == nil:
		s.name, s.site = p.nameInLock(origin.URL(o.Name)), origin.SiteOf(o.Name)
	default:
		s.name = localName(o.Name, p.Path)
		return s
	}
	s.hasOwnEntries = slices.ContainsFunc(entries, func(e *judge.Ruling) bool {
		return identity.Owner(e.Identifier) == s.site
	})
	s.publishes = o.Domain != "" || s.hasOwnEntries
	return s
}

// localName names a manifest's file by its path from the lock, which is the
// same on every machine. Standard input is a different source each time, and so has no name.
func localName(name, lockPath string) string {
	if name == "-" {
		return ""
	}
	if info, err := os.Stat(name); err != nil || info.IsDir() {
		return name
	}
	file, _ := filepath.Abs(name)
	folder, _ := filepath.Abs(filepath.Dir(lockPath))
	relative, err := filepath.Rel(folder, file)
	if err != nil {
		return filepath.ToSlash(file)
	}
	// The prefix tells it from a domain.
	return "./" + filepath.ToSlash(relative)
}

// whySkipped says why a source cannot speak for an entry, or returns "".
func (p *picker) whySkipped(s *pinSource, e *judge.Ruling) string {
	owner := identity.Owner(e.Identifier)
	if isDisowned(e) {
		return e.Verdict().Message
	}
	// The caller vouches for a local manifest.
	if s.site == "" {
		return ""
	}
	needsName := fmt.Sprintf("; %s approves it all the same", option.Entries)
	sources := p.lock.Sources(e.Identifier)
	if owner == "" {
		// Such a name belongs to the source from which it was first approved.
		isSameSite := func(source string) bool { return origin.SiteOf(source) == s.site }
		if !p.named[e.Identifier] && len(sources) > 0 && !slices.ContainsFunc(sources, isSameSite) {
			return "it names no publisher, and was approved from another source" + needsName
		}
		return ""
	}
	if owner == s.site {
		return ""
	}

	switch {
	case p.resolved[owner] && (s.Domain != "" || e.Verdict().Status != verify.Verified):
		return fmt.Sprintf("it bears the name of %s, which is a source of its own", owner)
	case p.isWantedFrom(s.name, e.Entry):
		return ""
	case s.Domain == "" && e.Verdict().Status != verify.Unsigned:
		return "" // at a URL, a signature shows whose it is
	case s.publishes:
		return fmt.Sprintf("it bears the name of %s, and not of %s", owner, s.site) + needsName + s.hintAtURL(owner)
	case slices.ContainsFunc(sources, func(source string) bool { return origin.SameSite(source, owner) }):
		return fmt.Sprintf("it was approved from %s itself", owner) + needsName
	}
	return ""
}

// hintAtURL names the way to approve a whole site whose identifiers bear the name of a parent
// domain, or returns "". A URL speaks for others' unsigned entries only if its host has none there.
func (s *pinSource) hintAtURL(owner string) string {
	if s.Domain == "" || s.hasOwnEntries || !origin.Within(s.site, owner) {
		return ""
	}
	root := s.Roots[0]
	if root.Route == discover.JSONLD {
		return "" // that URL is a page
	}
	return ", and to approve the whole site, pin " + origin.WithoutQuery(root.Name)
}

// warnOfMirror tells of unsigned entries that were taken on the word of a host that is not their publisher.
func (s *pinSource) warnOfMirror(listing lock.Listing) (warnings []string) {
	if s.site == "" || s.publishes {
		return nil
	}
	warned := map[string]bool{"": true}
	for _, c := range listing.Candidates {
		owner := identity.Owner(c.Entry.Claimed().Identifier())
		if c.Entry.Verdict().Status == verify.Unsigned && !warned[owner] {
			warned[owner] = true
			warnings = append(warnings, fmt.Sprintf("only %s says that these unsigned entries are %s's", s.site, owner))
		}
	}
	return warnings
}

// whyNotApprovable returns what the judge knows against an entry, beyond its own verdict.
func whyNotApprovable(e *judge.Ruling) error {
	if e.IsRejected() {
		return kindOf(e.Verdict()).Errorf("the entry is %s: %s", e.Verdict().Status, e.Verdict().Message)
	}
	if d := e.Document; d.LacksProof() {
		return problem.Refused.Errorf("%s has no verified log proof: %s", d.Name, d.Log.Message)
	}
	return nil
}

func kindOf(v verify.Verdict) problem.Kind {
	if v.Status == verify.Invalid {
		return problem.Refused
	}
	return problem.Unavailable
}

// unread says why the source may offer more than it was seen to. What is
// missing from a manifest that cannot be believed is not known to be gone either.
func (s *pinSource) unread() (errs []error) {
	if s.Err != nil {
		return nil
	}
	documents := slices.Clone(s.Roots)
	for _, e := range s.entries {
		verdict := e.Verdict()
		hasFailed := verdict.Status == verify.Invalid || e.IsRejected() || e.Artifact != nil && e.Artifact.Err != nil
		switch {
		case e.Nested != nil:
			documents = append(documents, e.Nested)
		// Any other link that was not opened is part of a cycle, and hides nothing.
		case e.Claimed().IsNested() && (s.isIncomplete || hasFailed):
			errs = append(errs, kindOf(verdict).Errorf("%s: none of its entries is pinned: %s", e.Name(), verdict.Message))
		}
	}
	for _, d := range documents {
		switch snapshot := d.SnapshotVerdict(); {
		case snapshot.Status == verify.Invalid:
			errs = append(errs, problem.Refused.Errorf("%s: the snapshot is invalid: %s", d.Name, snapshot.Message))
		case d.LacksProof():
			errs = append(errs, problem.Refused.Errorf("%s has no verified log proof: %s", d.Name, d.Log.Message))
		}
	}
	if len(errs) == 0 && s.isIncomplete {
		errs = append(errs, problem.Unavailable.Errorf("%s: a manifest could not be read, or is out of date", s.Name))
	}
	return errs
}
