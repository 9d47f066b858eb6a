package state

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

// No index leads to an archive outside its shelf.
func FuzzShelf(f *testing.F) {
	f.Add([]byte(`{"version":1,"batches":[{"archive":"a.zip","graceFrom":"2026-12-31T03:57:35.8Z","releases":["47"]}]}`))
	f.Add([]byte(`{"version":1,"batches":[{"archive":"../outside.zip"}]}`))
	shelf := Shelf{dir: filepath.Join(f.TempDir(), "shelf")}
	testpub.WantError(f, os.Mkdir(shelf.dir, 0o700), "")
	emptyZip := append([]byte("PK\x05\x06"), make([]byte, 18)...)
	testpub.WantError(f, os.WriteFile(filepath.Join(shelf.dir, "..", "outside.zip"), emptyZip, 0o600), "")
	f.Fuzz(func(t *testing.T, index []byte) {
		testpub.WantError(t, os.WriteFile(filepath.Join(shelf.dir, indexName), index, 0o600), "")
		batches, _ := shelf.Read()
		for _, b := range batches {
			if _, err := shelf.Open(b); err == nil {
				t.Errorf("%q opens", b.Archive)
			}
		}
	})
}
