package sign

import (
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Most attestations, such as an audit report, are about the publisher and hold
// for each of its releases. The rest describe one artifact, and signing them
// again for another is a new claim that the publisher should know it makes.

// artifactWords occur in the types of attestation that describe one artifact.
// No registry of types exists, so this goes by what publishers write.
var artifactWords = []string{"sbom", "spdx", "cyclonedx", "provenance", "slsa", "in-toto", "sigstore", "mcp-tools"}

func describesArtifact(attestation jsondoc.Value) bool {
	typ := strings.ToLower(attestation.Get("type").Text())
	return slices.ContainsFunc(artifactWords, func(word string) bool { return strings.Contains(typ, word) })
}

// newMember lists, in the entry extension of a trust manifest that was once
// signed, the digests of the attestations added since. Signing removes it.
const newMember = "new"

// markAsNew records that an attestation is not one of those that were signed for the subject.
func markAsNew(trustManifest, attestation jsondoc.Value) jsondoc.Value {
	digest := attestation.Get("digest")
	if trustManifest.Get("subject") == "" || digest == "" || !describesArtifact(attestation) {
		return trustManifest
	}
	extensions := trustManifest.Get("extensions")
	ours := extensions.Get(claims.EntryExtension)
	marked := append(slices.Collect(ours.Get(newMember).Elements()), digest)
	ours = ours.Set(newMember, jsondoc.Array(marked...))
	return trustManifest.Set("extensions", extensions.Set(claims.EntryExtension, ours))
}

// warnOfOutdated warns of each attestation that describes an artifact, and was
// signed with the same bytes for another one. It stays, because only the
// publisher can tell: a card's text may change while its server does not. A
// list of tools fails closed besides, where dropping it would approve any tool.
func (d *draft) warnOfOutdated(stated jsondoc.Value) {
	for a := range stated.Get("attestations").Elements() {
		if !describesArtifact(a) {
			continue
		}
		i := slices.IndexFunc(d.own, func(t claims.TrustManifest) bool { return d.isForAnotherArtifact(t, a) })
		if i >= 0 {
			d.warnf("attestation %s was made for %s, and is carried over to a new artifact; "+
				"if it no longer describes that, replace or remove it with ardsign attest",
				a.Get("type").Text(), describeRelease(d.own[i].Subject))
		}
	}
}

// isForAnotherArtifact reports whether t listed the attestation when it was
// signed for another artifact than the draft's.
func (d *draft) isForAnotherArtifact(t claims.TrustManifest, attestation jsondoc.Value) bool {
	isSameArtifact := t.Subject.Get("digest").Text() == string(d.digest)
	if d.digest == "" {
		isSameArtifact = isAbout(t, d.json) // a live server is known only by its version and URL
	}
	if t.Subject == "" || isSameArtifact {
		return false
	}
	digest := attestation.Get("digest").Text()
	if slices.Contains(t.Extensions.Get(claims.EntryExtension, newMember).Texts(), digest) {
		return false
	}
	for old := range t.Attestations.Elements() {
		if sameAttestation(old, attestation) && old.Get("digest").Text() == digest {
			return true
		}
	}
	return false
}
