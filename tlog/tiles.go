package tlog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/rfc6962"
	sumdb "golang.org/x/mod/sumdb/tlog"
)

const (
	tileHeight = 8
	tileWidth  = 1 << tileHeight
	// bundleLevel is where sumdb puts the leaves themselves.
	bundleLevel = -1
)

var (
	hasher = rfc6962.DefaultHasher
	ranges = &compact.RangeFactory{Hash: hasher.HashChildren}
)

// tileAt returns the nth tile of a level, as wide as it is in a log of size
// leaves. Beyond the log its width is not positive.
func tileAt(level int, n, size uint64) sumdb.Tile {
	count := size >> (max(level, 0) * tileHeight)
	width := min(tileWidth, int64(count)-int64(n*tileWidth))
	return sumdb.Tile{H: tileHeight, L: level, N: int64(n), W: int(width)}
}

// tilePath turns the path of Go's checksum database into that of C2SP.
func tilePath(t sumdb.Tile) string {
	return strings.Replace(strings.Replace(t.Path(), "tile/8/", "tile/", 1), "/data/", "/entries/", 1)
}

// tile returns bytes that begin with the contents of t. A log that has grown
// may have dropped a partial tile for the full one, or for a wider one.
func (r *Reader) tile(ctx context.Context, t sumdb.Tile) ([]byte, error) {
	data, missing := r.file(ctx, tilePath(t))
	for range 3 {
		if t.W == tileWidth || !errors.Is(missing, fs.ErrNotExist) {
			break
		}
		full := t
		full.W = tileWidth
		if data, err := r.file(ctx, tilePath(full)); !errors.Is(err, fs.ErrNotExist) {
			return data, err
		}
		// The size is only a hint of where to look, so it needs no signature.
		signed, _ := r.read(ctx, "checkpoint")
		latest, _ := parseCheckpoint(signed)
		wider := tileAt(t.L, uint64(t.N), latest.Size)
		if wider.W <= t.W {
			break
		}
		t = wider
		data, missing = r.file(ctx, tilePath(t))
	}
	return data, missing
}

// A tree reads the tiles under one checkpoint. The partial tiles at its right
// edge are checked against the root, and a full tile against the one above it.
type tree struct {
	r    *Reader
	size uint64
	edge map[int][][]byte // by level

	mu     sync.Mutex
	recent map[int]hashTile // the last full tile read, by level
}

type hashTile struct {
	n      uint64
	hashes [][]byte
}

func (r *Reader) tree(ctx context.Context, c Checkpoint) (*tree, error) {
	t := &tree{r: r, size: c.Size, edge: map[int][][]byte{}, recent: map[int]hashTile{}}
	var paths []string
	for level, count := 0, c.Size; count > 0; level, count = level+1, count/tileWidth {
		tile := tileAt(level, count/tileWidth, c.Size)
		if tile.W == 0 {
			continue
		}
		hashes, err := t.readHashes(ctx, tile)
		if err != nil {
			return nil, err
		}
		t.edge[level] = hashes
		paths = append(paths, tilePath(tile))
	}
	hashes, err := t.nodes(ctx, compact.RangeNodes(0, c.Size, nil))
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(rootOf(c.Size, hashes), c.Root) {
		return nil, damaged("the checkpoint's root is not that of its tiles %v", paths)
	}
	return t, nil
}

func (t *tree) readHashes(ctx context.Context, tile sumdb.Tile) ([][]byte, error) {
	data, err := t.r.tile(ctx, tile)
	if err != nil {
		return nil, err
	}
	if len(data) < tile.W*sha256.Size || len(data) > tileWidth*sha256.Size || len(data)%sha256.Size != 0 {
		return nil, damaged("%s does not hold %d hashes", tilePath(tile), tile.W)
	}
	return slices.Collect(slices.Chunk(data[:tile.W*sha256.Size], sha256.Size)), nil
}

// hashes returns the checked contents of a tile.
func (t *tree) hashes(ctx context.Context, level int, n uint64) ([][]byte, error) {
	tile := tileAt(level, n, t.size)
	if tile.W < tileWidth {
		return t.edge[level], nil
	}
	t.mu.Lock()
	recent, ok := t.recent[level]
	t.mu.Unlock()
	if ok && recent.n == n {
		return recent.hashes, nil
	}
	above, err := t.hashes(ctx, level+1, n/tileWidth)
	if err != nil {
		return nil, err
	}
	hashes, err := t.readHashes(ctx, tile)
	if err != nil {
		return nil, err
	}
	if !bytes.Equal(subtreeRoot(hashes), above[n%tileWidth]) {
		return nil, damaged("%s does not lead to the checkpoint's root", tilePath(tile))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recent[level] = hashTile{n, hashes}
	return hashes, nil
}

// nodes returns the hashes of complete subtrees.
func (t *tree) nodes(ctx context.Context, ids []compact.NodeID) ([][]byte, error) {
	out := make([][]byte, len(ids))
	for i, id := range ids {
		height := id.Level % tileHeight
		first := id.Index << height
		hashes, err := t.hashes(ctx, int(id.Level/tileHeight), first/tileWidth)
		if err != nil {
			return nil, err
		}
		out[i] = subtreeRoot(hashes[first%tileWidth:][:1<<height])
	}
	return out, nil
}

// bundle returns the checked leaves of the nth bundle.
func (t *tree) bundle(ctx context.Context, n uint64) ([][]byte, error) {
	hashes, err := t.hashes(ctx, 0, n)
	if err != nil {
		return nil, err
	}
	tile := tileAt(bundleLevel, n, t.size)
	data, err := t.r.tile(ctx, tile)
	if err != nil {
		return nil, err
	}
	leaves := make([][]byte, len(hashes))
	for i, hash := range hashes {
		index := n*tileWidth + uint64(i)
		if len(data) < 2 || len(data) < 2+int(binary.BigEndian.Uint16(data)) {
			return nil, damaged("%s ends before leaf %d does", tilePath(tile), index)
		}
		end := 2 + int(binary.BigEndian.Uint16(data))
		leaves[i], data = data[2:end:end], data[end:]
		if !bytes.Equal(hasher.HashLeaf(leaves[i]), hash) {
			return nil, damaged("leaf %d in %s is not the one that the checkpoint covers", index, tilePath(tile))
		}
	}
	if tile.W == tileWidth && len(data) > 0 {
		return nil, damaged("%s has bytes after its last leaf", tilePath(tile))
	}
	return leaves, nil
}

// subtreeRoot returns the root over a run of hashes of one level.
func subtreeRoot(hashes [][]byte) []byte {
	r := ranges.NewEmptyRange(0)
	for _, hash := range hashes {
		if r.Append(hash, nil) != nil {
			return nil
		}
	}
	root, _ := r.GetRootHash(nil)
	return root
}

// rootOf returns the root of a tree from its [compact.RangeNodes].
func rootOf(size uint64, hashes [][]byte) []byte {
	if size == 0 {
		return hasher.EmptyRoot()
	}
	r, err := ranges.NewRange(0, size, hashes)
	if err != nil {
		return nil
	}
	root, _ := r.GetRootHash(nil)
	return root
}
