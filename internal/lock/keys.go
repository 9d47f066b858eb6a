package lock

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// countReplaced counts, for each publisher, the identifiers in the lock of which the draft leaves no old approval.
func (d *draft) countReplaced() map[string]int {
	fresh := map[*Approval]bool{}
	for _, it := range d.items {
		fresh[it.approval] = true
	}
	stays := func(a *Approval) bool { return !fresh[a] || len(a.Sources) > 1 }
	counts := map[string]int{}
	for identifier, list := range d.entries {
		if d.lock.entries[identifier] != nil && !slices.ContainsFunc(list, stays) {
			counts[identity.Owner(identifier)]++
		}
	}
	return counts
}

// pinPublisher drafts a publisher's keys, from the items that bear its name.
// allReplaced says that the draft leaves none of the publisher's old approvals.
func (d *draft) pinPublisher(publisher string, items []*item, allReplaced bool) {
	old := d.lock.publishers[publisher]
	pin := &publisherPin{Publisher: publisher}
	if old != nil {
		*pin = *old
	}

	var signing, authorized, logs []string
	isOwnSource, allChecked := false, true
	for _, it := range items {
		keys := it.signingKeys()
		if it.Foreign && old != nil && containsAll(old.Keys, keys) {
			continue
		}
		if old != nil && !d.Force {
			it.err = cmp.Or(old.checkChange(it.Candidate), it.err)
		}
		if it.Log != "" {
			logs = union(logs, []string{it.Log})
		}
		isOwnSource = isOwnSource || !it.Foreign
		signing = union(signing, keys)
		authorized = union(authorized, it.Entry.AuthorizedKeys())
		allChecked = allChecked && !slices.ContainsFunc(it.signatures(), isInconclusive)
		if d.Exact && it.approval.Signed && !it.Named && !it.Foreign {
			pin.Exact = true
		}
	}
	if old != nil && !isOwnSource && len(signing) == 0 {
		return
	}
	// After the first pin, a new key needs a review of what it signs.
	if old == nil {
		for _, other := range d.SignedOthers[publisher] {
			authorized = union(authorized, other.signingKeys(), other.Entry.AuthorizedKeys())
		}
	}

	// Keys that were not seen may still sign the publisher's other entries, or be
	// hidden by an outage. And seeing none at all is what stripping looks like.
	seenAll := isOwnSource && allChecked && allReplaced && (d.Complete || d.Source == "")
	if seenAll && (len(signing) > 0 || d.weakened[publisher]) {
		pin.Keys = nil
	}
	if seenAll && (len(logs) > 0 || d.Force) {
		pin.Logs = nil
	}
	pin.Logs = union(pin.Logs, logs)
	pin.Keys = union(withoutRetired(pin.Keys, authorized), authorized, signing)
	pin.implied = false
	if lines := publisherDiff(old, pin); len(lines) > 0 {
		d.keyChanges = append(d.keyChanges, PublisherChange{Publisher: publisher, Diff: lines})
		d.note(&pin.Note)
	}
	d.publishers[publisher] = pin
}

// checkChange refuses a candidate's new keys, if they need Force.
func (pin *publisherPin) checkChange(c *Candidate) error {
	switch {
	case c.Foreign:
		return problem.Refused.
			Errorf("it would change the pinned keys of %s, and this source is not that publisher", pin.Publisher).
			WithHint("pin %s itself, or use %s", pin.Publisher, option.Force)
	case len(pin.Logs) > 0 && !containsAll(union(pin.Keys, c.Successors), c.signingKeys()):
		return problem.Refused.
			Errorf("%s signs with a new key that its pinned log does not vouch for, as after a takeover", pin.Publisher).
			WithHint("if the publisher confirms the key by another channel, use %s", option.Force)
	}
	return nil
}

func isInconclusive(s verify.Signature) bool {
	return s.Status == verify.Inconclusive && s.Role != verify.Contributor
}

// withoutRetired drops the keys of each DID whose document was read, since authorized has all that it still lists.
func withoutRetired(keys, authorized []string) []string {
	keys = slices.Clone(keys)
	for _, key := range authorized {
		did, _, _ := strings.Cut(key, "#")
		keys = slices.DeleteFunc(keys, func(old string) bool { return strings.HasPrefix(old, did+"#") })
	}
	return keys
}
