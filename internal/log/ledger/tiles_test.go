package ledger

import (
	"bytes"
	"io/fs"
	"testing"
)

func FuzzParseTile(f *testing.F) {
	for _, path := range []string{"tile/0/000", "tile/entries/x001/002.p/7", "tile/7/000.p/255", "tile/0/000.p/0", "tile/../checkpoint"} {
		f.Add(path, []byte{0, 1, 'a', 0, 9}, uint64(300))
	}
	f.Fuzz(func(t *testing.T, path string, data []byte, size uint64) {
		tile, ok := parseTile(path)
		if !ok {
			return
		}
		if !fs.ValidPath(path) || tile.width < 1 || tile.width > 256 || tile.widthAt(size) > min(size, 256) {
			t.Fatalf("%q is read as %+v", path, tile)
		}
		if cut, err := tile.cut(data); err == nil && (len(cut) == 0 || !bytes.HasPrefix(data, cut)) {
			t.Fatalf("cut to %q", cut)
		}
	})
}
