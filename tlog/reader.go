package tlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/parallel"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/net/fetch"
)

// ErrInconsistent is wrapped by the error for two checkpoints that cannot both
// be true of a log that only grows.
var ErrInconsistent = errors.New("the log is inconsistent")

// A Reader reads a log without trusting where it is kept: it returns nothing
// that it has not checked against a checkpoint or a digest. It is safe for
// concurrent use.
type Reader struct {
	read func(ctx context.Context, path string) ([]byte, error)
}

// NewReader returns a Reader over a function that reads the log's file at a
// slash-separated path. The function is called concurrently, and its error for
// a file that is not there must wrap [fs.ErrNotExist].
func NewReader(read func(ctx context.Context, path string) ([]byte, error)) *Reader {
	return &Reader{read}
}

// Open returns a Reader for the log in a folder or at a URL. The URL is https,
// or plain http on loopback. A nil client refuses other private addresses. A
// request is repeated after a reset, status 429 or a server's error.
func Open(location string, client *http.Client) *Reader {
	if !strings.Contains(location, "://") {
		return NewReader(func(ctx context.Context, path string) ([]byte, error) {
			return fetch.Kept(ctx, "log:"+path, sizeLimit(path), func() ([]byte, error) {
				return sizeLimit(path).ReadFile(filepath.Join(location, filepath.FromSlash(path)))
			})
		})
	}
	return NewReader(remote{prefix: strings.TrimRight(location, "/") + "/", client: client}.read)
}

func sizeLimit(path string) limit.Size {
	switch {
	case strings.HasPrefix(path, "blob/"):
		return limit.LogBlob
	case strings.HasPrefix(path, "tile/"):
		return limit.LogTile
	}
	return limit.Proof
}

// file tells a log that lacks a file from one that cannot be reached.
func (r *Reader) file(ctx context.Context, path string) ([]byte, error) {
	data, err := r.read(ctx, path)
	switch {
	case err == nil:
		return data, nil
	case !isEvasive(err) && (errors.Is(err, fs.ErrNotExist) || limit.Is(err)):
		return nil, damaged("%w", err)
	}
	return nil, problem.Unavailable.Errorf("the log cannot be read: %w", err)
}

// Checkpoint reads the log's checkpoint, and verifies it with [Policy.Open].
func (r *Reader) Checkpoint(ctx context.Context, p *Policy) (Checkpoint, error) {
	signed, err := r.read(ctx, "checkpoint")
	if errors.Is(err, fs.ErrNotExist) && !isEvasive(err) {
		return Checkpoint{}, problem.Unavailable.Errorf("no log is there: %w", err).
			WithHint("%s names the folder or URL that holds the file \"checkpoint\"", option.LogLocation)
	}
	if err != nil {
		return Checkpoint{}, problem.Unavailable.Errorf("the log cannot be read: %w", err)
	}
	return p.Open(signed)
}

// Blob returns the bytes that have a SHA-256 digest. If the log does not hold
// them, or its host answers as some do for a missing file, the error wraps
// [fs.ErrNotExist].
func (r *Reader) Blob(ctx context.Context, d catalog.Digest) ([]byte, error) {
	path := BlobPath(d)
	if path == "" {
		return nil, fmt.Errorf("no blob is named %q: %w", d, fs.ErrNotExist)
	}
	data, err := r.file(ctx, path)
	if err == nil && !d.Matches(data) {
		return nil, damaged("%s does not have the digest in its name", path)
	}
	return data, err
}

// readAhead is how many bundles of leaves are read and checked at once.
const readAhead = 8

// Leaves calls visit, in order, for each leaf of c from index start on, and
// stops at the first error. Each leaf is already proven to be under c's root.
// From index 0, it thus checks every tile of the log.
func (r *Reader) Leaves(
	ctx context.Context, c Checkpoint, start uint64, visit func(index uint64, leaf []byte) error,
) error {
	t, err := r.tree(ctx, c)
	if err != nil {
		return err
	}
	for next := start; next < c.Size; {
		if err := ctx.Err(); err != nil {
			return err
		}
		first := next / tileWidth
		var bundles [readAhead][][]byte
		var errs [readAhead]error
		n := int(min(readAhead, (c.Size-1)/tileWidth-first+1))
		parallel.Each(n, n, func(i int) { bundles[i], errs[i] = t.bundle(ctx, first+uint64(i)) })
		for i := range n {
			if errs[i] != nil {
				return errs[i]
			}
			for _, leaf := range bundles[i][next%tileWidth:] {
				if err := visit(next, leaf); err != nil {
					return err
				}
				next++
			}
		}
	}
	return nil
}

// Leaf returns the leaf at an index of c, proven to be under c's root.
func (r *Reader) Leaf(ctx context.Context, c Checkpoint, index uint64) ([]byte, error) {
	leaf, _, err := r.leaf(ctx, c, index)
	return leaf, err
}

func (r *Reader) leaf(ctx context.Context, c Checkpoint, index uint64) ([]byte, *tree, error) {
	if index >= c.Size {
		return nil, nil, fmt.Errorf("a log of %d leaves has no leaf %d", c.Size, index)
	}
	t, err := r.tree(ctx, c)
	if err != nil {
		return nil, nil, err
	}
	leaves, err := t.bundle(ctx, index/tileWidth)
	if err != nil {
		return nil, nil, err
	}
	return leaves[index%tileWidth], t, nil
}

// Proof returns the tlog-proof file for the leaf at an index of c, which must
// be signed.
func (r *Reader) Proof(ctx context.Context, c Checkpoint, index uint64) ([]byte, error) {
	if len(c.Signed) == 0 {
		return nil, errors.New("a proof needs a signed checkpoint")
	}
	leaf, t, err := r.leaf(ctx, c, index)
	if err != nil {
		return nil, err
	}
	nodes, err := proof.Inclusion(index, c.Size)
	if err != nil {
		return nil, err
	}
	path, err := t.nodes(ctx, nodes.IDs)
	if err != nil {
		return nil, err
	}
	path, err = nodes.Rehash(path, hasher.HashChildren)
	if err != nil {
		return nil, err
	}
	return proofFile{leaf, index, path, c.Signed}.marshal(), nil
}

// Consistent checks that the log at newer begins with all that it held at
// older. If not, the error wraps [ErrInconsistent]. Only newer's tiles are read.
func (r *Reader) Consistent(ctx context.Context, older, newer Checkpoint) error {
	if newer.Size < older.Size {
		return problem.Refused.Errorf("%w: it shrank from %d leaves to %d", ErrInconsistent, older.Size, newer.Size)
	}
	root := newer.Root
	if older.Size < newer.Size {
		t, err := r.tree(ctx, newer)
		if err != nil {
			return err
		}
		hashes, err := t.nodes(ctx, compact.RangeNodes(0, older.Size, nil))
		if err != nil {
			return err
		}
		root = rootOf(older.Size, hashes)
	}
	if !bytes.Equal(root, older.Root) {
		return problem.Refused.Errorf("%w: it forked, and its first %d leaves are not those that it signed before",
			ErrInconsistent, older.Size)
	}
	return nil
}

func damaged(format string, args ...any) error {
	return problem.Refused.Errorf("the log is damaged: "+format, args...)
}
