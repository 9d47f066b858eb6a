package audit

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/statement"
	"github.com/ardsign/ardsign/verify"
)

// maxContributionEntries bounds the identifiers that one Contribution lists.
const maxContributionEntries = 100

// A Contribution is the verdict on a contributor's signature, or on an assessor's
// statement, in one record. Entries on which that verdict is the same share one.
type Contribution struct {
	// Key is only what the manifest claims, unless the verdict is verified.
	Key
	// Statement is the type of the report that a statement is about, and "" for a signature.
	Statement string `json:"statement,omitempty"`
	verify.Verdict
	// Entries holds their identifiers, and Omitted counts those past a limit.
	Entries []string `json:"entries"`
	Omitted int      `json:"omitted,omitzero"`
}

// Subject names the entries that c is about, in a few words.
func (c Contribution) Subject() string { return someEntries(c.Entries[0], len(c.Entries)+c.Omitted) }

func someEntries(first string, count int) string {
	if count == 1 {
		return first
	}
	return first + " and " + text.Count(count-1, "other entry", "other entries")
}

// A contribution is what another party than the publisher is said to have signed, on one entry.
type contribution struct {
	key       Key
	statement string
	verdict   verify.Verdict
	// forged says that the party's keys do not show that it ever said this of the publisher.
	forged bool
	// sum names the signed bytes. Statements have one for all that the entry attaches.
	sum string
}

// isAuthentic reports whether a published key made c, whatever its dates.
func (c contribution) isAuthentic() bool {
	return c.key.Thumbprint != "" && !c.forged && !isBroken(c.verdict)
}

func shortSum(s string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(s))) }

// name is how the state remembers c. It survives a renewal, even one that forges c anew.
func (c contribution) name() string { return c.key.Signer + "\n" + c.statement }

// isBroken reports whether a signature fails as such, and not for its dates or its subject.
func isBroken(v verify.Verdict) bool {
	return v.Reason == verify.SignatureInvalid || v.Reason == verify.KeyNotAuthorized ||
		v.Reason == verify.SignatureMalformed
}

// listContributions sets what others signed on an entry that was judged.
func (e *entry) listContributions() {
	signatures := e.judged.Signatures()
	isOfOthers := func(s verify.Signature) bool { return s.Role == verify.Contributor && s.Status != verify.Unsigned }
	if slices.ContainsFunc(signatures, isOfOthers) {
		for i, t := range claims.OfEntry(e.Entry.Entry) {
			if s := signatures[i]; isOfOthers(s) {
				forged := isBroken(s.Verdict) || s.Status == verify.Invalid && e.isBorrowed(t)
				c := contribution{key: keyOf(s), verdict: s.Verdict, forged: forged, sum: shortSum(string(t.JSON.Compact()))}
				e.contributions = append(e.contributions, c)
			}
		}
	}
	statements := slices.DeleteFunc(e.judged.Attestations(), func(a verify.Attestation) bool {
		return a.AttachedBy == ""
	})
	if len(statements) > 0 {
		e.addStatements(statements)
	}
	e.contributions = distinct(e.contributions)
}

// isBorrowed reports whether t is about another publisher's entry.
func (e *entry) isBorrowed(t claims.TrustManifest) bool {
	publisher, err := catalog.Publisher(t.Subject.Get("identifier").Text())
	return err == nil && !origin.SameSite(publisher, e.Publisher())
}

// addStatements lists the statements that the publisher attached.
func (e *entry) addStatements(statements []verify.Attestation) {
	e.stated = map[attestation]bool{}
	e.statedTypes = map[string]bool{}
	for _, a := range statements {
		e.statedTypes[shorten(a.Type)] = true
		if s := a.Signature(); mayBeValid(s.Verdict) {
			e.stated[attestation{shorten(s.Signer), shorten(a.Type)}] = true
		}
	}
	publishers, isSoundlyAttached, sum := e.carriers()
	for _, a := range statements {
		s := a.Signature()
		c := contribution{key: keyOf(s), statement: shorten(a.Type), verdict: s.Verdict, sum: sum}
		// A statement fails with the publisher's signature that attaches it, which says nothing against its
		// assessor. But one more, bad, signature of the publisher must not excuse what a good one attaches.
		holdsElsewhere := e.stated[attestation{c.key.Signer, c.statement}]
		isExcused := publishers[s.Verdict] && (!isSoundlyAttached || holdsElsewhere)
		c.forged = (isBroken(s.Verdict) || s.Reason == verify.SubjectMismatch) && !isExcused
		if a.Status == verify.AttestationExpired {
			c.verdict = verify.Verdict{Status: verify.Invalid, Reason: verify.Expired, Message: a.Message}
		}
		e.contributions = append(e.contributions, c)
	}
}

// carriers returns the verdicts on the publisher's signatures, whether one that
// holds attaches a statement, and the sum of all that they attach.
func (e *entry) carriers() (verdicts map[verify.Verdict]bool, isSound bool, sum string) {
	verdicts = map[verify.Verdict]bool{}
	signatures := e.judged.Signatures()
	var all []string
	for i, t := range claims.OfEntry(e.Entry.Entry) {
		if s := signatures[i]; s.Role == verify.Publisher {
			uris := statement.URIsIn(t)
			verdicts[s.Verdict] = true
			isSound = isSound || s.Status == verify.Verified && len(uris) > 0
			all = append(all, uris...)
		}
	}
	slices.Sort(all)
	return verdicts, isSound, shortSum(strings.Join(slices.Compact(all), " "))
}

// A contributionList gathers contributions by their verdicts, in the order of their first entries.
type contributionList struct {
	list   []Contribution
	places map[contribution]int
}

func (l *contributionList) add(e *entry, c contribution) {
	c.sum = ""
	i, found := l.places[c]
	if !found {
		if l.places == nil {
			l.places = map[contribution]int{}
		}
		i, l.places[c] = len(l.list), len(l.list)
		l.list = append(l.list, Contribution{Key: c.key, Statement: c.statement, Verdict: c.verdict})
	}
	if shared := &l.list[i]; len(shared.Entries) < maxContributionEntries {
		shared.Entries = append(shared.Entries, shorten(name(e.Entry)))
	} else {
		shared.Omitted++
	}
}

func (v *view) contributions() []Contribution {
	var all contributionList
	for _, e := range v.entries {
		for _, c := range e.contributions {
			all.add(e, c)
		}
	}
	return all.list
}

// note adds c to an entry's facts, and reports whether it is a forgery that the entry's past did not have.
func (c contribution) note(now *entryFacts, past []entryFacts) bool {
	mark := c.name() + "\n" + c.sum
	wasAuthentic := slices.ContainsFunc(past, func(f entryFacts) bool { return slices.Contains(f.Authentic, mark) })
	wasForged := slices.ContainsFunc(past, func(f entryFacts) bool { return slices.Contains(f.Forged, c.name()) })
	switch {
	case c.isAuthentic(), wasAuthentic && (isBroken(c.verdict) || !c.forged):
		// The very bytes that verified before are no forgery once their key is retired.
		now.Authentic = append(now.Authentic, mark)
	case c.forged, wasForged && lacksKeys(c.verdict):
		// An outage of the signer's keys must not make a known forgery new again.
		now.Forged = append(now.Forged, c.name())
		return !wasForged
	}
	return false
}

// compareForgeries raises the forgeries that are new to their entries.
func (c *comparison) compareForgeries(facts []entryFacts) {
	var fresh contributionList
	for i, e := range c.entries {
		for _, one := range e.contributions {
			if one.note(&facts[i], c.past(e).entries) {
				fresh.add(e, one)
			}
		}
	}
	for _, f := range fresh.list {
		what := "signature"
		if f.Statement != "" {
			what = f.Statement + " statement"
		}
		c.raise(ContributorInvalid, "%s: the %s in the name of %s may be forged: %s",
			f.Subject(), what, f.Signer, f.Message)
	}
}

// compareContributorKeys notes each contributor that signs with another key, and returns the last known keys of all.
func (c *comparison) compareContributorKeys() []Key {
	known := c.last().ContributorKeys
	bySigner := map[string][]Key{}
	for _, k := range known {
		bySigner[k.Signer] = append(bySigner[k.Signer], k)
	}
	signs := map[string]bool{}
	for _, k := range c.contributorKeys {
		signs[k.Signer] = true
		if former := bySigner[k.Signer]; len(former) > 0 && !slices.Contains(former, k) {
			c.keyChanges = append(c.keyChanges, KeyChange{former[len(former)-1], k})
		}
	}
	silent := slices.DeleteFunc(slices.Clone(known), func(k Key) bool { return signs[k.Signer] })
	return append(silent, c.contributorKeys...)
}
