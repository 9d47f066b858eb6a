package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/didweb"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/verify"
)

// An identityCheck is the result of asking for a host's DID document.
type identityCheck struct {
	asked bool
	// missing is the host's own word that it has no usable document, and outage
	// any other reason for which there is none.
	missing, outage error
}

// checkSignatures verifies a served manifest under today's keys, and under those
// of its release. It returns an error if the signer's keys cannot be had for now.
func (v *visit) checkSignatures(ctx context.Context, s *served, m *catalog.Manifest) error {
	domain := signingName(m, v.host)
	did := identity.DIDPrefix + domain
	hadKeys := v.hostPass.Authorized != nil || v.logged != nil
	usesDID := signs(did, m, domain)
	if usesDID || hadKeys {
		v.readIdentity(ctx, domain)
	}

	source := verify.Source{Domain: v.host}
	position := v.hostPass.firstRelease(s.digest)
	if position >= 0 {
		source = v.hostPass.Leaves[position].source()
	}
	today := v.opts.Verifier.Snapshot(ctx, m, source)
	stripped := today.Status != verify.Verified && position >= 0 && v.checkJWS(ctx, s, m, v.hostPass.Leaves[position])
	if !stripped {
		v.checkToday(s, today)
	}
	v.checkSVIDs(ctx, s, m, today)

	// The verifier may have the document from a file.
	if today.Key != "" || v.authorized != nil || !usesDID {
		return v.otherKeysUnavailable(today, did)
	}
	if v.identity.missing == nil {
		v.failures = append(v.failures, v.identity.outage)
		return v.identity.outage
	}
	v.raise(IdentityMissing, "the site signs as %s, which has no usable document: %s", did, v.identity.missing.Error())
	if !hadKeys {
		return nil // there may never be one
	}
	return v.identity.missing
}

// otherKeysUnavailable returns why the keys of a snapshot by another of the host's identities cannot be had.
func (v *visit) otherKeysUnavailable(today verify.Signature, did string) error {
	if today.Reason != verify.IdentityUnavailable || today.Signer == did {
		return nil
	}
	err := problem.Unavailable.Errorf("%s", today.Message)
	v.failures = append(v.failures, err)
	return err
}

// signingName returns the name under which a site signs m: that of its
// snapshot or, without one, that of its entries. It is host if m shows neither.
func signingName(m *catalog.Manifest, host string) string {
	if s := claims.Snapshot(m); s != nil && origin.SameSite(identity.Domain(s.Signer), host) {
		return identity.Domain(s.Signer)
	}
	for _, name := range append([]string{host}, origin.SiteNames(host)...) {
		if signs(identity.DIDPrefix+name, m, name) {
			return name
		}
	}
	return host
}

// signs reports whether signer is said to sign m's root, or one of the host's own entries.
func signs(signer string, m *catalog.Manifest, host string) bool {
	if s := claims.Snapshot(m); s != nil && s.Signer == signer {
		return true
	}
	bySigner := func(t claims.TrustManifest) bool { return t.Signature != nil && t.Signature.Signer == signer }
	return slices.ContainsFunc(m.Entries(), func(e *catalog.Entry) bool {
		return e.Publisher() == host && slices.ContainsFunc(claims.OfEntry(e), bySigner)
	})
}

// readIdentity asks once for the host's DID document, as it is served.
func (v *visit) readIdentity(ctx context.Context, domain string) {
	if v.identity.asked {
		return
	}
	v.identity.asked = true
	did := identity.DIDPrefix + domain
	url := "https://" + domain + "/.well-known/did.json"
	request := fetch.Request{URL: url, Limit: limit.DIDDocument, SameOrigin: true, RefuseHTML: true}
	data, _, err := fetch.Get(ctx, v.opts.HTTPClient, request)
	_, leadsAway := errors.AsType[*fetch.RedirectError](err)
	if isMissing(err) || leadsAway || limit.DIDDocument.Met(err) {
		v.identity.missing = err
		return
	}
	if err != nil {
		v.identity.outage = err
		return
	}
	doc, err := didweb.ParseDocument(data)
	switch {
	case err != nil:
		v.identity.missing = fmt.Errorf("%s: %w", url, err)
	case doc.ID() != did:
		v.identity.missing = fmt.Errorf("%s is the document of %s", url, doc.ID())
	default:
		v.authorized = thumbprints(doc)
	}
}

// checkJWS reports a logged release that is served with a JWS that its own
// evidence refuses. The digest leaves the JWS out, so that can be stripped.
func (v *visit) checkJWS(ctx context.Context, s *served, m *catalog.Manifest, release indexedLeaf) (raised bool) {
	r, err := v.load(ctx, release, v.SPIFFEIDs)
	if err != nil {
		if !isRecordError(err) { // a flaw is reported with its record
			v.failures = append(v.failures, err)
		}
		return false
	}
	if snapshot := claims.Snapshot(m); snapshot != nil && snapshot.JWS == r.evidence.JWS {
		return false
	}
	then := r.verifier.Snapshot(ctx, m, release.source())
	if then.Status == verify.Verified {
		return false
	}
	v.raise(SignatureRemoved, "%s serves release %d with a signature that does not verify: %s",
		s.url, r.Index, then.Message)
	return true
}

// checkToday raises a snapshot that today's keys refuse, whatever the clock says.
func (v *visit) checkToday(s *served, today verify.Signature) {
	dated := slices.Contains([]verify.Reason{verify.Expired, verify.SVIDExpired, verify.NotYetValid}, today.Reason)
	// With no workloads listed, none can speak for its domain.
	unlisted := today.Reason == verify.OperatorMismatch &&
		identity.ProfileOf(today.Signer).Certified() && len(v.SPIFFEIDs) == 0
	if today.Status == verify.Invalid && !dated && !unlisted {
		v.raise(SignatureRemoved, "%s serves a snapshot that is invalid under today's keys: %s", s.url, today.Message)
	}
}
