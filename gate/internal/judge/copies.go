package judge

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/payload"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/verify"
)

// A publisher's own site outranks any copy. A signature shows that an entry was
// once its publisher's word, and only the publisher's site can say that it still is.

func publisherOf(identifier string) string {
	publisher, _ := catalog.Publisher(identifier) // "" if it names none
	return publisher
}

// isSignedCopy reports whether e is signed, and was found on the network outside
// its publisher's own manifests. A file is the user's own choice.
func (e *Entry) isSignedCopy() bool {
	ev, publisher := e.Document.Evidence, e.publisher()
	if ev.Manifest != nil || e.isOfSite(ev.site) || e.Claimed().IsNested() || !e.Verified.Authentic() {
		return false
	}
	// A publisher may sign a manifest for a URL elsewhere, such as a private catalog.
	if ev.Domain == "" && e.Document.root().isSignedForItsPlace(publisher) {
		return false
	}
	return !e.liesInMainManifest()
}

// liesInMainManifest reports whether a link led to e through the very manifest that a lookup would read.
func (e *Entry) liesInMainManifest() bool {
	for step := range e.path() {
		if step.Document.Name == "https://"+e.publisher()+discover.ARDPath {
			return true
		}
	}
	return false
}

// isPublishersWord reports whether e is known to come from its publisher, whether
// or not it holds now. Anyone can list an entry under any name.
func (e *Entry) isPublishersWord() bool {
	if e.Document.partnerOf(e.publisher()) != nil {
		return false
	}
	if e.isOfSite(e.Document.Evidence.site) || e.Document.Evidence.Manifest != nil || e.liesInMainManifest() {
		return true
	}
	// Each of these follows a signature that held. An unsigned entry's artifact is read only if a lock approves it.
	signed := []verify.Reason{verify.ArtifactMismatch, verify.AttestationMismatch, verify.NotYetValid, verify.Expired}
	return e.Verified.Authentic() || slices.Contains(signed, e.verdict.Reason) || e.Artifact != nil
}

// A publishersWord is what a publisher's own site says of one identifier, for
// the copies that one other source has.
type publishersWord struct {
	*decider
	publisher string
	rulings   []*Ruling
	// homes is the evidence of the publisher's domain. It is empty if that is no
	// source and was not looked up.
	homes    []*Evidence
	isLookup bool
	lookup   answer
	// best holds the best of the rulings on each release.
	best map[release]*Ruling
	// hasAnswered says that this process has read the publisher's manifest, and
	// hasListed that it has seen the identifier there.
	hasAnswered, hasListed bool
}

func (d *decider) wordOfPublisher(rec *record, publisher, identifier string, own []*Ruling) *publishersWord {
	w := &publishersWord{decider: d, publisher: publisher, rulings: own}
	site := origin.Site(w.publisher)
	for _, home := range d.homes[site] {
		w.homes = append(w.homes, home.Evidence)
		w.hasAnswered = w.hasAnswered || home.hasAnswered
		w.hasListed = w.hasListed || home.unlisted[identifier] ||
			slices.ContainsFunc(home.documents, func(doc *Document) bool { return doc.hasOtherVersion })
	}
	if home := rec.homes[w.publisher]; home != nil {
		w.homes, w.isLookup, w.hasAnswered = []*Evidence{home}, true, rec.answeredHomes[w.publisher]
		found := d.ruleOnSource(&record{Evidence: home}, identifier, nil)
		protectEndpoints(found, found)
		w.rulings, w.lookup = slices.Concat(own, found), d.newAnswer(home, found, nil)
	}
	w.best = make(map[release]*Ruling, len(w.rulings))
	for _, r := range w.rulings {
		if other := w.best[r.release()]; other == nil || r.outcome().result > other.outcome().result {
			w.best[r.release()] = r
		}
	}
	w.hasListed = w.hasListed || len(w.rulings) > 0
	return w
}

// hold adds the publisher's word to the standing of a copy. A nil w has no copies.
func (w *publishersWord) hold(r *Ruling) {
	if w == nil || r.Claimed().IsNested() || r.outcome().result == fail {
		return
	}
	offered, listing := w.offers(r.Entry)
	if r.earlier != nil && offered.result == unknown && w.isLookup && w.mayStillOffer(r.earlier) {
		offered, listing = w.earlierListing(r)
	}
	if listing == nil && r.earlier == nil {
		offered = combine(offered, w.looseKeyCheck(r.Entry))
	}
	r.standing, r.listing = combine(r.standing, offered), listing
}

// offers checks that the publisher still offers the release of a copy. It also
// returns the publisher's own ruling on that release, if there is one.
func (w *publishersWord) offers(copied *Entry) (check, *Ruling) {
	own := w.best[copied.release()]
	if own == nil {
		return w.omits(copied), nil
	}
	outcome := own.outcome()
	switch {
	case outcome.result == pass:
		return outcome, own
	case w.isLookup && own.isSound() && restates(copied, own.Entry) && w.looseKeyCheck(copied).result == pass:
		// The policy may ask for what only the copy has, such as its lister's attestation.
		return passed, own
	case outcome.result == unknown || w.isOutdated(own.Document):
		return unavailable(ManifestUnavailable,
			"it is a copy, and the listing of %s itself cannot be checked: %s", w.publisher, outcome.message()), nil
	}
	refused := notPublished("it is a copy, and the listing of %s itself is refused: %s", w.publisher, outcome.message())
	if verdict := own.Verdict(); verdict.Status == verify.Invalid {
		refused.reason.Status, refused.reason.Reason = verdict.Status, verdict.Reason
	}
	return refused, nil
}

// omits checks a copy of a release that the publisher's site does not show.
func (w *publishersWord) omits(copied *Entry) check {
	ev := copied.Document.Evidence
	isFile, isURL := ev.Manifest != nil, ev.Manifest == nil && ev.Domain == ""
	isHomeASource := len(w.homes) > 0 && !w.isLookup
	isUnasked := slices.ContainsFunc(w.homes, func(home *Evidence) bool { return errors.Is(home.Err, errNotRead) })
	if isUnasked || len(w.homes) == 0 && copied.isSignedCopy() && !w.hasListed {
		return unavailable(ManifestUnavailable, "it is a copy, and %s has not been asked about it yet", w.publisher)
	}
	if !w.hasListed && (isFile || !isHomeASource && !copied.isSignedCopy()) {
		return passed
	}
	for _, home := range w.homes {
		complete := w.completeness(home)
		if complete.result == pass {
			continue
		}
		// A mirror is the user's own choice, for a site that has never answered.
		hasNone := w.isLookup && errors.Is(home.Err, discover.ErrNoManifest)
		isMirrored := isURL && home.Err != nil
		if (hasNone || isMirrored) && !home.isCutShort && !w.isKnownToPublish(copied) {
			continue
		}
		return unavailable(ManifestUnavailable,
			"it is a copy, and it cannot be told whether %s still offers it: %s", w.publisher, complete.message())
	}
	isRead := func(home *Evidence) bool { return home.Err == nil }
	if w.hasListed || slices.ContainsFunc(w.homes, isRead) {
		return notPublished("it is a copy of a release that %s itself does not list", w.publisher)
	}
	return passed
}

// isKnownToPublish reports whether the publisher has a manifest that could speak
// against a copy. The state's snapshot cannot, if that is what the copy lies in.
func (w *publishersWord) isKnownToPublish(copied *Entry) bool {
	if w.hasAnswered || w.hasListed {
		return true
	}
	isInSnapshot := origin.SameSite(copied.Document.root().signer(), w.publisher)
	return !isInSnapshot && w.state.WasServed(w.publisher, state.MainKey(w.publisher))
}

// isSound reports whether nothing but the policy speaks against an entry.
func (r *Ruling) isSound() bool {
	return !r.IsRejected() && r.Verified.Authentic() && r.Document.Snapshot.Status != verify.Invalid
}

// restates reports whether a copy has all that its publisher's own listing has:
// the same members, and each of its attestations, but none that their issuer has dropped there.
func restates(copied, own *Entry) bool {
	members := func(e *Entry) jsondoc.Value { return payload.WithoutTrust(jsondoc.Of(e.Claimed())) }
	attestations := copied.Verified.Attestations()
	for _, a := range own.Verified.Attestations() {
		if !lists(attestations, a) {
			return false
		}
	}
	return !slices.ContainsFunc(attestations, own.supersedes) && jsondoc.Equal(members(copied), members(own))
}

// supersedes reports whether e has a newer trust manifest by the party that listed a, which lacks a.
func (e *Entry) supersedes(a verify.Attestation) bool {
	isNewer := func(s verify.Signature) bool {
		return s.Status == verify.Verified && s.Signer == cmp.Or(a.AttachedBy, a.Issuer) && s.IssuedAt.After(a.SignedAt)
	}
	return slices.ContainsFunc(e.Verified.Signatures(), isNewer) && !lists(e.Verified.Attestations(), a)
}

func lists(attestations []verify.Attestation, a verify.Attestation) bool {
	return slices.ContainsFunc(attestations, func(b verify.Attestation) bool {
		return a.Issuer == b.Issuer && a.Type == b.Type && a.Digest == b.Digest
	})
}

// A nearness says how directly an entry came from its publisher. A greater one is nearer.
type nearness int

const (
	elsewhere nearness = iota
	// linkedAtHome is on the publisher's site, at an address that another party chose.
	linkedAtHome
	atHome
)

func (e *Entry) nearness() nearness {
	if e.Document.root().isServedBy(e.publisher()) {
		return atHome
	}
	for step := range e.path() {
		if step.Document.isServedBy(e.publisher()) {
			return linkedAtHome
		}
	}
	return elsewhere
}
