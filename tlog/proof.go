package tlog

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/transparency-dev/merkle/proof"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/identity"
)

// ErrNotLogged is wrapped by the error for a valid proof of something other
// than a release of the manifest at hand.
var ErrNotLogged = errors.New("the proof is not of this manifest")

// An Inclusion is what a verified proof shows.
type Inclusion struct {
	Origin string
	Index  uint64
	Leaf   Leaf
	// WitnessedAt is that of the proof's [Checkpoint].
	WitnessedAt time.Time
}

// VerifyProof checks a c2sp.org/tlog-proof file whose "extra" line holds the
// leaf: the checkpoint as [Policy.Open] does, the inclusion of the leaf, and
// that the leaf is a release of m, under m's own host, signer and URL.
//
// It does not check m's signatures, nor that m is the newest release.
func (p *Policy) VerifyProof(data []byte, m *catalog.Manifest) (Inclusion, error) {
	f, err := parseProof(data)
	if err != nil {
		return Inclusion{}, problem.Refused.Errorf("the proof is malformed: %w", err)
	}
	c, err := p.Open(f.checkpoint)
	if err != nil {
		return Inclusion{}, err
	}
	if proof.VerifyInclusion(hasher, f.index, c.Size, hasher.HashLeaf(f.leaf), f.path, c.Root) != nil {
		return Inclusion{}, problem.Refused.
			Errorf("the proof does not lead from leaf %d to the checkpoint's root", f.index)
	}
	leaf, err := ParseLeaf(f.leaf)
	if err != nil {
		return Inclusion{}, problem.Refused.Errorf("leaf %d: %w", f.index, err)
	}
	if err := leaf.releases(m); err != nil {
		return Inclusion{}, problem.Refused.Errorf("%w: leaf %d %w", ErrNotLogged, f.index, err).
			WithHint("the publisher must run ardsign log append after each signing, and publish the new proof")
	}
	return Inclusion{Origin: c.Origin, Index: f.index, Leaf: leaf, WitnessedAt: c.WitnessedAt}, nil
}

// releases says how l differs from a release of m. A log that filed m under
// another name would keep it from the people who watch its host.
func (l Leaf) releases(m *catalog.Manifest) error {
	if l.Kind == Observation {
		return errors.New("is an observation, not a release")
	}
	if l.Kind != Release {
		return fmt.Errorf("is of the unknown kind %q, not a release", text.Shorten(string(l.Kind), 40))
	}
	var signer string
	if snapshot := claims.Snapshot(m); snapshot != nil {
		signer = snapshot.Signer
	}
	digest, err := m.Digest()
	switch {
	case err != nil:
		return fmt.Errorf("cannot be compared with it: %w", err)
	case l.Manifest != digest:
		return fmt.Errorf("is of %s, and the manifest is %s", l.Manifest, digest)
	case l.Host != identity.Domain(m.Host()):
		return fmt.Errorf("is filed under another host, %s", l.Host)
	case l.Signer != signer:
		return fmt.Errorf("is filed under another signer, %q", text.Shorten(l.Signer, 300))
	case l.URL != claims.ManifestURL(m):
		return fmt.Errorf("is filed under another URL, %q", text.Shorten(l.URL, 300))
	}
	return nil
}

const proofHeader = "c2sp.org/tlog-proof@v1"

type proofFile struct {
	leaf       []byte
	index      uint64
	path       [][]byte
	checkpoint []byte
}

func (f proofFile) marshal() []byte {
	out := fmt.Appendf(nil, "%s\nextra %s\nindex %d\n", proofHeader, base64.StdEncoding.EncodeToString(f.leaf), f.index)
	for _, hash := range f.path {
		out = append(base64.StdEncoding.AppendEncode(out, hash), '\n')
	}
	return append(append(out, '\n'), f.checkpoint...)
}

// parseProof accepts what marshal writes, with any byte order mark and line ends.
func parseProof(data []byte) (f proofFile, err error) {
	if int64(len(data)) > limit.Proof.Max {
		return f, limit.Proof.Exceeded()
	}
	data, err = text.Lines(data)
	if err != nil {
		return f, err
	}
	head, checkpoint, _ := strings.Cut(string(data), "\n\n")
	lines := strings.Split(head, "\n")
	if lines[0] != proofHeader {
		return f, fmt.Errorf("line 1 is not %q", proofHeader)
	}
	if len(lines) < 3 || checkpoint == "" {
		return f, errors.New("it ends before its checkpoint")
	}
	extra, ok := strings.CutPrefix(lines[1], "extra ")
	f.leaf = decodeBase64(extra)
	if !ok || len(f.leaf) == 0 {
		return f, errors.New(`line 2 is not "extra" and the leaf in base64`)
	}
	f.index, err = strconv.ParseUint(strings.TrimPrefix(lines[2], "index "), 10, 63)
	if err != nil || lines[2] != fmt.Sprint("index ", f.index) {
		return f, errors.New(`line 3 is not "index" and a number`)
	}
	for i, line := range lines[3:] {
		hash := decodeBase64(line)
		if len(hash) != sha256.Size {
			return f, fmt.Errorf("line %d is not a SHA-256 hash in base64", i+4)
		}
		f.path = append(f.path, hash)
	}
	f.checkpoint = []byte(checkpoint)
	return f, nil
}

// decodeBase64 returns nil for all but the one spelling of some bytes.
func decodeBase64(s string) []byte {
	data, err := base64.StdEncoding.DecodeString(s)
	if err != nil || base64.StdEncoding.EncodeToString(data) != s {
		return nil
	}
	return data
}
