package tlog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	sumdb "golang.org/x/mod/sumdb/tlog"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testlog"
	"github.com/ardsign/ardsign/internal/test/testpub"
	"github.com/ardsign/ardsign/tlog"
)

// grow adds leaves that hold their own index.
func grow(log *testlog.Log, size uint64) tlog.Checkpoint {
	var leaves [][]byte
	for i := log.Checkpoint().Size; i < size; i++ {
		leaves = append(leaves, fmt.Append(nil, i))
	}
	log.Add(leaves...)
	return log.Checkpoint()
}

// readAll fails the test if it is given a leaf that grow did not add.
func readAll(t *testing.T, r *tlog.Reader, c tlog.Checkpoint, start uint64) error {
	t.Helper()
	next := start
	err := r.Leaves(t.Context(), c, start, func(index uint64, leaf []byte) error {
		if index != next || string(leaf) != fmt.Sprint(index) {
			t.Fatalf("leaf %d is %q at index %d", next, leaf, index)
		}
		next++
		return nil
	})
	if err == nil && next != c.Size {
		t.Errorf("read up to %d of %d", next, c.Size)
	}
	return err
}

func TestReaderAgreesWithSumDB(t *testing.T) {
	log := testlog.New(t)
	r := log.Reader()
	var earlier []tlog.Checkpoint
	for _, size := range []uint64{0, 1, 2, 7, 255, 256, 257, 512, 2049, 65536, 65537, 66000} {
		c := grow(log, size)
		earlier = append(earlier, c)
		for _, old := range earlier {
			if err := r.Consistent(t.Context(), old, c); err != nil {
				t.Errorf("%d to %d: %v", old.Size, size, err)
			}
		}
		if err := readAll(t, r, c, size/3); err != nil {
			t.Fatal(err)
		}
		for index := uint64(0); index < size; index += 1 + (size-index)/2 {
			want := fmt.Sprintf("\nindex %d\n", index)
			for _, hash := range must(sumdb.ProveRecord(int64(size), int64(index), log)) {
				want += hash.String() + "\n"
			}
			if got := must(r.Proof(t.Context(), c, index)); !strings.HasSuffix(string(got), want+"\n"+string(c.Signed)) {
				t.Fatalf("proof of %d in %d:\n%s\nwant%s", index, size, got, want)
			}
		}
		_, err := r.Proof(t.Context(), c, size)
		wantError(t, err, "has no leaf")
	}
}

func TestEveryTileIsChecked(t *testing.T) {
	log := testlog.New(t)
	c := grow(log, 600)
	for path, data := range log.Files {
		if !strings.HasPrefix(path, "tile/") {
			continue
		}
		flipped := bytes.Clone(data)
		flipped[len(data)-1] ^= 1
		damage := map[string][]byte{"flipped": flipped, "cut": data[:len(data)-1], "empty": {}, "missing": nil}
		if !strings.Contains(path, ".p/") {
			damage["longer"] = append(bytes.Clone(data), make([]byte, 32)...)
		}
		for name, bad := range damage {
			broken := log.Fork()
			if broken.Files[path] = bad; bad == nil {
				delete(broken.Files, path)
			}
			err := readAll(t, broken.Reader(), c, 0)
			if wantError(t, err, path); problem.KindOf(err) != problem.Refused {
				t.Errorf("%s %s: kind %d", name, path, problem.KindOf(err))
			}
		}
	}

	// A leaf and its hash that agree with each other still lead to another root.
	forged := testlog.New(t)
	forged.Add([]byte("forged"))
	grow(forged, 256)
	for _, path := range []string{"tile/0/000", "tile/entries/000"} {
		log.Files[path] = forged.Files[path]
	}
	wantError(t, readAll(t, log.Reader(), c, 0), "tile/0/000 does not lead")
}

func TestDroppedPartialTiles(t *testing.T) {
	for _, size := range []uint64{9, 300} {
		log := testlog.New(t)
		c := grow(log, 5)
		grow(log, size)
		maps.DeleteFunc(log.Files, func(path string, _ []byte) bool { return strings.HasSuffix(path, ".p/5") })
		if err := readAll(t, log.Reader(), tlog.Checkpoint{Size: c.Size, Root: c.Root}, 0); err != nil {
			t.Errorf("after growing to %d: %v", size, err)
		}
	}
}

func TestInconsistent(t *testing.T) {
	log := testlog.New(t)
	short := grow(log, 300)
	fork := log.Fork()
	saved := grow(log, 301)
	fork.Add([]byte("other"))
	for _, c := range []tlog.Checkpoint{short, fork.Checkpoint(), grow(fork, 700)} {
		if err := fork.Reader().Consistent(t.Context(), saved, c); !errors.Is(err, tlog.ErrInconsistent) {
			t.Errorf("size %d: %v", c.Size, err)
		}
	}
	// The honest tiles do not make the forked checkpoint consistent.
	grow(log, 700)
	wantError(t, log.Reader().Consistent(t.Context(), saved, fork.Checkpoint()), "damaged")
}

func TestBlob(t *testing.T) {
	log := testlog.New(t)
	d := log.Put([]byte("blob"))
	if got, err := log.Reader().Blob(t.Context(), d); string(got) != "blob" {
		t.Errorf("got %q, %v", got, err)
	}
	log.Files[tlog.BlobPath(d)] = []byte("other")
	_, err := log.Reader().Blob(t.Context(), d)
	wantError(t, err, "does not have the digest")

	r := tlog.NewReader(func(_ context.Context, path string) ([]byte, error) { return nil, errors.New("read " + path) })
	if _, err := r.Blob(t.Context(), catalog.Digest("sha256:../../checkpoint")); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
	if _, err := r.Blob(t.Context(), d); problem.KindOf(err) != problem.Unavailable {
		t.Error(err)
	}

	// No log holds a file past the limit, so asking again would not help.
	r = tlog.NewReader(func(context.Context, string) ([]byte, error) { return nil, limit.LogBlob.Exceeded() })
	_, err = r.Blob(t.Context(), d)
	wantError(t, err, "the log is damaged")
}

func TestOpenFolderAndURL(t *testing.T) {
	log, dir, files := testlog.New(t), t.TempDir(), fstest.MapFS{}
	old := grow(log, 5)
	grow(log, 300)
	for path, data := range log.Files {
		if !strings.HasSuffix(path, ".p/5") {
			files[path] = &fstest.MapFile{Data: data}
		}
	}
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(http.FileServerFS(files))
	defer server.Close()
	for _, location := range []string{dir, server.URL, server.URL + "/"} {
		r := tlog.Open(location, nil)
		if err := errors.Join(readAll(t, r, must(r.Checkpoint(t.Context(), log.Policy())), 0), readAll(t, r, old, 0)); err != nil {
			t.Errorf("%s: %v", location, err)
		}
		_, err := tlog.Open(location+"/none", nil).Checkpoint(t.Context(), log.Policy())
		if wantError(t, err, "no log is there"); problem.KindOf(err) != problem.Unavailable {
			t.Errorf("%s: kind %d", location, problem.KindOf(err))
		}
	}
}

func FuzzBundle(f *testing.F) {
	const path = "tile/entries/000.p/3"
	log := testlog.New(f)
	c := grow(log, 3)
	f.Add(log.Files[path])
	f.Fuzz(func(t *testing.T, data []byte) {
		log.Files[path] = data
		_ = readAll(t, log.Reader(), c, 0)
	})
}

func TestReaderRefusesWhatItCannotProve(t *testing.T) {
	log := testlog.New(t)
	log.Add([]byte("a"))
	older := log.Checkpoint()
	log.Add([]byte("b"))
	testpub.WantError(t, log.Reader().Consistent(t.Context(), log.Checkpoint(), older), "it shrank from 2 leaves to 1")
	_, err := log.Reader().Proof(t.Context(), tlog.Checkpoint{Size: older.Size, Root: older.Root}, 0)
	testpub.WantError(t, err, "needs a signed checkpoint")
}
