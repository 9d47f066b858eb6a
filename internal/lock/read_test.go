package lock_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/lock"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		`{"version":4,"entries":[]}`: "lock files of version 1",
		`{"version":1,"entris":[]}`:  "not a lock file",
		`{"version":2,"entries":{}}`: "not a lock file",
		`{"version":2,"entries":[{"identifier":"a","signed":true,"exakt":1}]}`: "exakt",
		`{"version":2,"publishers":[{"publisher":"www.a.example"}]}`:           `without "www."`,
		`{"version":2,"publishers":[{"publisher":"a"},{"publisher":"a"}]}`:     "listed twice",
		`{"version":2,"tools":[{"identifier":"a"}]}`:                           `a "list"`,
		`{"version":1,"entries":[null]}`:                                       "/entries/0",
		`{"version":1,"entries":[{"identifier":"a"}]}`:                         `either "keys" or "entry"`,
		strings.Repeat(" ", 64<<20+1):                                          "lock file size limit",
	} {
		_, err := lock.Parse([]byte(text))
		testpub.WantError(t, err, want)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"version":1,"entries":[{"identifier":"b","keys":["k"]},{"identifier":"a","entry":"x","entryCopy":{"a":[1]}}]}`))
	stored, err := os.ReadFile(filepath.Join(testpub.Root(f), "testdata", "v2", "ard.lock"))
	testpub.WantError(f, err, "")
	f.Add(stored)
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := lock.Parse(data)
		if err != nil {
			return
		}
		first, err := l.Marshal()
		if err != nil {
			return
		}
		l, err = lock.Parse(first)
		if err != nil {
			t.Fatalf("%s cannot be read back: %v", first, err)
		}
		if second, err := l.Marshal(); !bytes.Equal(first, second) {
			t.Fatalf("%s\nbecame %s: %v", first, second, err)
		}
	})
}

func TestStoredLocksOpenWhole(t *testing.T) {
	for _, name := range []string{"v1/signed.lock", "v1/unsigned.lock", "v2/ard.lock"} {
		data, err := os.ReadFile(filepath.Join(testpub.Root(t), "testdata", name))
		if err != nil {
			t.Fatal(err)
		}
		l, err := lock.Parse(data)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		written, err := l.Marshal()
		want := strings.Replace(string(data), "\n  \"version\": 1\n", "\n  \"version\": 2\n", 1)
		if err != nil || string(written) != want || l.Digest() != catalog.Sum(data) {
			t.Errorf("%s became %s: %v", name, written, err)
		}
	}
}
