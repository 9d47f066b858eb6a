package verify

import (
	"context"
	"errors"
	"io"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// Complete makes the checks that [Verifier.Signatures] left: each attestation,
// then the artifact. It requests nothing for an entry that is invalid, or that
// nobody has signed.
func (v *Verifier) Complete(ctx context.Context, e *Entry) {
	for i := range e.attestations {
		v.CheckAttestation(ctx, e, i)
	}
	if e.signedBy("") != nil && e.claimed.Digest() != "" && e.claimed.URL() != "" {
		_, _ = v.CheckArtifact(ctx, e, nil) // the outcome is in e.verdict
	}
}

// CheckArtifact reads the entry's artifact, compares it with the entry's
// digest if there is one, and updates the verdict. It returns the digest of
// what it read, in the entry's algorithm or SHA-256.
//
// The bytes go to w, if that is not nil, before they are known to match: use
// them only if the error is nil, and trust them only if e is then verified
// and has a digest. An entry that is not signed stays unsigned.
func (v *Verifier) CheckArtifact(ctx context.Context, e *Entry, w io.Writer) (catalog.Digest, error) {
	if e.verdict.Status == Invalid || e.claimed == nil {
		return "", errors.New("the artifact of an invalid entry is not read")
	}
	if e.claimed.Data() != "" {
		return checkInline(e, w)
	}
	// Some sites answer with a page unless they are asked for the entry's type.
	request := fetch.Request{URL: e.claimed.URL(), Accept: e.claimed.Type(), Limit: limit.Artifact}
	if e.claimed.IsNested() {
		request.Limit = limit.Manifest
	}
	got, err := fetch.Sum(ctx, v.opts.HTTPClient, request, e.claimed.Digest(), w)
	if err != nil {
		if e.Authentic() {
			e.verdict = ArtifactUnavailable.from(err)
		}
		return "", err
	}
	return e.compare(got)
}

func checkInline(e *Entry, w io.Writer) (catalog.Digest, error) {
	data, err := jsondoc.Value(e.claimed.Data()).Canonical()
	if err != nil {
		e.verdict = EntryMalformed.from(err)
		return "", err
	}
	return e.compareInline(data, w)
}

func (e *Entry) compareInline(canonical []byte, w io.Writer) (catalog.Digest, error) {
	hasher := e.claimed.Digest().Hasher()
	if _, err := tee(hasher, w).Write(canonical); err != nil {
		return "", err
	}
	return e.compare(hasher.Digest())
}

func tee(hasher *catalog.Hasher, w io.Writer) io.Writer {
	if w == nil {
		return hasher
	}
	return io.MultiWriter(hasher, w)
}

// compare updates the verdict by the digest of the artifact. Every signature
// was about the pinned bytes, so a mismatch fails them all.
func (e *Entry) compare(got catalog.Digest) (catalog.Digest, error) {
	want := e.claimed.Digest()
	if want == "" || got == want {
		if e.Authentic() {
			e.verdict = verified
		}
		return got, nil
	}
	err := problem.Refused.Errorf("the artifact has the digest %s, but the entry pins %s", got, want)
	mismatch := ArtifactMismatch.from(err)
	if e.Authentic() {
		e.verdict = mismatch
	}
	for i := range e.signatures {
		if e.signatures[i].ok() {
			e.signatures[i].Verdict = mismatch
		}
	}
	for i := range e.attestations {
		e.attestations[i].disown("it is about another artifact than the one that is served")
	}
	return got, err
}
