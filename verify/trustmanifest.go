package verify

import (
	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/payload"
)

// A boundEntry is an entry with the bytes that its trust manifests may bind.
type boundEntry struct {
	*catalog.Entry
	bytes []byte
}

// canonical returns the entry's JCS bytes, without its trust manifests.
func (e *boundEntry) canonical() (_ []byte, err error) {
	if e.bytes == nil {
		e.bytes, err = payload.Entry(jsondoc.Of(e.Entry))
	}
	return e.bytes, err
}

func (e *boundEntry) hasDigest(digest catalog.Digest) bool {
	canonical, err := e.canonical()
	return err == nil && digest.Matches(canonical)
}

// trustManifest judges one party's trust manifest, short of the artifact.
func (c *check) trustManifest(e *boundEntry, t claims.TrustManifest, earlier *Signature) Signature {
	// Whatever claims to be the publisher's is held against it if it is wrong.
	publisher := e.Publisher()
	role := Contributor
	if identity.Aligned(t.Party, publisher) || t.Signature != nil && identity.Aligned(t.Signature.Signer, publisher) {
		role = Publisher
	}
	s := Signature{Format: t.Format, Signer: t.Party, Role: role}
	if t.Signature == nil {
		s.Verdict = NotSigned.because("the trust manifest has no signature")
		return s
	}
	if misattributed(e.Entry, t) {
		s.Verdict = PublisherMismatch.because(
			"signer %q cannot speak for %s; sign with a key published by did:web:%[2]s", t.Party, publisher)
		return s
	}

	// Two formats store their signature in the same place, and only trying tells them apart.
	attempts := append(make([]attempt, 0, 2), attempt{t.Format, t.SignedBytes})
	if t.Format == catalog.ARD {
		wholeEntry := func() ([]byte, error) { return payload.WholeEntry(jsondoc.Of(e)) }
		attempts = append(attempts, attempt{catalog.WholeEntry, wholeEntry})
	}
	s = c.signature(t.Signature, publisher, earlier, attempts...)
	s.Role = role
	if !s.ok() {
		return s
	}

	// A workload that is not listed is one more contributor, where the format has any.
	if s.Role == Publisher && !c.listed(s.Signer) {
		s.Role = Contributor
		if t.Format == catalog.ARD {
			s.Verdict = PublisherMismatch.from(unlisted(s.Signer))
			return s
		}
	}
	s.Verdict = c.bind(&s, e, t)
	if s.ok() {
		s.Verdict = c.lasts(s)
	}
	return s
}

// misattributed reports whether a singular trust manifest, which ARD reserves
// for the publisher, is signed in another party's name.
func misattributed(e *catalog.Entry, t claims.TrustManifest) bool {
	return t.Format == catalog.ARD && e.Publisher() != "" && !identity.Aligned(t.Party, e.Publisher())
}

// bind checks that an authentic signature is about this entry, and notes in s
// how much of it is covered.
func (c *check) bind(s *Signature, e *boundEntry, t claims.TrustManifest) Verdict {
	s.covers, s.signsURL = CoversRelease, t.Subject.Get("url") != ""
	if digest, bound := t.Binding(); bound {
		if !s.isBound && !e.hasDigest(digest) {
			return EntryModified.because("the entry was changed after %s signed it%s", s.Signer, whatChanged(e.Entry, t))
		}
		s.covers = CoversEntry
	}
	if s.Format == catalog.WholeEntry {
		s.covers = CoversEntry
	}

	if e.Digest() == "" && !c.acceptsNoDigest(s, e.Entry, t) {
		if s.Format == catalog.AICatalog || t.Subject.Get("digest") != "" || e.URL() == "" {
			return DigestMissing.because("the entry has no digest, which its trust manifest needs")
		}
		return DigestMissing.because(
			"the artifact is not pinned by a digest; %s accepts that where the url is signed",
			option.AllowUnpinned)
	}
	// A whole-entry signature needs no subject, since it covers all that one would repeat.
	if !s.isBound && (t.Subject != "" || s.Format != catalog.WholeEntry) {
		if err := t.CheckSubject(e.Entry); err != nil {
			return SubjectMismatch.from(err)
		}
	}
	s.isBound = true
	return verified
}

// acceptsNoDigest reports whether something else than a digest stands for the artifact.
func (c *check) acceptsNoDigest(s *Signature, e *catalog.Entry, t claims.TrustManifest) bool {
	switch {
	case s.Format == catalog.AICatalog || t.Subject.Get("digest") != "":
		return false
	case e.Data() != "":
		return s.Format == catalog.WholeEntry
	}
	return c.AllowUnpinned && (s.signsURL || s.covers == CoversEntry)
}

// whatChanged names the changed member where the subject gives it away.
func whatChanged(e *catalog.Entry, t claims.TrustManifest) string {
	if err := t.CheckSubject(e); err != nil {
		return ": " + err.Error()
	}
	return ""
}
