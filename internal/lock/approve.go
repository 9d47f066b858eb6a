package lock

import (
	"bytes"
	"cmp"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/verify"
)

// approve drafts the approval of a candidate.
func (d *draft) approve(c *Candidate) *item {
	a, err := d.newApproval(c)
	if err != nil {
		return &item{Candidate: c, err: err}
	}
	it := &item{Candidate: c, approval: a, err: d.checkWeakening(c, a)}

	was := d.lock.predecessor(it)
	if was != nil {
		a.Note = was.Note
	}
	isSame := a.equal(was)
	if isSame {
		// An unchanged record keeps its lines in the file.
		a.EntryCopy, a.ArtifactCopy = was.EntryCopy, was.ArtifactCopy
	}
	it.changed = !isSame || d.lock.checkKeys(c.Evidence) != nil
	if it.changed {
		d.note(&a.Note)
	}
	return it
}

// predecessor returns the approval that an item's would follow, or nil for a new identifier.
func (l *Lock) predecessor(it *item) *Approval {
	set := l.approvalsOf(it.approval.Identifier)
	return cmp.Or(set.byFingerprint[it.approval.fingerprint()], set.closest(it.Entry.Claimed()))
}

// equal reports whether b approves and shows the same bytes as a. b may be nil.
func (a *Approval) equal(b *Approval) bool {
	return b != nil && a.fingerprint() == b.fingerprint() &&
		a.Artifact == b.Artifact && jsondoc.Equal(a.ArtifactCopy, b.ArtifactCopy)
}

func (d *draft) newApproval(c *Candidate) (*Approval, error) {
	if err := c.checkVerdict(); err != nil {
		return nil, err
	}
	artifact, err := d.artifactToHold(c)
	if err != nil {
		return nil, err
	}
	e := c.Entry.Claimed()
	a := &Approval{Identifier: e.Identifier(), Signed: c.Entry.Verdict().Status == verify.Verified}
	if d.Source != "" {
		a.Sources = []string{d.Source}
	}
	// Without a type and version, a new release changes no line of the lock.
	if a.Signed && !d.holdsExactly(a.Identifier) {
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
		a.ArtifactCopy = artifact.reviewCopy()
	}
	if err := checkDepth(a.EntryCopy, a.ArtifactCopy); err != nil {
		return nil, err
	}
	return a, nil
}

// checkVerdict refuses a candidate unless it is verified, or is unsigned and has its artifact.
func (c *Candidate) checkVerdict() error {
	if c.Err != nil {
		return c.Err
	}
	for _, snapshot := range []verify.Signature{c.Entry.Snapshot(), c.Enclosing} {
		if snapshot.Status == verify.Invalid {
			return problem.Refused.Errorf("the manifest's snapshot is invalid: %s", snapshot.Message)
		}
	}
	verdict := c.Entry.Verdict()
	switch {
	case verdict.Status == verify.Verified, verdict.Status == verify.Unsigned && c.Artifact != nil:
		return nil
	case verdict.Status == verify.Inconclusive:
		return problem.Unavailable.Errorf("the entry is inconclusive: %s", verdict.Message)
	}
	return problem.Refused.Errorf("the entry is %s: %s", verdict.Status, verdict.Message)
}

func (d *draft) holdsExactly(identifier string) bool {
	pin := d.lock.publisherOf(identifier)
	return d.Exact || pin != nil && pin.Exact || d.lock.approvalsOf(identifier).exact
}

// artifactToHold returns a candidate's artifact, or nil if the entry is to be approved without one.
func (d *draft) artifactToHold(c *Candidate) (*Artifact, error) {
	e := c.Entry.Claimed()
	isLive := e.URL() != "" && e.Digest() == ""
	if c.Entry.Verdict().Status == verify.Verified {
		if isLive || c.Artifact == nil {
			return nil, nil
		}
		return c.Artifact, c.checkContent()
	}

	err := c.Artifact.Err
	isDown := err != nil && problem.KindOf(err) == problem.Unavailable
	if err != nil && !isDown {
		return nil, err
	}
	if err == nil {
		err = c.checkContent()
	}
	if err == nil {
		return c.Artifact, nil
	}
	if !isLive || !isDown && !c.Artifact.hasContent() {
		return nil, err
	}

	// The url gave no artifact. That is in order only if the url is the server itself.
	failure := problem.KindOf(err).Errorf("%w", err)
	was := d.lock.approvalsOf(e.Identifier()).closest(e)
	isNewPage := !isDown && isPage(c.Artifact.Content) && (was == nil || was.Entry == "")
	switch {
	case was != nil && was.Artifact != "":
		// One failed request must not turn approved bytes into any bytes.
		return nil, failure.WithHint("its artifact was approved before; " +
			"to do without it, first remove the entry from the lock")
	case isNewPage && (!d.Force || !c.AllowUnpinned):
		return nil, failure.WithHint("a site may answer a missing file with its home page; "+
			"if the url is the server itself, use %s with %s", option.AllowUnpinned, option.Force)
	case !c.AllowUnpinned:
		return nil, failure.WithHint("if the url is a live endpoint with no stable bytes, use %s", option.AllowUnpinned)
	}
	return nil, nil
}

// checkContent refuses an artifact whose bytes are missing, and a card that no client could read.
func (c *Candidate) checkContent() error {
	e := c.Entry.Claimed()
	t := mediatype.Parse(e.Type())
	content := c.Artifact.Content
	switch {
	case e.Data() != "":
		content = []byte(e.Data())
	case c.Artifact.TooLarge && t.IsCard():
		return problem.Refused.Errorf("the card is %w", limit.Card.Exceeded())
	case c.Artifact.TooLarge:
		return nil
	case !c.Artifact.hasContent():
		return problem.Refused.Errorf("the artifact's bytes are not at hand")
	}
	if _, err := card.Read(t, content, e.URL()); err != nil {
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
		// The file, a section and a record enclose the value.
		_, err := jsondoc.ParseUTF8([]byte("[[[" + v + "]]]"))
		if err != nil {
			return problem.Refused.Errorf("a lock cannot hold it: %w", err)
		}
	}
	return nil
}

// checkWeakening refuses, short of Force, an unsigned approval where keys were
// pinned. Stripping signatures needs no key, and must not pass as routine drift.
func (d *draft) checkWeakening(c *Candidate, a *Approval) error {
	pin := d.lock.publisherOf(a.Identifier)
	if a.Signed || pin == nil {
		return nil
	}
	publisher := pin.Publisher
	old := d.lock.approvalsOf(a.Identifier)
	same := old.byRelease[a.release()]
	snapshotKeys := c.signingKeys()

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
	if !d.Force {
		return problem.Refused.Errorf("%s", what).WithHint("ask the publisher why; %s approves it all the same", option.Force)
	}
	d.weakened[publisher] = d.weakened[publisher] || !c.Foreign
	return nil
}
