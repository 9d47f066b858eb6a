package ledger

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// A tile names a hash tile or an entry bundle, of 1 to 256 items.
type tile struct {
	entries             bool
	level, index, width uint64
}

// maxLevel is the highest level of tiles that a 64-bit size can have.
const maxLevel = 7

// parseTile reads a tile's path, in its one spelling.
func parseTile(path string) (tile, bool) {
	level, index, _ := strings.Cut(strings.TrimPrefix(path, "tile/"), "/")
	t := tile{entries: level == "entries", width: layout.TileWidth}
	if t.entries {
		level = "0"
	}
	var partial uint8
	var err error
	t.level, t.index, partial, err = layout.ParseTileLevelIndexPartial(level, index)
	if partial != 0 {
		t.width = uint64(partial)
	}
	return t, err == nil && t.level <= maxLevel && t.path() == path
}

func (t tile) path() string {
	if t.entries {
		return layout.EntriesPath(t.index, uint8(t.width%layout.TileWidth))
	}
	return layout.TilePath(t.level, t.index, uint8(t.width%layout.TileWidth))
}

// widthAt returns how many items the tile has in a tree of a size.
func (t tile) widthAt(size uint64) uint64 {
	items := size >> (layout.TileHeight * t.level)
	if t.index > items/layout.TileWidth {
		return 0
	}
	return min(items-t.index*layout.TileWidth, layout.TileWidth)
}

// readTile returns t as a tree of a size has it. It never reads the file that
// t names unless that tree does too: a crash leaves tiles of trees that never
// came to be, and the narrower of them are never overwritten.
func readTile(ctx context.Context, b Backend, t tile, size uint64) ([]byte, error) {
	covered := t
	covered.width = t.widthAt(size)
	if covered.width < t.width {
		return nil, fmt.Errorf("%s: %w", t.path(), fs.ErrNotExist)
	}
	data, err := readAll(ctx, b, covered.path(), limit.LogTile)
	if errors.Is(err, fs.ErrNotExist) && covered.width < layout.TileWidth {
		covered.width = layout.TileWidth // the log has grown, and was pruned
		if full, fullErr := readAll(ctx, b, covered.path(), limit.LogTile); fullErr == nil {
			data, err = full, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return t.cut(data)
}

// cut returns the first t.width items of a tile that is at least as wide.
func (t tile) cut(data []byte) ([]byte, error) {
	end := 0
	for range t.width {
		if !t.entries {
			end += sha256.Size
			continue
		}
		end += 2 // a leaf's length comes before it
		if end <= len(data) {
			end += int(binary.BigEndian.Uint16(data[end-2:]))
		}
	}
	if end > len(data) {
		return nil, fmt.Errorf("%s is cut short", t.path())
	}
	return data[:end], nil
}
