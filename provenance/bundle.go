package provenance

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sigstore/sigstore-go/pkg/bundle"
	"github.com/sigstore/sigstore-go/pkg/verify"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

func parseBundle(data []byte) (*bundle.Bundle, error) {
	if int64(len(data)) > limit.SigstoreBundle.Max {
		return nil, limit.SigstoreBundle.Exceeded()
	}
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, err
	}
	parsed := new(bundle.Bundle)
	if err := parsed.UnmarshalJSON([]byte(doc.Root)); err != nil {
		return nil, errors.New(firstLine(err))
	}
	if parsed.GetVerificationMaterial().GetPublicKey() != nil {
		return nil, errors.New("it is signed with a key, and only a certificate says where something was built")
	}
	return parsed, nil
}

// findSubjects returns those of subjects that b names, and the demand that b be
// signed over the first. It only chooses: nothing in b is verified yet.
func findSubjects(b *bundle.Bundle, subjects []catalog.Digest) ([]catalog.Digest, verify.ArtifactPolicyOption, error) {
	named, err := namedDigests(b)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot be read: %w", err)
	}
	if len(named) == 0 {
		return nil, nil, errors.New("names no subject")
	}
	var found []catalog.Digest
	for _, subject := range subjects {
		if _, isNamed := slices.BinarySearch(named, subject); isNamed {
			found = append(found, subject)
		}
	}
	if len(found) == 0 {
		return nil, nil, fmt.Errorf("is about %s, which is neither the artifact nor a package that its card pins",
			text.Shorten(string(named[0]), 140))
	}
	algorithm, value, _ := strings.Cut(string(found[0]), ":")
	sum, err := hex.DecodeString(value)
	if err != nil {
		return nil, nil, fmt.Errorf("has a malformed subject: %w", err)
	}
	return found, verify.WithArtifactDigest(algorithm, sum), nil
}

// messageAlgorithms has our names for the hashes of a message signature.
var messageAlgorithms = map[string]string{"SHA2_256": "sha256", "SHA2_384": "sha384", "SHA2_512": "sha512"}

// namedDigests returns, in order, the digests that b claims to be about.
func namedDigests(b *bundle.Bundle) ([]catalog.Digest, error) {
	content, err := b.SignatureContent()
	if err != nil {
		return nil, err
	}
	if message := content.MessageSignatureContent(); message != nil {
		algorithm := cmp.Or(messageAlgorithms[message.DigestAlgorithm()], message.DigestAlgorithm())
		return []catalog.Digest{catalog.Digest(algorithm + ":" + hex.EncodeToString(message.Digest()))}, nil
	}

	statement, err := content.EnvelopeContent().Statement()
	if err != nil {
		return nil, fmt.Errorf("its envelope holds no in-toto statement: %w", err)
	}
	var named []catalog.Digest
	for _, subject := range statement.GetSubject() {
		for algorithm, value := range subject.GetDigest() {
			named = append(named, catalog.Digest(algorithm+":"+strings.ToLower(value)))
		}
	}
	slices.Sort(named)
	return named, nil
}
