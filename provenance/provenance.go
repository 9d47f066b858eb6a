// Package provenance verifies Sigstore bundles, so that a policy can ask where a
// release was built. Give a [Verifier] to gate as Options.Provenance.
//
// The package stands apart from gate because sigstore-go links gRPC.
package provenance

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/root"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/policy"
)

// Options say whom a [Verifier] trusts. The zero value trusts Sigstore's public instance.
type Options struct {
	// TrustedRoot is the content of a trusted_root.json, or of several, one to a line.
	// It replaces the root of the public instance, and then nothing is fetched or cached.
	TrustedRoot []byte
	// HTTPClient fetches the public instance's root, through TUF. If it is
	// nil, a client is used that refuses private addresses.
	HTTPClient *http.Client
	// CacheDir keeps that root for a day. If it is empty, it is
	// ardsign/sigstore in [os.UserCacheDir]. If it cannot be written, the root
	// is kept in memory only.
	CacheDir string
}

// A Verifier verifies bundles. It is safe for concurrent use.
type Verifier struct {
	trustedRoots func(context.Context) ([]*root.TrustedRoot, error)
}

// New returns a Verifier. It makes no request: the public instance's root is
// fetched when the first bundle needs it, and again once it is a day old.
func New(opts Options) (*Verifier, error) {
	if opts.TrustedRoot == nil {
		source := newTUFSource(opts.HTTPClient, opts.CacheDir, time.Now)
		return &Verifier{trustedRoots: source.trustedRoots}, nil
	}
	roots, err := parseRoots(opts.TrustedRoot)
	if err != nil {
		return nil, problem.BadInput.Errorf("not a Sigstore trusted root: %w", err).
			WithHint("give a trusted_root.json, or several, one to a line, as gh attestation trusted-root prints them")
	}
	return &Verifier{trustedRoots: func(context.Context) ([]*root.TrustedRoot, error) { return roots, nil }}, nil
}

// Verify checks that bundle is a signature or an in-toto attestation over one
// of subjects, made with a certificate from a trusted root's authority, and
// returns who made it, and which of subjects it names.
//
// Who made it comes from the certificate alone, since a workflow can write
// anything in a predicate. It proves that this workflow, run at this ref,
// vouched for the digest. That the workflow also built those bytes is a matter
// of what it does. Anyone can get a certificate, so the Build means nothing
// until a policy has compared it with the one expected.
//
// If the trusted root cannot be had, the error is an outage, and says nothing
// of the bundle. Every other error is a refusal.
func (v *Verifier) Verify(ctx context.Context, bundle []byte, subjects []catalog.Digest) (policy.Build, error) {
	// What is wrong under any root is refused before one is fetched.
	parsed, err := parseBundle(bundle)
	if err != nil {
		return policy.Build{}, problem.Refused.Errorf("the Sigstore bundle cannot be used: %w", err)
	}
	found, subject, err := findSubjects(parsed, subjects)
	if err != nil {
		return policy.Build{}, problem.Refused.Errorf("the Sigstore bundle %w", err)
	}

	if v.trustedRoots == nil {
		return policy.Build{}, problem.Unavailable.Errorf("this Verifier has no trusted root: make one with New")
	}
	roots, err := v.trustedRoots(ctx)
	if err != nil {
		return policy.Build{}, problem.Unavailable.Errorf("no trusted root for Sigstore: %w", err).
			WithHint("give a trusted_root.json with %s", option.TrustedRoot)
	}
	result, err := verifyUnderOne(roots, parsed, subject)
	if err != nil {
		return policy.Build{}, problem.Refused.Errorf("the Sigstore bundle does not verify: %s", firstLine(err))
	}
	// parseBundle has refused a bare key, so there is a certificate.
	build := buildOf(result.Signature.Certificate)
	build.Subjects = found // one signature covers all that a statement names
	return build, nil
}

// verifyUnderOne tries each root by itself. Merged, one root's log could vouch for another's
// certificate. If all refuse, the error is that of the root whose authority issued the certificate.
func verifyUnderOne(
	roots []*root.TrustedRoot, b *bundle.Bundle, subject verify.ArtifactPolicyOption,
) (*verify.VerificationResult, error) {
	var telling error
	for _, trusted := range roots {
		result, err := verifyUnder(trusted, b, subject)
		if err == nil {
			return result, nil
		}
		if telling == nil && (len(roots) == 1 || hasIssued(trusted, b)) {
			telling = err
		}
	}
	return nil, cmp.Or(telling, fmt.Errorf("none of the %d trusted roots issued its certificate", len(roots)))
}

func verifyUnder(
	trusted *root.TrustedRoot, b *bundle.Bundle, subject verify.ArtifactPolicyOption,
) (*verify.VerificationResult, error) {
	verifier, err := verify.NewVerifier(trusted, evidenceFor(trusted)...)
	if err != nil {
		return nil, err
	}
	// sigstore-go calls it unsafe to name no identity. Here the caller's policy names it.
	return verifier.Verify(b, verify.NewPolicy(subject, verify.WithoutIdentitiesUnsafe()))
}

// hasIssued reports whether b's certificate is from one of a root's authorities. It only chooses a message.
func hasIssued(trusted *root.TrustedRoot, b *bundle.Bundle) bool {
	content, err := b.VerificationContent()
	if err != nil || content.Certificate() == nil {
		return false
	}
	leaf := content.Certificate()
	_, err = verify.VerifyLeafCertificate(leaf.NotBefore, leaf, trusted)
	return err == nil
}

// evidenceFor returns what a bundle must carry under a root. The root decides,
// and never the bundle: a private instance may run without logs, but a bundle
// cannot shed one that the instance has.
func evidenceFor(trusted *root.TrustedRoot) []verify.VerifierOption {
	// A certificate lasts minutes, so a log or a timestamp authority must vouch for the time of signing.
	evidence := []verify.VerifierOption{verify.WithObserverTimestamps(1)}
	if len(trusted.RekorLogs()) > 0 {
		evidence = append(evidence, verify.WithTransparencyLog(1))
	}
	if len(trusted.CTLogs()) > 0 {
		evidence = append(evidence, verify.WithSignedCertificateTimestamps(1))
	}
	return evidence
}

// firstLine returns the start of one of sigstore-go's messages, some of which
// go on to print hashes byte by byte.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	line = strings.TrimSuffix(line, "; error: %!w(<nil>)") // how it ends a list of no causes
	return text.Shorten(line, 300)
}
