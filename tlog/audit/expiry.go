package audit

import (
	"context"
	"slices"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/verify"
)

// checkExpiry raises what the host signed in a served manifest, nested ones
// included, and has let expire. A date that has passed needs no key to tell.
func (v *visit) checkExpiry(s *served, root *tree.Document) {
	for d := range root.Documents() {
		snapshot := claims.Snapshot(d.Manifest)
		if v.hasExpired(snapshot) && origin.SameSite(identity.Domain(snapshot.Signer), v.host) {
			v.raise(Expired, "%s serves a snapshot that expired at %s", d.Name, text.Time(snapshot.ExpiresAt))
			break
		}
	}

	var first *tree.Entry
	count := 0
	for e := range root.All() {
		if v.expiryOf(e).IsZero() {
			continue
		}
		if count == 0 {
			first = e
		}
		count++
	}
	if count > 0 {
		v.raise(Expired, "%s serves entries whose signatures have expired, since %s: %s",
			s.url, text.Time(v.expiryOf(first)), someEntries(name(first), count))
	}
}

func (v *visit) hasExpired(s *claims.Signature) bool {
	return s != nil && !s.ExpiresAt.IsZero() && !v.now.Before(s.ExpiresAt)
}

// expiryOf returns when the last of the host's signatures on its own entry
// expired. It is zero if there is none, or one is still current.
func (v *visit) expiryOf(e *tree.Entry) (last time.Time) {
	if !v.isOwn(e.Entry) {
		return last
	}
	for _, t := range claims.OfEntry(e.Entry) {
		switch s := t.Signature; {
		case s == nil || s.Err != nil || !identity.Aligned(s.Signer, e.Publisher()):
		case !v.hasExpired(s):
			return time.Time{}
		case s.ExpiresAt.After(last):
			last = s.ExpiresAt
		}
	}
	return last
}

// checkSVIDs raises an SVID of the host that has expired, and that no log keeps
// alive. today is the verdict on the snapshot, given the time of its release.
func (v *visit) checkSVIDs(ctx context.Context, s *served, m *catalog.Manifest, today verify.Signature) {
	if logOf(m).URL != "" {
		return // that log may vouch for it, though the monitored one does not
	}
	verdicts := []verify.Verdict{today.Verdict}
	if today.Status == verify.Unsigned {
		bySVID := func(t claims.TrustManifest) bool { return identity.ProfileOf(t.Party).Certified() }
		source := verify.Source{Select: func(e *catalog.Entry) bool {
			return v.isOwn(e) && slices.ContainsFunc(claims.OfEntry(e), bySVID)
		}}
		for _, e := range v.opts.Verifier.Signatures(ctx, m, source).Entries() {
			verdicts = append(verdicts, e.Verdict())
		}
	}
	for _, verdict := range verdicts {
		if verdict.Reason == verify.SVIDExpired {
			v.raise(Expired, "%s serves a signature that no longer holds: %s", s.url, verdict.Message)
			return
		}
	}
}

func (v *visit) isOwn(e *catalog.Entry) bool {
	return e.Err() == nil && origin.SameSite(e.Publisher(), v.host)
}
