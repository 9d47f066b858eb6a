package lint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// A mention is the first place that names a DID.
type mention struct {
	did, at string
	// needed says that the publisher's or the root's signature depends on it.
	needed bool
}

// identities resolves each DID that d is the first to name.
func (l *linter) identities(ctx context.Context, d document) list {
	var out list
	var mentions []*mention
	for _, m := range mentionsOf(d) {
		if l.resolved[m.did] {
			continue
		}
		if len(l.resolved) == limit.Signers.Max {
			out.add(unchecked.withFix("lint a large index one publisher at a time"), m.at,
				"this DID and later ones were not resolved: %v", limit.Signers.Exceeded())
			break
		}
		l.resolved[m.did] = true
		mentions = append(mentions, m)
	}
	each := make([]list, len(mentions))
	parallel.Each(len(mentions), parallel.Network, func(i int) { l.resolve(ctx, &each[i], mentions[i]) })
	return append(slices.Concat(each...), out...)
}

// mentionsOf returns the DIDs in a manifest, in order.
func mentionsOf(d document) []*mention {
	var all []*mention
	byDID := map[string]*mention{}
	add := func(did, at string, needed bool) {
		if !strings.HasPrefix(did, "did:") {
			return
		}
		if byDID[did] == nil {
			byDID[did] = &mention{did: did, at: at}
			all = append(all, byDID[did])
		}
		byDID[did].needed = byDID[did].needed || needed
	}
	add(d.Host(), d.at()+"/host/identifier", false)
	if s := claims.Snapshot(d.Manifest); s != nil {
		add(s.Signer, d.at()+"/signature/signer", true)
	}
	for _, e := range d.Entries() {
		for _, t := range trustManifests(d.entryAt(e), e) {
			add(t.Party, t.partyAt(), t.Signature != nil && identity.Aligned(t.Party, e.Publisher()))
		}
	}
	return all
}

func (l *linter) resolve(ctx context.Context, out *list, m *mention) {
	domain := identity.Domain(m.did)
	if domain == "" {
		out.add(identityUnsupported, m.at, "%q is not a root did:web, so it cannot sign for a publisher", m.did)
		return
	}
	r := didUnresolved
	if !m.needed {
		r = r.as(Warning)
	}
	documentURL := "https://" + domain + "/.well-known/did.json"

	doc, err := l.resolver.Resolve(ctx, m.did)
	redirect, isRedirected := errors.AsType[*fetch.RedirectError](err)
	switch {
	case err != nil && !strings.Contains(domain, "."):
		const fix = "write did:web: and the site's whole domain, as in did:web:shop.example"
		out.add(r.withFix(fix), m.at, "%s names no public domain: %q has no dot, so nobody can resolve it", m.did, domain)
	case isOffline(err):
		out.add(unchecked, m.at, "%s was not resolved, so none of its signatures was checked", m.did)
	case isRedirected:
		host := origin.Of(redirect.To).Host()
		fix := "serve " + documentURL + " itself, with no redirect; or sign as did:web:" + host +
			", with that domain in each identifier"
		out.add(r.withFix(fix), m.at, "%s redirects to %s, and only %s itself can publish the keys of %s",
			documentURL, host, domain, m.did)
	case err != nil:
		fix := fmt.Sprintf("serve its document at %s; before it is deployed, pass %s", documentURL, option.DIDDocuments)
		out.add(r.withFix(fix), m.at, "%v", err)
	case len(doc.Keys()) == 0:
		out.add(didNoKey, m.at, "the document of %s lists no usable publicKeyJwk under assertionMethod", m.did)
	}
}
