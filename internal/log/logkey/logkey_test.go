package logkey_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/log/logkey"
	"github.com/ardsign/ardsign/internal/test/testledger"
)

func created(*logkey.Key) error { return nil }

func TestKeyIsMadeOnceAndReused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log.key")
	failure := errors.New("no room")
	fail := func(*logkey.Key) error { return failure }
	_, err := logkey.ForNewLog(path, "a.example", "", fail)
	if _, statErr := os.Stat(path); !errors.Is(err, failure) || statErr == nil {
		t.Fatalf("a failed start gave %v, and left its key: %t", err, statErr == nil)
	}
	key, err := logkey.ForNewLog(path, "a.example", "", created)
	testledger.Must(t, err)
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v, error %v", info.Mode(), err)
	}
	if _, err := logkey.ForNewLog(path, "a.example", "", fail); !errors.Is(err, failure) {
		t.Error(err)
	}
	if again, err := logkey.ForNewLog(path, "a.example", "", created); err != nil || again.VKey != key.VKey {
		t.Errorf("the key was not kept: %v", err)
	}
	if _, err := logkey.ForNewLog(path, "b.example", "", created); err == nil {
		t.Error("another log's key was taken")
	}
}

func TestBadOrigins(t *testing.T) {
	for _, origin := range []string{"", "a b", "a+b", "a\nb", "a\x1bb", "\xff", "https://log.example"} {
		if _, err := logkey.ForNewLog(filepath.Join(t.TempDir(), "k"), origin, "", created); err == nil || !strings.Contains(err.Error(), "origin") {
			t.Errorf("%q: %v", origin, err)
		}
	}
}

func TestReadAnyEncoding(t *testing.T) {
	key := testledger.NewKey(t)
	path := filepath.Join(t.TempDir(), "log.key")
	utf16 := []byte{0xff, 0xfe}
	for _, c := range []byte(key.Private() + "\r\n") {
		utf16 = append(utf16, c, 0)
	}
	testledger.Must(t, os.WriteFile(path, utf16, 0o600))
	t.Setenv("LOG_KEY", key.Private()+"\n")
	for _, ref := range []string{path, "env://LOG_KEY"} {
		if got, err := logkey.Read(ref, t.TempDir()); err != nil || got.VKey != key.VKey {
			t.Errorf("%s: %v", ref, err)
		}
	}
	t.Setenv("TORN", key.Private()[:len(key.Private())-4])
	secret := strings.SplitN(key.Private(), "+", 5)[4][:20]
	for _, ref := range []string{key.Private(), "env://TORN", "env://ARDSIGN_UNSET"} {
		if _, err := logkey.Read(ref, ""); err == nil || strings.Contains(problem.Describe(err), secret) {
			t.Errorf("got %v", err)
		}
	}
}

func TestKeyNeverLiesInTheLog(t *testing.T) {
	t.Chdir(t.TempDir())
	key := []byte(testledger.NewKey(t).Private())
	testledger.Must(t, errors.Join(os.MkdirAll("log/sub", 0o755), os.WriteFile("log/k", key, 0o600), os.WriteFile("log.key", key, 0o600)))
	if err := errors.Join(os.Symlink("log", "alias"), os.Symlink("log/k", "in"), os.Symlink("../log.key", "log/out")); err != nil {
		t.Skip(err)
	}
	for _, c := range [][2]string{{"log/k", "log"}, {"log/sub/new", "log/"}, {"alias/k", "log"}, {"log/k", "alias"}, {"in", "log"}, {"log/out", "log"}, {"log.key", "."}, {"new/k", "new"}} {
		if _, err := logkey.Read(c[0], c[1]); err == nil || !strings.Contains(err.Error(), "lies in the log's folder") {
			t.Errorf("%q: %v", c, err)
		}
	}
	_, err := logkey.Read("log.key", "log")
	testledger.Must(t, err)
}

func FuzzParse(f *testing.F) {
	f.Add(testledger.NewKey(f).Private())
	f.Add("PRIVATE+KEY+a+00000000+")
	f.Fuzz(func(t *testing.T, private string) {
		key, err := logkey.Parse(private)
		if err != nil {
			return
		}
		verifier, err := note.NewVerifier(key.VKey)
		testledger.Must(t, err)
		if signature, err := key.Sign([]byte("x")); err != nil || !verifier.Verify([]byte("x"), signature) {
			t.Errorf("the vkey is not this key's: %v", err)
		}
	})
}
