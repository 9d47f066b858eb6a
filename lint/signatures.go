package lint

import (
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/lapse"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/verify"
)

// signatureFix returns the fix for a reason that signing again does not fix, or "".
func signatureFix(reason verify.Reason) string {
	nameSPIFFESigner := fmt.Sprintf("; name a SPIFFE signer with %s", option.SPIFFEIDs)
	switch reason {
	case verify.KeyNotAuthorized:
		return "publish the key with ardsign did add, or sign with one that the DID document lists"
	case verify.PublisherMismatch:
		return "sign as the did:web of the identifier's domain" + nameSPIFFESigner
	case verify.OperatorMismatch:
		return "sign as the domain that serves the manifest, with host.identifier naming it" + nameSPIFFESigner
	case verify.NotYetValid:
		return "check the signer's clock, and sign again"
	case verify.SVIDExpired:
		return fmt.Sprintf("publish the log proof beside the manifest; lint verifies no proof, "+
			"so check it with ardsign verify and %s", option.Log)
	case verify.BundleMissing:
		return fmt.Sprintf("give the trust domain's bundle with %s, as every consumer must", option.SPIFFEBundles)
	case verify.ProfileUnsupported:
		return "add a did:web signature with ardsign sign"
	}
	return ""
}

// signature reports a verdict, with the verifier's own reason for its code.
func (l *linter) signature(out *list, at string, s verify.Signature) {
	if s.Status == verify.Unsigned || s.Reason == verify.ArtifactMismatch {
		return // reported with the entry, and with its artifact
	}
	r := newRule(Error, string(s.Reason), signAgain)
	if s.Role == verify.Contributor && s.Format != catalog.ARD {
		// The entry verifies without it, and its publisher cannot fix it.
		r = r.as(Warning).withFix("ask " + s.Signer + " to sign this release, or remove its trust manifest")
	}
	if r.severity == Error || s.Reason == verify.BundleMissing {
		r = r.withFix(signatureFix(s.Reason))
	}

	expires := !s.ExpiresAt.IsZero()
	switch {
	case s.Status == verify.Inconclusive && expires && !l.now.Before(s.ExpiresAt):
		// That much is known without the key.
		out.add(expired.as(r.severity).withFix(renewal(s)), at, "the signature expired at %s", text.Time(s.ExpiresAt))
	case s.Reason == verify.IdentityUnavailable && !isCertified(s):
		// Reported once for the DID.
	case s.Status == verify.Inconclusive, s.Reason == verify.SVIDExpired:
		out.add(r.as(Warning), at, "%s", s.Message)
	case s.Status == verify.Invalid:
		out.add(r, at, "%s", s.Message)
	case expires && s.ExpiresAt.Sub(l.now) < lapse.Notice:
		out.add(expiresSoon.withFix(renewal(s)), at, "the signature of %s lapses at %s", s.Signer, text.Time(s.ExpiresAt))
	}
}

func isCertified(s verify.Signature) bool { return identity.ProfileOf(s.Signer).Certified() }

// renewal returns what keeps s good, where that is not to sign again.
func renewal(s verify.Signature) string {
	switch {
	case s.Role == verify.Contributor:
		return "ask " + s.Signer + " to sign again"
	case isCertified(s) && s.Status == verify.Verified:
		return "publish its log proof before then; ardsign release and ardsign log append make one"
	}
	return ""
}

func (l *linter) snapshot(out *list, d document, result *verify.Result) {
	at := d.at() + "/signature"
	l.signature(out, at, result.Snapshot())
	if d.Signature() != "" || !d.isFirst() || d.inPage {
		return
	}
	if slices.ContainsFunc(result.Entries(), (*verify.Entry).Authentic) {
		out.add(snapshotMissing, at,
			"the root is not signed, so entries can be dropped unseen and the manifest cannot be logged")
	}
}
