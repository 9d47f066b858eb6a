package policy

import (
	"bytes"
	"cmp"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/verify"
)

// approve adds a candidate's approval to the plan, and says how it differs from the lock's.
func (p *plan) approve(c Candidate) {
	e := c.Entry.Claimed()
	change := EntryChange{
		Identifier: e.Identifier(), Type: e.Type(), Version: e.Version(),
		Status: c.Entry.Verdict().Status, Signer: c.Entry.Signer(),
	}
	a, err := p.newApproval(c)
	p.approved = append(p.approved, a)
	if err != nil {
		change.Err = err
		p.changes.Entries = append(p.changes.Entries, change)
		return
	}
	change.Exact = a.Signed && a.Entry != ""
	change.Unpinned = a.Entry != "" && a.Artifact == ""
	change.Err = p.checkWeakening(c, a)

	old := p.lock.approvalsOf(a.Identifier)
	was := cmp.Or(old.byEntry[a.held()], old.closest(releaseOf(e)))
	change.Kind = PinUnchanged
	if was != nil {
		a.Note = was.Note
		change.Diff = p.unapprovedKeys(c, old)
	}
	if was != nil && was.sameAs(a) {
		// Share the lock's copies, so that an unchanged card is held once.
		a.EntryCopy, a.ArtifactCopy = was.EntryCopy, was.ArtifactCopy
	} else {
		change.Diff = append(change.Diff, approvalDiff(was, a, c.Input)...)
		change.Kind = PinChanged
	}
	if len(change.Diff) > 0 {
		change.Kind = PinChanged
	}
	if was == nil {
		change.Kind = PinAdded
	}
	if change.Kind != PinUnchanged {
		p.note(&a.Note)
	}
	p.changes.Entries = append(p.changes.Entries, change)
}

// note records the run's note, if there is one, on something that changed.
func (p *plan) note(note *string) {
	p.noted = true
	if p.Note != "" {
		*note = p.Note
	}
}

func (a *approval) sameAs(b *approval) bool {
	return a.held() == b.held() && a.Artifact == b.Artifact && jsondoc.Equal(a.ArtifactCopy, b.ArtifactCopy)
}

// unapprovedKeys shows, for an entry that the lock holds, keys for which it would be denied.
func (p *plan) unapprovedKeys(c Candidate, old *approvals) []string {
	pin := p.lock.publishers[identity.Owner(c.Entry.Claimed().Identifier())]
	if pin == nil {
		return nil
	}
	keys := signingKeys(c.Input)
	if !containsAll(pin.Keys, keys) {
		return keyDiff(pin.Keys, keys)
	}
	if len(old.keys) > 0 && !containsAll(old.keys, keys) {
		return keyDiff(old.keys, keys)
	}
	return nil
}

func (p *plan) newApproval(c Candidate) (*approval, error) {
	if c.Err != nil {
		return nil, c.Err
	}
	if err := checkApprovable(c.Input); err != nil {
		return nil, err
	}
	e := c.Entry.Claimed()
	a := &approval{Identifier: e.Identifier(), Signed: c.Entry.Verdict().Status == verify.Verified}
	if p.listing.Source != "" {
		a.Sources = []string{p.listing.Source}
	}
	artifact, err := p.artifactToHold(c)
	if err != nil {
		return nil, err
	}
	// Without a type and version, a new release changes no line of the lock.
	if a.Signed && !p.holdsExactly(a.Identifier) {
		return a, nil
	}

	entry, err := withoutTrust(e).Canonical()
	if err != nil {
		return nil, err
	}
	a.Type, a.Version = e.Type(), e.Version()
	a.Entry, a.EntryCopy = catalog.Sum(entry), jsondoc.Value(entry)
	if artifact != nil {
		a.Artifact = artifact.Digest
	}
	if e.URL() != "" {
		a.ArtifactCopy = copyOf(artifact)
		a.DigestOnly = artifact != nil && artifact.Content == nil
	}
	if err := checkDepth(a.EntryCopy, a.ArtifactCopy); err != nil {
		return nil, err
	}
	return a, nil
}

func checkApprovable(in Input) error {
	snapshot, invalid := in.invalidSnapshot()
	verdict := in.Entry.Verdict()
	switch {
	case invalid:
		return problem.Refused.Errorf("the manifest's snapshot is invalid: %s", snapshot.Message)
	case verdict.Status == verify.Verified, verdict.Status == verify.Unsigned && in.Artifact != nil:
		return nil
	case verdict.Status == verify.Inconclusive:
		return problem.Unavailable.Errorf("the entry is inconclusive: %s", verdict.Message)
	}
	return problem.Refused.Errorf("the entry is %s: %s", verdict.Status, verdict.Message)
}

func (p *plan) holdsExactly(identifier string) bool {
	pin := p.lock.publishers[identity.Owner(identifier)]
	return p.Exact || pin != nil && pin.Exact || p.lock.approvalsOf(identifier).exact
}

// artifactToHold returns a candidate's artifact, or nil if it is to be approved without one.
func (p *plan) artifactToHold(c Candidate) (*Artifact, error) {
	e := c.Entry.Claimed()
	live := e.URL() != "" && e.Digest() == ""
	if c.Entry.Verdict().Status == verify.Verified {
		if live || c.Artifact == nil {
			return nil, nil
		}
		return c.Artifact, checkCard(c.Input)
	}

	err := c.Artifact.Err
	unavailable := err != nil && problem.KindOf(err) == problem.Unavailable
	if err != nil && !unavailable {
		return nil, err
	}
	if err == nil {
		err = checkCard(c.Input)
	}
	if err == nil {
		return c.Artifact, nil
	}

	// The url gave no artifact. That is in order only if it is the server itself.
	kind := problem.KindOf(err)
	was := p.lock.approvalsOf(e.Identifier()).closest(releaseOf(e))
	isNewPage := !unavailable && isPage(c.Artifact.Content) && (was == nil || was.Entry == "")
	switch {
	case !live:
		return nil, err
	case was != nil && was.Artifact != "":
		// One failed request must not turn approved bytes into any bytes.
		return nil, kind.Errorf("%w", err).
			WithHint("its artifact was approved before; to do without it, first remove the entry from the lock")
	case isNewPage && (!p.Force || !c.AllowUnpinned):
		return nil, kind.Errorf("%w", err).WithHint("a site may answer a missing file with its home page; " +
			"if the url is the server itself, use option AllowUnpinned with option Force")
	case !c.AllowUnpinned:
		return nil, kind.Errorf("%w", err).
			WithHint("if the url is a live endpoint with no stable bytes, use option AllowUnpinned")
	}
	return nil, nil
}

// checkCard refuses an artifact that is typed as a card, and that no client could read as one.
func checkCard(in Input) error {
	e := in.Entry.Claimed()
	content := []byte(e.Data())
	if e.URL() != "" {
		if !hasContent(in.Artifact) {
			return nil
		}
		content = in.Artifact.Content
	}
	_, err := card.Read(mediatype.Parse(e.Type()), content, e.URL())
	if err != nil {
		return problem.Refused.Errorf("%w", err)
	}
	return nil
}

func isPage(content []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(content, "\ufeff \t\r\n"), []byte("<"))
}

// checkDepth refuses a value that would be nested too deep once it stands in a lock file.
func checkDepth(values ...jsondoc.Value) error {
	for _, v := range values {
		// The file, a section and a record enclose it.
		_, err := jsondoc.ParseUTF8([]byte("[[[" + v + "]]]"))
		if err != nil {
			return problem.Refused.Errorf("a lock cannot hold it: %w", err)
		}
	}
	return nil
}

// checkWeakening refuses, short of Force, an unsigned approval where keys were
// pinned. Stripping signatures needs no key, and must not pass as routine drift.
func (p *plan) checkWeakening(c Candidate, a *approval) error {
	publisher := identity.Owner(a.Identifier)
	pin := p.lock.publishers[publisher]
	if a.Signed || pin == nil {
		return nil
	}
	old := p.lock.approvalsOf(a.Identifier)
	same := old.byRelease[a.release()]
	snapshotKeys := signingKeys(c.Input)

	var what string
	switch {
	case same != nil && !same.isSigned():
		return nil
	case old.signed:
		what = "the entry was signed when it was approved, and is now unsigned"
	case len(old.list) > 0 || len(pin.Keys) == 0:
		return nil
	case len(snapshotKeys) > 0 && containsAll(pin.Keys, snapshotKeys):
		return nil
	default:
		what = "the keys of " + publisher + " are pinned, and this new entry is unsigned"
	}
	if !p.Force {
		return problem.Refused.Errorf("%s", what).WithHint("ask the publisher why; option Force approves it all the same")
	}
	p.weakened[publisher] = p.weakened[publisher] || !c.Foreign
	return nil
}
