package lint

import (
	"context"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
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
		if l.dids[m.did] {
			continue
		}
		if len(l.dids) == limit.Signers.Max {
			out.add(unchecked.mended("lint a large index one publisher at a time"), m.at,
				"this DID and later ones were not resolved: %v", limit.Signers.Exceeded())
			break
		}
		l.dids[m.did], mentions = true, append(mentions, m)
	}
	each := make([]list, len(mentions))
	parallel.Each(len(mentions), parallel.Network, func(i int) { l.resolve(ctx, &each[i], mentions[i]) })
	return append(slices.Concat(each...), out...)
}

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
	add(d.Host(), d.prefix+d.root+"/host/identifier", false)
	if s := claims.Snapshot(d.Manifest); s != nil {
		add(s.Signer, d.prefix+d.root+"/signature/signer", true)
	}
	for _, e := range d.Entries() {
		for _, t := range trustManifests(d.prefix+e.Pointer(), e) {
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
	switch doc, err := l.resolver.Resolve(ctx, m.did); {
	case isOffline(err):
		out.add(unchecked, m.at, "%s was not resolved, so none of its signatures was checked", m.did)
	case err != nil:
		r := didUnresolved.mended("serve its document at https://" + domain + "/.well-known/did.json; before it is deployed, pass --did-doc")
		if !m.needed {
			r = r.as(Warning)
		}
		out.add(r, m.at, "%v", err)
	case len(doc.Keys()) == 0:
		out.add(didNoKey, m.at, "the document of %s lists no usable publicKeyJwk under assertionMethod", m.did)
	}
}
