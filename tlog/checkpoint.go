package tlog

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/transparency-dev/formats/log"
	formats "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
)

// A Checkpoint fixes the contents of a log at one size:
//
//	log.acme.example
//	42
//	sFodV/vSp5O8n9a8QpW6PRY97tfOSW5bsc2Xl/EQi08=
//
//	— log.acme.example hI2DJw…
//
// A [Reader] checks what it reads against Size and Root, and takes those on
// trust. So they come from [Policy.Open], unless the caller is the log's writer.
type Checkpoint struct {
	Origin string `json:"origin"`
	Size   uint64 `json:"size"`
	Root   []byte `json:"root"`
	// Signed is the note, with its signatures. It is what to store: the JSON of a
	// Checkpoint is for reports, and leaves it out.
	Signed []byte `json:"-"`
	// WitnessedAt is the earliest time at which the cosignatures made by then
	// met the quorum. It is zero if the policy asks for no witness.
	WitnessedAt time.Time `json:"witnessedAt,omitzero"`
}

// ErrOtherLog is wrapped by the error for a checkpoint that no log of a policy signed.
var ErrOtherLog = errors.New("not signed by a trusted key of that name")

// Open verifies a signed checkpoint: that a log of the policy signed it under
// its own name, and that a quorum of witnesses cosigned it.
func (p *Policy) Open(signed []byte) (Checkpoint, error) {
	c, err := parseCheckpoint(signed)
	if err != nil {
		return Checkpoint{}, err
	}
	if err := p.checkLogSignature(c); err != nil {
		return Checkpoint{}, err
	}
	c.WitnessedAt, err = p.witnessedAt(signed)
	if err != nil {
		return Checkpoint{}, err
	}
	return c, nil
}

// Satisfied reports whether the cosignatures on a checkpoint meet the quorum.
// Unlike [Policy.Open] it does not look at the log's own signature.
func (p *Policy) Satisfied(signed []byte) bool {
	_, err := p.witnessedAt(signed)
	return err == nil
}

// parseCheckpoint verifies nothing.
func parseCheckpoint(signed []byte) (Checkpoint, error) {
	var c log.Checkpoint
	_, err := c.Unmarshal(signed)
	if err != nil || len(c.Hash) != sha256.Size || c.Size > math.MaxInt64 || !bytes.HasPrefix(signed, c.Marshal()) {
		return Checkpoint{}, problem.Refused.Errorf("the checkpoint is not an origin, a size and a root hash")
	}
	return Checkpoint{Origin: c.Origin, Size: c.Size, Root: c.Hash, Signed: bytes.Clone(signed)}, nil
}

func (p *Policy) checkLogSignature(c Checkpoint) error {
	if len(p.logs) == 0 {
		return problem.BadInput.Errorf("the log policy names no log").WithHint(`add a line "log VKEY" to it`)
	}
	var keys []note.Verifier
	for _, k := range p.logs {
		if k.Name() == c.Origin {
			keys = append(keys, k)
		}
	}
	_, err := note.Open(c.Signed, note.VerifierList(keys...))
	if _, unknown := errors.AsType[*note.UnverifiedNoteError](err); unknown {
		return problem.Refused.
			Errorf("the checkpoint of %q is %w", text.Shorten(c.Origin, 200), ErrOtherLog).
			WithHint("check that %s or %s is this log's", option.Log, option.Witnesses)
	}
	if err != nil {
		return problem.Refused.Errorf("the checkpoint does not verify: %w", err)
	}
	return nil
}

func (p *Policy) witnessedAt(signed []byte) (time.Time, error) {
	if p.quorum == nil {
		return time.Time{}, nil
	}
	cosigned, err := p.cosignatures(signed)
	if err != nil {
		return time.Time{}, problem.Refused.Errorf("a cosignature does not verify: %w", err)
	}
	for _, by := range slices.SortedFunc(maps.Values(cosigned), time.Time.Compare) {
		hadCosigned := func(witness int) bool {
			at, ok := cosigned[witness]
			return ok && !at.After(by)
		}
		if p.quorum.met(hadCosigned) {
			return by, nil
		}
	}
	var missing []string
	for i, w := range p.witnesses {
		if _, ok := cosigned[i]; !ok {
			missing = append(missing, w.Name)
		}
	}
	return time.Time{}, problem.Refused.Errorf("the checkpoint lacks its quorum of witnesses: no cosignature by %s",
		strings.Join(missing, ", "))
}

// cosignatures returns when each witness cosigned, by its index.
func (p *Policy) cosignatures(signed []byte) (map[int]time.Time, error) {
	keys := make([]note.Verifier, len(p.witnesses))
	for i, w := range p.witnesses {
		keys[i] = w.key
	}
	n, err := note.Open(signed, note.VerifierList(keys...))
	if _, none := errors.AsType[*note.UnverifiedNoteError](err); none {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	cosigned := map[int]time.Time{}
	for _, sig := range n.Sigs {
		at, err := formats.CoSigV1Timestamp(sig)
		// A witness that states no time would leave WitnessedAt meaningless.
		if err != nil || at.Unix() <= 0 {
			continue
		}
		madeIt := func(k note.Verifier) bool { return k.Name() == sig.Name && k.KeyHash() == sig.Hash }
		cosigned[slices.IndexFunc(keys, madeIt)] = at.UTC()
	}
	return cosigned, nil
}
