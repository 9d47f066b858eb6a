package claims

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

// Most attestations, such as an audit report, are about the publisher and hold
// for each of its releases. The rest describe one artifact, and are false of another.

// artifactWords occur in the types of attestation that describe one artifact.
// No registry of types exists, so this goes by what publishers write.
var artifactWords = []string{"sbom", "spdx", "cyclonedx", "provenance", "slsa", "in-toto", "sigstore", "mcp-tools"}

// DescribesArtifact reports whether an attestation of a type is about one artifact.
func DescribesArtifact(attestationType string) bool {
	lower := strings.ToLower(attestationType)
	return slices.ContainsFunc(artifactWords, func(word string) bool { return strings.Contains(lower, word) })
}

// ArtifactName names an artifact by its digest or, if it has none, by its entry's version.
func ArtifactName(digest catalog.Digest, version string) string {
	return cmp.Or(string(digest), "version "+cmp.Or(version, "none"))
}

// Outdated returns the refusal of an attestation that describes an earlier artifact.
func Outdated(attestationType, artifact string) error {
	return problem.Refused.Errorf("attestation %s was made for an earlier artifact, %s", attestationType, artifact).
		WithHint("attach the new one with ardsign attest --replace, or drop it with ardsign attest --remove; " +
			"if it still holds, attest it again")
}

// forMember maps, in the entry extension of a trust manifest, the digest of an
// attested document to the [ArtifactName] that it was attested for. Signing removes it.
const forMember = "for"

// WithAttestedFor returns a trust manifest that says which artifact a document
// describes. An empty artifact is whichever is signed next.
func WithAttestedFor(trustManifest jsondoc.Value, document, artifact string) jsondoc.Value {
	extensions := trustManifest.Get("extensions")
	ours := extensions.Get(EntryExtension)
	ours = ours.Set(forMember, ours.Get(forMember).Set(document, jsondoc.String(artifact)))
	return trustManifest.Set("extensions", extensions.Set(EntryExtension, ours))
}

// AttestedFor returns the [ArtifactName] that t has the document with a digest
// for. It is "" if t does not say, or does not have that document.
func (t TrustManifest) AttestedFor(document string) string {
	ours := t.Extensions.Get(EntryExtension)
	if artifact := ours.Get(forMember, document); artifact != "" {
		return artifact.Text()
	}
	// Format 2 listed the documents that were attested since the last signing.
	if t.Subject.IsEmpty() || slices.Contains(ours.Get("new").Texts(), document) {
		return ""
	}
	for a := range t.Attestations.Elements() {
		if a.Get("digest").Text() == document {
			return ArtifactName(catalog.Digest(t.Subject.Get("digest").Text()), t.Subject.Get("version").Text())
		}
	}
	return ""
}
