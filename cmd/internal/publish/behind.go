package publish

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/leak"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
)

// An old checkout looks like a source in which someone took changes back. So a release is
// refused if it returns a part of the manifest to how an earlier release had it: one that
// the whole source equals, or any from the last that the checkout has a copy of.

// A part is what one edit changes: an identifier's entries, one kind of claim about them, or the keys.
// The zero part is the keys.
type part struct {
	identifier string
	// claim is the type of the publisher's attestations, or another party. It is "" for the entries themselves.
	claim string
}

func (p part) String() string {
	switch {
	case p == part{}:
		return "the keys"
	case p.claim == "":
		return "the entry " + p.identifier
	}
	return "the " + p.claim + " attestations of " + p.identifier
}

// A content is what a release says, whoever signed it and when.
type content map[part]string

// described returns an entry in canonical form, less its trust manifests and any other members named.
func described(e *catalog.Entry, without ...string) string {
	entry := jsondoc.Of(e).Without("trustManifest", "trustManifests").Without(without...)
	canonical, _ := entry.Canonical() // signing refuses what has no such form
	return string(canonical)
}

// contentOf leaves out what is withdrawn, since no checkout can bring that back by mistake.
func contentOf(m *catalog.Manifest, withdrawals []claims.Withdrawal) content {
	c := content{}
	for e := range tree.Inline(m).All() {
		if claims.IsWithdrawn(e.Entry, withdrawals) {
			continue
		}
		entry := described(e.Entry)
		if e.Nested != nil {
			entry = described(e.Entry, "data", "digest") // its entries are parts of their own
		}
		c[part{e.Identifier(), ""}] += entry

		documents := map[part][]string{}
		for _, t := range claims.OfEntry(e.Entry) {
			for _, a := range attestationsIn(t) {
				key := part{e.Identifier(), a.Type}
				if identity.Domain(t.Party) != e.Publisher() {
					key.claim = t.Party
				}
				documents[key] = append(documents[key], a.Name()+" "+a.Digest+" "+a.ValidUntil)
			}
		}
		for key, list := range documents {
			slices.Sort(list)
			c[key] += strings.Join(slices.Compact(list), "\n")
		}
	}
	return c
}

func (c content) withKeys(keys []didweb.Key) content {
	var thumbprints []string
	for _, key := range keys {
		thumbprints = append(thumbprints, key.Thumbprint)
	}
	slices.Sort(thumbprints)
	c[part{}] = strings.Join(thumbprints, " ")
	return c
}

// A step is the change from the last release to the next.
type step struct {
	released, next content
	claims         *claimsfile.File
	// isReplacing holds the identifiers whose last release is withdrawn now. An earlier one may well take its place.
	isReplacing map[string]bool
}

// checkNotBehind refuses a release that would undo a later one.
func (r *releaser) checkNotBehind(ctx context.Context, m *catalog.Manifest) error {
	last := r.history.last
	if last == nil || r.Revert {
		return nil
	}
	withdrawals := append(claims.Withdrawals(m), claims.Withdrawals(last)...)
	s := step{
		released:    contentOf(last, withdrawals).withKeys(keysIn(r.history.did)),
		next:        contentOf(m, withdrawals).withKeys(keysIn(r.did)),
		claims:      r.claims,
		isReplacing: map[string]bool{},
	}
	if r.Sign.Chain != nil { // a workload's release records no keys
		s.released, s.next = s.released.withKeys(nil), s.next.withKeys(nil)
	}
	if maps.Equal(s.released, s.next) {
		return nil
	}
	for _, e := range tree.Inline(last).AllEntries() {
		if claims.IsWithdrawn(e, withdrawals) {
			s.isReplacing[e.Identifier()] = true
		}
	}
	if err := checkVersions(last, m, withdrawals); err != nil {
		return err
	}
	if err := r.checkIgnoredManifest(s); err != nil {
		return err
	}
	return r.checkAgainstEarlier(ctx, s, withdrawals)
}

func (r *releaser) checkAgainstEarlier(ctx context.Context, s step, withdrawals []claims.Withdrawal) error {
	known := r.lastKnown()
	if known == beforeFirst {
		if undone := s.undoes(content{}, time.Time{}); undone != "" {
			return behind("this checkout has none of the releases, and would undo what they did to " + undone)
		}
	}
	for i, earlier := range slices.Backward(r.history.releases[:len(r.history.releases)-1]) {
		signed, err := earlier.manifest(ctx)
		if err != nil {
			return err
		}
		keys, err := earlier.keys(ctx)
		if err != nil {
			return err
		}
		base := contentOf(signed, withdrawals).withKeys(keys)
		isEqual := maps.Equal(base, s.next)
		mayBeItsOwn := known != noRelease && i >= known
		if !isEqual && !mayBeItsOwn {
			continue
		}
		if undone := s.undoes(base, lastSigned(signed)); undone != "" {
			return behind(fmt.Sprintf("on %s, this source agrees with the release of %s, and not with a later one",
				undone, text.Time(earlier.leaf.Time)))
		}
		if !mayBeItsOwn {
			return nil
		}
	}
	return nil
}

// The results of [releaser.lastKnown] that are no position.
const (
	beforeFirst = -1
	noRelease   = -2
)

// lastKnown returns the position of the last release that this checkout has a copy of.
func (r *releaser) lastKnown() int {
	log := r.log()
	own := cmp.Or(log.site, log.cache)
	if own == nil && !exists(r.state(undeployedFile)) {
		return noRelease
	}
	for i, release := range slices.Backward(r.history.releases) {
		if release.log != log || own != nil && release.index < own.checkpoint.Size {
			return i
		}
	}
	return beforeFirst
}

// undoes names the parts that the step returns to how base had them, which was signed at a time.
func (s step) undoes(base content, signed time.Time) string {
	isEqual := maps.Equal(base, s.next)
	parts := maps.Clone(s.released)
	maps.Copy(parts, s.next)
	var undone []string
	for p := range parts {
		// An entry that is gone, though the claims file has its line, was known to this checkout.
		isDeleted := s.next[part{p.identifier, ""}] == "" && s.claims.Knows(p.identifier)
		isMeant := isDeleted && !isEqual || s.isReplacing[p.identifier] || s.wasEditedAfter(p, signed)
		// A release that lacks an entry says nothing of its claims.
		isInBase := p.claim == "" || base[part{p.identifier, ""}] != ""
		if isInBase && s.next[p] == base[p] && s.next[p] != s.released[p] && !isMeant {
			undone = append(undone, p.String())
		}
	}
	slices.Sort(undone)
	return text.Shorten(strings.Join(undone, ", "), 500)
}

// wasEditedAfter reports whether a command has changed a part since a time.
// One that lists an entry again brings its claims.
func (s step) wasEditedAfter(p part, signed time.Time) bool {
	if p == (part{}) {
		return s.claims.KeysEdited.After(signed)
	}
	edited := s.claims.Of(p.identifier).Edited
	return edited[claimsfile.Listing].After(signed) || edited[p.claim].After(signed) ||
		s.claims.All.Edited[p.claim].After(signed)
}

// checkIgnoredManifest refuses to drop an entry by the word of a manifest that git ignores
// and no build has written. Pulling does not update that file, so the log cannot show its age.
func (r *releaser) checkIgnoredManifest(s step) error {
	if r.source.manifest == nil {
		return nil
	}
	signers := r.signersOf(r.history.last)
	isLeftOver := slices.ContainsFunc(r.source.manifest.Entries(), func(e *catalog.Entry) bool {
		name, _ := r.pathOf(e.URL())
		return r.wasSigned(e, signers) || strings.HasPrefix(name, addedFolder+"/")
	})
	for p := range s.released {
		isDropped := p.identifier != "" && p.claim == "" && s.next[p] == ""
		if isDropped && isLeftOver && leak.IsIgnored(r.source.path) {
			return problem.Refused.Errorf("%s lacks %s, and git ignores that file, so it may be an old one", r.source.path, p).
				WithHint("delete %s, which is then put back; if you mean to drop the entry, release with %s",
					r.wellKnown(""), option.Revert)
		}
	}
	return nil
}

func checkVersions(last, m *catalog.Manifest, withdrawals []claims.Withdrawal) error {
	highestIn := func(m *catalog.Manifest) map[claims.Release]string {
		highest := map[claims.Release]string{}
		for e := range tree.Inline(m).All() {
			key := claims.Release{Identifier: e.Identifier(), Type: e.Type()}
			counts := card.IsNumbered(e.Version()) && !claims.IsWithdrawn(e.Entry, withdrawals)
			if counts && card.Newer(e.Version(), highest[key]) {
				highest[key] = e.Version()
			}
		}
		return highest
	}
	released := highestIn(last)
	var lowered []string
	for key, version := range highestIn(m) {
		if card.Newer(released[key], version) {
			lowered = append(lowered, fmt.Sprintf("%s from %s to %s", key.Identifier, released[key], version))
		}
	}
	if len(lowered) == 0 {
		return nil
	}
	slices.Sort(lowered)
	return behind("this source would lower " + text.Shorten(strings.Join(lowered, ", "), 500))
}

func behind(cause string) error {
	return problem.Refused.Errorf("%s", cause).
		WithHint("update this checkout or, if you mean to go back, release with %s", option.Revert)
}
