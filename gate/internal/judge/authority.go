package judge

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/verify"
)

// Nesting can neither lend nor shed authority. The functions here say what a
// document's place in its tree lets it speak for.

// enclosing returns the snapshot of the nearest manifest that holds d inline.
func (d *Document) enclosing() verify.Signature {
	for ; d.node.IsInline(); d = d.parent() {
		if s := d.parent().Snapshot; s.Status != verify.Unsigned {
			return s
		}
	}
	return verify.Signature{}
}

// trusts reports whether d's snapshot may vouch for what it links to, and
// replace an older one. One that the lock or the log refuses may not.
func (j *Judge) trusts(d *Document) bool {
	publisher := d.signer()
	return publisher != "" && !d.LacksProof() && j.Lock.AllowsKey(d.Snapshot) && d.partnerAbove(publisher) == nil
}

// chainBreak says why no unbroken chain leads to d from the signed root of the
// domain that was resolved, or returns "". Without the chain, whoever can edit
// the root could list any manifest that is signed, or strip the tags of a link.
// outage says that a snapshot on the way could only not be checked.
func (d *Document) chainBreak() (why string, outage bool) {
	domain := d.Outcome.Domain
	if domain == "" {
		return "", false
	}
	if d.Link != nil {
		why, outage = d.parent().chainBreak()
		if why != "" || d.node.IsFixed() {
			return why, outage
		}
	}

	// Nothing above d settles its bytes, so its own snapshot must.
	outage = d.Snapshot.Status == verify.Inconclusive
	switch signer := d.signer(); {
	case signer == "" && d.Link == nil:
		return fmt.Sprintf("the root manifest of %s has no verified snapshot", domain), outage
	case signer == "":
		return fmt.Sprintf("%s is neither pinned nor signed", d.Name), outage
	case !d.isTrusted:
		return fmt.Sprintf("the snapshot of %s is refused, by the lock or for its place", d.Name), false
	case d.Link != nil && !d.Link.IsOfSite(signer) && !state.IsOnSite(d.Name, signer):
		return fmt.Sprintf("%s is signed by %s, whom its link does not name", d.Name, signer), false
	case d.standsInForAnother():
		named := text.Shorten(claims.ManifestURL(d.node.Manifest), 200)
		return fmt.Sprintf("%s was signed as another of its host's manifests, %q", d.Name, named), false
	}
	return "", false
}

// standsInForAnother reports whether d, which is not fixed, was signed to be
// another manifest of its tree. Served in this place, it has shed the link that
// leads to it, and any tag of that link.
func (d *Document) standsInForAnother() bool {
	named := claims.ManifestURL(d.node.Manifest)
	// A main manifest has no link to shed, and sites serve it by several routes.
	if named == "" || strings.HasSuffix(named, discover.ARDPath) || strings.HasSuffix(named, discover.AICatalogPath) {
		return false
	}
	isNamed := func(url string) bool {
		return state.Key(withoutQuery(url)) == state.Key(withoutQuery(named))
	}
	if slices.ContainsFunc(d.at.urls, isNamed) {
		return false
	}
	if d.Link == nil {
		return true
	}
	// A link may be redirected to the URL that d names, so only another link to that shows a swap.
	for above := d.parent(); above != nil; above = above.parent() {
		for _, e := range above.node.Listed {
			if e.IsNested() && isNamed(e.URL()) {
				return true
			}
		}
	}
	return false
}

func withoutQuery(url string) string {
	url, _, _ = strings.Cut(url, "?")
	return url
}

// partnerAbove returns the document that keeps a publisher's entries in d from
// counting, or nil. That is one which the publisher's own manifest leads to,
// and whose bytes another party chooses: the partner could fill it with any
// release that the publisher ever signed.
func (d *Document) partnerAbove(publisher string) *Document {
	if d.Link == nil || publisher == "" {
		return nil
	}
	if partner := d.parent().partnerAbove(publisher); partner != nil {
		return partner
	}
	if d.node.IsFixed() || d.isKeptBy(publisher) {
		return nil
	}
	for above := d.parent(); above != nil; above = above.parent() {
		// A host that is only claimed is enough, since this can only refuse.
		if above.isServedBy(publisher) || origin.Site(identity.Domain(above.node.Host())) == origin.Site(publisher) {
			return d
		}
	}
	return nil
}

// isKeptBy reports whether a publisher chooses the bytes of d, which is linked by URL.
func (d *Document) isKeptBy(publisher string) bool {
	isUnderOwnName := d.Link.IsOfSite(publisher)
	if state.IsOnSite(d.Name, publisher) {
		// A link that bears a partner's name may only be forwarded by the publisher's site.
		isPartners := !isUnderOwnName && d.Link.Claimed().Publisher() != ""
		return !isPartners || state.IsOnSite(d.Link.finalURL, publisher)
	}
	if !isUnderOwnName {
		return false
	}
	if d.liesBesideRoot() {
		return true
	}
	// Under its own name, a publisher may link to a subdomain, or to another
	// host for which it signed this very manifest.
	host, err := origin.Parse(d.Name)
	if err == nil && origin.Within(host.Host(), origin.Site(publisher)) {
		return true
	}
	namesItsPlace := origin.URL(claims.ManifestURL(d.node.Manifest)) == origin.URL(d.Name)
	return namesItsPlace && d.signer() == publisher
}

// liesBesideRoot reports whether d is in the folder that its tree's root was
// served from, or below it. Whoever keeps the one keeps the other.
func (d *Document) liesBesideRoot() bool {
	root := d
	for root.Link != nil {
		root = root.parent()
	}
	if len(root.at.urls) == 0 {
		return false
	}
	served := withoutQuery(origin.URL(root.at.urls[0]))
	folder := served[:strings.LastIndex(served, "/")+1]
	return strings.HasPrefix(origin.URL(d.Name), folder)
}

// isServedBy reports whether d came from a publisher's own site, or by resolving its domain.
func (d *Document) isServedBy(publisher string) bool {
	if d.Link == nil && d.Outcome.Domain != "" && origin.Site(d.Outcome.Domain) == origin.Site(publisher) {
		return true
	}
	return slices.ContainsFunc(d.at.urls, func(url string) bool { return state.IsOnSite(url, publisher) })
}

// isOutage reports whether a signature could not be judged for want of its signer's keys.
func isOutage(v verify.Verdict) bool {
	return v.Reason == verify.IdentityUnavailable || v.Reason == verify.BundleMissing
}

// misplaced is the verdict on a publisher's entry below a partner's document.
func misplaced(publisher string, partner *Document) verify.Verdict {
	if isOutage(partner.Snapshot.Verdict) && identity.Domain(partner.Snapshot.Signer) == publisher {
		// The snapshot that would show the document to be the publisher's cannot be checked.
		return partner.Snapshot.Verdict
	}
	return verify.Verdict{Status: verify.Unsigned, Reason: NotPublished, Message: fmt.Sprintf(
		"it lies under %s, which %s neither pins nor serves, so it does not count as %[2]s's", partner.Name, publisher)}
}
