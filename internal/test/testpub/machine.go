package testpub

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Peer returns the path of a real program to test against. If it is not
// installed the test is skipped, or fails where ARDSIGN_TEST_PEERS is set.
func Peer(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("ARDSIGN_TEST_PEERS") != "" {
		tb.Fatal(err)
	} else if err != nil {
		tb.Skipf("%s is not installed", name)
	}
	return path
}

// Root returns the folder of this module.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	check(tb, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	tb.Fatal("the test does not run inside the module")
	return ""
}

// Shared returns a folder of other people's files, which are kept beside the
// checkout and not in it. If it is absent the test is skipped.
func Shared(tb testing.TB, name string) string {
	tb.Helper()
	dir := filepath.Join(Root(tb), "..", "shared", name)
	if _, err := os.Stat(dir); err != nil {
		tb.Skipf("the folder shared/%s is not beside the checkout", name)
	}
	return dir
}
