package catalog

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"hash"
	"strings"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A Digest is "sha256:", "sha384:" or "sha512:" and lower-case hex.
type Digest string

var hexLengths = map[string]int{"sha256": 2 * sha256.Size, "sha384": 2 * sha512.Size384, "sha512": 2 * sha512.Size}

// ParseDigest checks the form of a digest. It refuses weaker algorithms.
func ParseDigest(s string) (Digest, error) {
	algorithm, value, _ := strings.Cut(s, ":")
	notHex := func(c rune) bool { return (c < '0' || c > '9') && (c < 'a' || c > 'f') }
	if value == "" || len(value) != hexLengths[algorithm] || strings.ContainsFunc(value, notHex) {
		shown := text.Shorten(s, 140)
		return "", problem.BadInput.Errorf("%q is not a sha256, sha384 or sha512 digest in lower-case hex", shown).
			WithHint("remove it, and ardsign sign will compute one")
	}
	return Digest(s), nil
}

// Sum returns the SHA-256 digest of data.
func Sum(data []byte) Digest {
	sum := sha256.Sum256(data)
	return Digest("sha256:" + hex.EncodeToString(sum[:]))
}

// Matches reports whether d is the digest of data.
func (d Digest) Matches(data []byte) bool {
	h := d.Hasher()
	_, _ = h.Write(data)
	return h.Digest() == d
}

// A Hasher computes the digest of what is written to it.
type Hasher struct {
	algorithm string
	hash      hash.Hash
}

// Hasher returns a Hasher for the algorithm of d, or for SHA-256 if d has none.
func (d Digest) Hasher() *Hasher {
	switch algorithm, _, _ := strings.Cut(string(d), ":"); algorithm {
	case "sha384":
		return &Hasher{algorithm, sha512.New384()}
	case "sha512":
		return &Hasher{algorithm, sha512.New()}
	}
	return &Hasher{"sha256", sha256.New()}
}

// Write adds p to the digest. It never fails.
func (h *Hasher) Write(p []byte) (int, error) { return h.hash.Write(p) }

// Digest returns the digest of all that was written.
func (h *Hasher) Digest() Digest {
	return Digest(h.algorithm + ":" + hex.EncodeToString(h.hash.Sum(nil)))
}
