package judge

import (
	"maps"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/gate/internal/judge/state"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/discover"
	"github.com/ardsign/ardsign/verify"
)

// An authority is what a document's place in its tree lets it speak for. It only
// narrows down a tree: each document starts from its parent's.
type authority struct {
	// enclosing is the snapshot of the nearest manifest that holds the document inline.
	enclosing verify.Signature
	// partners holds, by site, the document at or above this one that keeps that
	// publisher's entries from counting. The publisher's own manifest leads to that
	// document, and another party chooses its bytes. That partner could fill it
	// with any release that the publisher ever signed.
	partners map[string]*Document
	// isTrusted says that the snapshot may vouch for what it links to, and replace
	// an older one. A snapshot whose key or proof is refused may not.
	isTrusted bool
	// chain passes if an unbroken chain of signatures and digests leads to the
	// document from the root of the domain that was resolved. Without one, whoever
	// can edit the root could list any signed manifest, or strip the tags of a link.
	chain check
}

// narrowAuthority sets d's authority, from that of its parent.
func (d *Document) narrowAuthority(isKeyAllowed bool) {
	if d.node.IsInline() {
		d.enclosing = d.parent().Snapshot
		if d.enclosing.Status == verify.Unsigned {
			d.enclosing = d.parent().enclosing
		}
	}
	d.partners = d.findPartners()
	d.isTrusted = d.signer() != "" && !d.LacksProof() && isKeyAllowed && d.partnerOf(d.signer()) == nil
	d.chain = d.extendChain()
}

func (d *Document) findPartners() map[string]*Document {
	if d.Link == nil {
		return nil
	}
	if d.node.IsFixed() {
		return d.parent().partners
	}
	partners := map[string]*Document{}
	for above := d.parent(); above != nil; above = above.parent() {
		// A host that is only claimed is enough, since this can only refuse.
		for _, site := range append(above.servingSites(), origin.Site(identity.Domain(above.node.Host()))) {
			if site != "" && !d.isKeptBy(site) {
				partners[site] = d
			}
		}
	}
	maps.Copy(partners, d.parent().partners)
	return partners
}

func (d *Document) partnerOf(publisher string) *Document {
	if len(d.partners) == 0 {
		return nil
	}
	return d.partners[origin.Site(publisher)]
}

// admits checks that e does not lie below a partner of its publisher.
func (d *Document) admits(e *Entry) check {
	partner := d.partnerOf(e.publisher())
	switch {
	case partner == nil:
		return passed
	case lacksKeys(partner.Snapshot.Verdict) && partner.claimedSigner() == e.publisher():
		// The snapshot that would show the document to be the publisher's cannot be checked.
		return check{result: unknown, reason: partner.Snapshot.Verdict}
	}
	return notPublished("it lies under %s, which %s neither pins nor serves, so it does not count as %[2]s's",
		partner.Name, e.publisher())
}

// extendChain checks the chain from the parent to d. A source that is a URL or a file has no root to start from.
func (d *Document) extendChain() check {
	if d.Evidence.Domain == "" {
		return passed
	}
	if d.Link != nil && (d.parent().chain.result != pass || d.node.IsFixed()) {
		return d.parent().chain
	}

	// Nothing above d fixes its bytes, so its own snapshot must.
	var broken check
	switch signer := d.signer(); {
	case signer == "" && d.Link == nil:
		broken = notPublished("the root manifest of %s has no verified snapshot", d.Evidence.Domain)
	case signer == "":
		broken = notPublished("%s is neither pinned nor signed", d.Name)
	case !d.isTrusted:
		broken = notPublished("the snapshot of %s is refused, by the lock or for its place", d.Name)
	case d.Link != nil && !d.Link.isOfSite(signer) && !state.IsOnSite(d.Name, signer):
		broken = notPublished("%s is signed by %s, whom its link does not name", d.Name, signer)
	case d.standsInForAnother():
		named := text.Shorten(origin.WithoutQuery(d.namedURL), 200)
		broken = notPublished("%s was signed as another of its host's manifests, %q", d.Name, named)
	default:
		return passed
	}
	if d.Snapshot.Status == verify.Inconclusive {
		broken.result = unknown
	}
	return broken
}

// standsInForAnother reports whether d, which is not fixed, was signed to be
// another manifest of its tree. Served in this place, it has shed the link that
// leads to it, and any tag of that link.
func (d *Document) standsInForAnother() bool {
	named := d.namedURL
	// A main manifest has no link to shed, and sites serve it by several routes.
	if named == "" || discover.IsWellKnown(named) {
		return false
	}
	isNamed := func(url string) bool {
		return state.Key(origin.WithoutQuery(url)) == state.Key(origin.WithoutQuery(named))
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

// isKeptBy reports whether a site chooses the bytes of d, which is linked by URL.
func (d *Document) isKeptBy(site string) bool {
	isUnderOwnName := d.Link.isOfSite(site)
	if state.IsOnSite(d.Name, site) {
		// A link that bears a partner's name may only be forwarded by the publisher's site.
		isPartners := !isUnderOwnName && d.Link.publisher() != ""
		return !isPartners || state.IsOnSite(d.Link.finalURL, site)
	}
	if !isUnderOwnName {
		return false
	}
	// Under its own name, a publisher may link beside its root, to a subdomain, or
	// to another host for which it signed this very manifest.
	host, err := origin.Parse(d.Name)
	isOnSubdomain := err == nil && origin.Within(host.Host(), site)
	return d.liesBesideRoot() || isOnSubdomain || d.isSignedForItsPlace(site)
}

// isSignedForItsPlace reports whether a publisher's snapshot names the URL at which d was read.
func (d *Document) isSignedForItsPlace(publisher string) bool {
	isSigner := d.signer() != "" && origin.SameSite(d.signer(), publisher)
	named := origin.WithoutQuery(d.namedURL)
	return isSigner && origin.URL(named) == origin.URL(origin.WithoutQuery(d.Name))
}

// liesBesideRoot reports whether d is in the folder that its tree's root was
// served from, or below it. Whoever keeps the one keeps the other.
func (d *Document) liesBesideRoot() bool {
	urls := d.root().at.urls
	if len(urls) == 0 {
		return false
	}
	served := origin.WithoutQuery(origin.URL(urls[0]))
	folder := served[:strings.LastIndex(served, "/")+1]
	return strings.HasPrefix(origin.URL(d.Name), folder)
}

// servingSites returns the sites that d came from, and the one whose domain was resolved to it.
func (d *Document) servingSites() []string {
	var sites []string
	if d.Link == nil && d.Evidence.Domain != "" {
		sites = append(sites, d.Evidence.site)
	}
	for _, url := range d.at.urls {
		if served, err := origin.Parse(url); err == nil {
			sites = append(sites, origin.Site(served.Host()))
		}
	}
	return sites
}

func (d *Document) isServedBy(publisher string) bool {
	return slices.Contains(d.servingSites(), origin.Site(publisher))
}
