package sign

import (
	"context"
	"fmt"
	"slices"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// pinArtifact settles the entry's digest.
func (d *draft) pinArtifact(ctx context.Context) (err error) {
	if d.digest, err = d.artifactDigest(ctx); err != nil {
		return err
	}
	d.json = d.json.SetText("digest", string(d.digest))
	return nil
}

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
			WithHint("ask the publisher to pin it, or choose other entries with --entry")
	}
	p, err := d.readArtifact(ctx)
	switch {
	case err == nil && (old == "" || old == p.digest):
		return p.digest, nil
	case err == nil:
		return p.digest, d.acceptChange(p)
	case problem.KindOf(err) != problem.Unavailable:
		return "", err
	case old != "":
		d.notef("kept its digest unchecked: %v", err)
		return old, nil
	case d.Contributor:
		return "", err
	case d.AllowUnpinned:
		d.warnf("signed by its URL alone, so verifiers need --allow-unpinned: %v", err)
		return "", nil
	}
	return "", problem.Unavailable.Errorf("its artifact cannot be pinned: %w", err).
		WithHint("read it from a file with --map URL=PATH; if it is a live endpoint, sign its URL alone with --unpinned ID or --allow-unpinned")
}

func (d *draft) isListedUnpinned() bool {
	return d.entry.URL() != "" && slices.Contains(d.Unpinned, d.entry.Identifier())
}

func (d *draft) isPublishers(t claims.TrustManifest) bool {
	return isSigned(t) && identity.Domain(t.Party) == d.entry.Publisher()
}

func (d *draft) readArtifact(ctx context.Context) (pin, error) {
	if url := d.entry.URL(); url != "" {
		return d.pins.fetch(ctx, url, d.entry.Digest(), limit.Artifact)
	}
	data, err := d.json.Get("data").Canonical()
	return pinBytes(data, d.entry.Digest()), err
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
	bumped := slices.ContainsFunc(d.manifests, func(t claims.TrustManifest) bool {
		return identity.Domain(t.Party) == d.signer.domain && t.Subject != "" && t.Subject.Get("version").Text() != d.entry.Version()
	})
	switch {
	case bumped:
		d.notef("pinned the artifact of the new version")
	case d.entry.Version() == "":
		d.warnf("the artifact changed and is pinned anew; the entry has no version to tell consumers so")
	default:
		d.warnf("the artifact changed and is pinned anew, but its version is still %s; monitors will raise artifact_changed", d.entry.Version())
	}
	return nil
}

// checkRepin keeps a scheduled run from endorsing what a compromised server sends.
func (d *draft) checkRepin(url string, old catalog.Digest, p pin) error {
	if p.local || d.Repin {
		return nil
	}
	return problem.Refused.Errorf("%s now serves %s, but is pinned to %s", url, p.digest, old).
		WithHint("if you made that change, sign with --repin; if not, the server may be compromised")
}

// pinAttestations gives a digest and a size to each attestation that has a uri.
func (d *draft) pinAttestations(ctx context.Context, said jsondoc.Value) (_ jsondoc.Value, err error) {
	list := slices.Collect(said.Get("attestations").Elements())
	for i, a := range list {
		if a.Get("uri").Text() == "" {
			continue
		}
		if list[i], err = d.pinAttestation(ctx, a); err != nil {
			return "", fmt.Errorf("attestation %s: %w", a.Get("type").Text(), err)
		}
	}
	return putList(said, "attestations", list), nil
}

func (d *draft) pinAttestation(ctx context.Context, a jsondoc.Value) (_ jsondoc.Value, err error) {
	var old catalog.Digest
	if stated := a.Get("digest"); stated != "" {
		if old, err = catalog.ParseDigest(stated.Text()); err != nil {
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
			WithHint("pin it from a copy with ardsign attest --file FILE, or leave it unpinned with --allow-unpinned")
	}
	if old != "" && old != p.digest {
		if err := d.checkRepin(uri, old, p); err != nil {
			return "", err
		}
		d.warnf("attestation %s changed and is pinned anew", typ)
	}
	return p.apply(a), nil
}

// apply writes p into an attestation.
func (p pin) apply(attestation jsondoc.Value) jsondoc.Value {
	return put(attestation.SetText("digest", string(p.digest)), "size", jsondoc.Int(p.size))
}
