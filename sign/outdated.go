package sign

import (
	"context"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

func describesArtifact(attestation jsondoc.Value) bool {
	return claims.DescribesArtifact(attestation.Get("type").Text())
}

// artifactOf names the artifact that an entry has now, which may be newer than its digest.
func (a *attester) artifactOf(ctx context.Context, e *catalog.Entry) string {
	digest := e.Digest()
	if e.URL() == "" {
		canonical, _ := jsondoc.Of(e).Get("data").Canonical() // signing reports data that has no such form
		return string(pinBytes(canonical, digest).digest)
	}
	request := fetch.Request{URL: e.URL(), Accept: e.Type(), Limit: limit.Artifact}
	if p, err := a.pins.fetch(ctx, request, digest); err == nil && p.notACard == nil {
		digest = p.digest
	}
	return claims.ArtifactName(digest, e.Version())
}

// checkOutdated refuses an SBOM or provenance that was attested for another
// artifact than the draft's. Only the publisher can tell whether it still holds: a
// card's text may change while its server does not. A list of tools stays with a
// warning, since it fails closed, and to drop it would approve any tool.
func (d *draft) checkOutdated(stated jsondoc.Value) error {
	for a := range stated.Get("attestations").Elements() {
		earlier := d.earlierArtifact(a)
		typ := a.Get("type").Text()
		switch {
		case earlier == "":
		case typ == claims.ToolListType:
			d.warnf("its tool list was made for an earlier artifact, %s; if the tools changed, run ardsign add again", earlier)
		default:
			return claims.Outdated(typ, earlier)
		}
	}
	return nil
}

// earlierArtifact returns the artifact that an attestation describes, if that is not the draft's.
func (d *draft) earlierArtifact(attestation jsondoc.Value) string {
	document := attestation.Get("digest").Text()
	if document == "" || !describesArtifact(attestation) {
		return ""
	}
	for _, t := range d.own {
		artifact := t.AttestedFor(document)
		isCurrent := artifact == string(d.digest) || artifact == claims.ArtifactName("", d.entry.Version())
		if artifact != "" && !isCurrent {
			return artifact
		}
	}
	return ""
}
