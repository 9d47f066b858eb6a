package sign

import (
	"context"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/mediatype"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// pinArtifact writes the artifact's digest into the entry.
func (d *draft) pinArtifact(ctx context.Context) error {
	digest, err := d.artifactDigest(ctx)
	if err != nil {
		return err
	}
	d.digest = digest
	d.json = d.json.SetText("digest", string(digest))
	return nil
}

// artifactDigest returns "" for an entry that is to be signed by its URL alone.
func (d *draft) artifactDigest(ctx context.Context) (catalog.Digest, error) {
	old := d.entry.Digest()
	if d.isListedUnpinned() {
		if old != "" {
			d.warnf("removed its digest: it is now signed by its URL alone")
		}
		return "", nil
	}
	if d.Contributor && old == "" && slices.ContainsFunc(d.manifests, d.isPublishers) {
		return "", problem.Refused.Errorf("its publisher signed it without a digest, so there is no release to vouch for").
			WithHint("ask the publisher to pin it, or choose other entries with %s", option.Entries)
	}

	p, err := d.readArtifact(ctx)
	switch {
	case problem.KindOf(err) == problem.Unavailable:
		return d.withoutArtifact(err)
	case err != nil:
		return "", err
	case p.notACard != nil:
		return d.withoutCard(p)
	case old == p.digest:
		return old, nil
	}
	if err := p.checkPage(d.entry.URL(), d.entry.Type(), old == ""); err != nil {
		return "", problem.Refused.Errorf("%w", err).
			WithHint("serve the artifact itself there, with no sign-in%s; if it is a live endpoint, "+
				"sign its URL alone with %s ID", p.page.adviseType("the entry the type"), option.Unpinned)
	}
	if old != "" {
		return p.digest, d.acceptChange(p)
	}
	return p.digest, nil
}

// withoutArtifact decides what is signed when the artifact cannot be had.
func (d *draft) withoutArtifact(cause error) (catalog.Digest, error) {
	switch {
	case d.entry.Digest() != "":
		d.notef("kept its digest unchecked: %v", cause)
		return d.entry.Digest(), nil
	case d.Contributor:
		return "", cause
	case d.AllowUnpinned:
		d.warnf("signed by its URL alone, so verifiers need %s: %v", option.AllowUnpinned, cause)
		return "", nil
	}
	return "", problem.Unavailable.Errorf("its artifact cannot be pinned: %w", cause).
		WithHint("read it from a file with %s URL=PATH; if it is a live endpoint, "+
			"sign its URL alone with %s ID or %s",
			option.Maps, option.Unpinned, option.AllowUnpinned)
}

// withoutCard decides what is signed when an entry of a card's type leads to something else.
func (d *draft) withoutCard(p pin) (catalog.Digest, error) {
	if d.entry.URL() == "" {
		return "", problem.Refused.Errorf("%w", p.notACard).WithHint(`put the card itself in "data"`)
	}

	// A live server may answer a GET with any text. A page is more likely what
	// a site serves for a missing file.
	mayBeLive := !p.local && p.page == noPage && d.entry.Digest() == ""
	if mayBeLive && d.AllowUnpinned && !d.Contributor {
		return d.withoutArtifact(p.notACard)
	}
	return "", problem.Refused.Errorf("%s: %w", d.entry.URL(), p.notACard).
		WithHint("put the card at that URL, where a missing file may be answered with a page; "+
			"if it is a live endpoint, sign its URL alone with %s ID", option.Unpinned)
}

func (d *draft) isListedUnpinned() bool {
	return d.entry.URL() != "" && slices.Contains(d.Unpinned, d.entry.Identifier())
}

func (d *draft) isPublishers(t claims.TrustManifest) bool {
	return isSigned(t) && identity.Domain(t.Party) == d.entry.Publisher()
}

func (d *draft) readArtifact(ctx context.Context) (pin, error) {
	e := d.entry
	if e.URL() != "" {
		return d.pins.fetch(ctx, fetch.Request{URL: e.URL(), Accept: e.Type(), Limit: limit.Artifact}, e.Digest())
	}
	data := d.json.Get("data")
	canonical, err := data.Canonical()
	p := pinBytes(canonical, e.Digest())
	if !data.IsObject() && mediatype.Parse(e.Type()).IsCard() {
		p.notACard = fmt.Errorf("the card is %s, and must be a JSON object", data.Kind())
	}
	return p, err
}

// acceptChange decides whether other bytes may take the place of those pinned.
func (d *draft) acceptChange(p pin) error {
	if d.Contributor {
		return problem.Refused.Errorf("its artifact is %s, but the entry pins %s", p.digest, d.entry.Digest()).
			WithHint("only the publisher can pin it anew")
	}
	if err := d.checkRepin(d.entry.URL(), d.entry.Digest(), p); err != nil {
		return err
	}
	isNewVersion := slices.ContainsFunc(d.manifests, func(t claims.TrustManifest) bool {
		isOurs := identity.Domain(t.Party) == d.signer.domain
		return isOurs && t.Subject != "" && t.Subject.Get("version").Text() != d.entry.Version()
	})
	switch {
	case isNewVersion:
		d.notef("pinned the artifact of the new version")
	case d.entry.Version() == "":
		d.warnf("the artifact changed and is pinned anew; the entry has no version to tell consumers so")
	default:
		d.warnf("the artifact changed and is pinned anew, but its version is still %s; monitors will raise artifact_changed",
			d.entry.Version())
	}
	return nil
}

// checkRepin keeps a scheduled run from endorsing what a compromised server sends.
func (d *draft) checkRepin(url string, old catalog.Digest, p pin) error {
	if p.local || d.Repin {
		return nil
	}
	return problem.Refused.Errorf("%s now serves %s, but is pinned to %s", url, p.digest, old).
		WithHint("if you made that change, sign with %s; if not, the server may be compromised", option.Repin)
}

// serveTheDocument is the fix for a page in the place of an attestation that has yet to be pinned.
const serveTheDocument = "have its URI serve the document itself"

// pinAttestations gives a digest and a size to each attestation that has an address.
func (d *draft) pinAttestations(ctx context.Context, stated jsondoc.Value) (jsondoc.Value, error) {
	list := slices.Collect(stated.Get("attestations").Elements())
	for i, a := range list {
		uri := a.Get("uri").Text()
		if uri == "" || claims.IsPrivate(a.Get("type").Text(), uri, catalog.Digest(a.Get("digest").Text())) {
			continue
		}
		pinned, err := d.pinAttestation(ctx, a)
		if err != nil {
			return "", fmt.Errorf("attestation %s: %w", a.Get("type").Text(), err)
		}
		list[i] = pinned
	}
	return putList(stated, "attestations", list), nil
}

func (d *draft) pinAttestation(ctx context.Context, a jsondoc.Value) (jsondoc.Value, error) {
	old := catalog.Digest(a.Get("digest").Text())
	if a.Get("digest") != "" {
		if _, err := catalog.ParseDigest(string(old)); err != nil {
			return "", err
		}
	}
	typ, uri := a.Get("type").Text(), a.Get("uri").Text()
	p, err := d.pins.attestation(ctx, uri, old)
	switch {
	case err == nil:
	case old != "":
		d.notef("kept the digest of attestation %s unchecked: %v", typ, err)
		return a, nil
	case d.AllowUnpinned || d.isListedUnpinned():
		d.warnf("attestation %s is unpinned, so no policy will count it: %v", typ, err)
		return a, nil
	default:
		return "", problem.KindOf(err).Errorf("it cannot be pinned: %w", err).
			WithHint("pin it from a copy with ardsign attest %s FILE, "+
				"or leave it unpinned with %s", option.Content, option.AllowUnpinned)
	}
	if old == p.digest {
		return p.apply(a), nil
	}
	pageErr := p.checkPage(uri, a.Get("mediaType").Text(), old == "")
	if old != "" && origin.IsHTTPS(uri) && (pageErr != nil || d.mayBeLogin(p)) {
		d.warnf("kept the digest of attestation %s, which consumers will find unavailable: "+
			"%s serves a page, such as a login, in its place", typ, origin.WithoutQuery(uri))
		return a, nil
	}
	if pageErr != nil {
		return "", problem.Refused.Errorf("%w", pageErr).
			WithHint("%s, or pin a true copy with ardsign attest %s FILE%s",
				serveTheDocument, option.Content, p.page.adviseType("it the mediaType"))
	}
	if old != "" {
		if err := d.checkRepin(uri, old, p); err != nil {
			return "", err
		}
		d.warnf("attestation %s changed and is pinned anew", typ)
	}
	return p.apply(a), nil
}

// mayBeLogin judges the bytes that have taken the place of an attestation, which may be a web page itself.
func (d *draft) mayBeLogin(p pin) bool {
	isPage := p.page != noPage || p.isHTML
	return !p.local && isPage && (!d.Repin || p.page == likelySignIn)
}

// apply writes p into an attestation.
func (p pin) apply(attestation jsondoc.Value) jsondoc.Value {
	return put(attestation.SetText("digest", string(p.digest)), "size", jsondoc.Int(p.size))
}
