package claims

import (
	"encoding/base64"
	"encoding/hex"
	"strings"

	"github.com/ardsign/ardsign/catalog"
)

// PrivateURI returns the URI of a report that is served nowhere. AI Catalog demands
// a URI of every attestation, so this one names the report by its digest (RFC 6920).
func PrivateURI(digest catalog.Digest) string {
	algorithm, value, _ := strings.Cut(string(digest), ":")
	sum, _ := hex.DecodeString(value) // a digest that is no hex names nothing
	return "ni:///sha-" + strings.TrimPrefix(algorithm, "sha") + ";" + base64.RawURLEncoding.EncodeToString(sum)
}

// IsPrivate reports whether an attestation is signed by its digest alone, and so has nothing to fetch.
// That is never so for a type that describes an artifact, whose content a consumer may need.
func IsPrivate(attestationType, uri string, digest catalog.Digest) bool {
	hasNoAddress := uri == "" || strings.HasPrefix(uri, "ni:") && uri == PrivateURI(digest)
	return hasNoAddress && digest != "" && !DescribesArtifact(attestationType)
}
