package publish

import (
	"context"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/cmd/internal/publish/claimsfile"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/tree"
	"github.com/ardsign/ardsign/sign"
)

// sign returns the source with its claims, signed.
func (r *releaser) sign(ctx context.Context, source *catalog.Manifest) (*catalog.Manifest, error) {
	o, did := r.Sign, r.did
	var standIn standIn
	if r.Check {
		var err error
		standIn, err = r.newStandIn()
		if err != nil {
			return nil, err
		}
		o.Key, o.Chain, did = standIn.key, standIn.chain, standIn.did
		r.Sign.Chain = o.Chain
	}
	signer := r.DID()
	if o.Chain == nil {
		o.DID = signer
	} else if len(o.Chain[0].URIs) > 0 {
		signer = o.Chain[0].URIs[0].String()
	}

	r.recordContributions(source, append(r.signersOf(source, r.history.last), signer))
	m, err := r.compose(source, signer)
	if err == nil {
		m, err = r.describe(m)
	}
	if err != nil {
		return nil, InFile(r.source.path, err)
	}
	r.missing = r.findMissing(ctx, m)
	r.staged, err = r.stage(did)
	if err != nil {
		return nil, err
	}
	standIn.trust(&r.staged)

	o.URL = r.wellKnownURL(manifestName)
	o.HTTPClient, o.Resolver = r.staged.HTTPClient, r.staged.Resolver
	if workload := r.history.lastWorkload(); workload != "" {
		o.SPIFFEIDs = append(slices.Clone(o.SPIFFEIDs), workload)
	}
	result, err := sign.Manifest(ctx, m, o)
	if err != nil {
		return nil, InFile(r.source.path, err)
	}
	r.notes = append(r.notes, result.Notes...)
	r.report.Signer, r.report.Entries = result.Signer, result.Entries
	if !r.Check {
		r.report.Made, r.report.Kept = result.Made, result.Kept
	}
	m, err = catalog.Parse(result.Text)
	if err == nil && o.Repin {
		r.followRepin(m)
	}
	return m, err
}

// describe names the logs in the manifest's root.
func (r *releaser) describe(m *catalog.Manifest) (*catalog.Manifest, error) {
	var former []jsondoc.Value
	for _, log := range r.logs[:len(r.logs)-1] {
		if log.newest != nil {
			former = append(former, jsondoc.Absent.SetText("url", r.URL(log.folder)).SetText("vkey", log.vkey))
		}
	}
	root := claims.WithRestored(jsondoc.Of(m), nil) // the claims file has them
	extensions := root.Get("extensions")
	log := extensions.Get(claims.LogExtension).SetText("url", r.report.Log).SetText("vkey", r.log().vkey)
	if list := jsondoc.Array(former...).OrAbsent(); !jsondoc.Equal(log.Get("former"), list) {
		log = log.Set("former", list)
	}
	root = root.Set("extensions", extensions.Set(claims.LogExtension, log))

	// A checkout without did.json gets it from the newest leaf, so each change to it
	// is a release. A snapshot that holds no signature still dates the next.
	if r.hasNewDID() {
		root = root.Set("signature", root.Get("signature").Without("jws"))
	}
	return withRoot(m, root)
}

func (r *releaser) hasNewDID() bool {
	return r.history.did != nil && r.Sign.Chain == nil && !isSameJSON(r.history.did, r.did)
}

// compare reports how m differs from the last release. If it does not, it returns m with the bytes that it had.
func (r *releaser) compare(m *catalog.Manifest) (*catalog.Manifest, error) {
	report, last := r.report, r.history.last
	report.Expires = r.firstExpiry(m)
	report.Changed = last == nil || !isSameRelease(m, last)
	if report.Changed {
		report.Changes = Changes(last, m)
	}
	isRenewal := len(report.Changes) == 1 && report.Changes[0].Kind == "renewed"
	if r.hasNewDID() {
		keyChanges, err := didChanges(r.history.did, r.did)
		if err != nil {
			return nil, err
		}
		if isRenewal {
			report.Changes = nil
		}
		report.Changes = append(report.Changes, keyChanges...)
	} else if r.Check && isRenewal && !r.isDue(last) {
		report.Changed, report.Changes, report.Expires = false, nil, r.firstExpiry(last)
	}
	if report.Changed {
		return m, nil
	}
	report.Index = new(r.history.newest().index)
	return catalog.Parse(r.inLayout(manifestName, []byte(m.Text())))
}

func isSameRelease(a, b *catalog.Manifest) bool {
	x, errA := a.Digest()
	y, errB := b.Digest()
	return errA == nil && errB == nil && x == y
}

// followRepin gives the claims the digests that a release has accepted from the network.
func (r *releaser) followRepin(m *catalog.Manifest) {
	sections := []*claimsfile.Section{&r.claims.All}
	for _, identifier := range r.claims.Identifiers() {
		sections = append(sections, r.claims.Section(identifier))
	}
	pinned := map[string]claimsfile.Attestation{}
	for e := range tree.Inline(m).All() {
		for _, t := range claims.OfEntry(e.Entry) {
			for _, a := range attestationsIn(t) {
				if t.Party == r.report.Signer {
					pinned[a.Name()] = a
				}
			}
		}
	}
	for _, section := range sections {
		for i, a := range section.Attestations {
			if now := pinned[a.Name()]; a.Digest != "" && now.Digest != "" && now.Digest != a.Digest {
				section.Attestations[i].Digest, section.Attestations[i].Size = now.Digest, now.Size
				section.Attestations[i].For = ""
			}
		}
	}
}
