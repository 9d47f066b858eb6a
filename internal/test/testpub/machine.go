package testpub

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Peer returns the path of a real program to test against. If it is not
// installed the test is skipped, or fails where ARDSIGN_TEST_PEERS is set.
func Peer(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		lacks(tb, name+" is not installed")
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
// checkout and not in it. If it is absent the test is skipped, or fails where
// ARDSIGN_TEST_PEERS is set.
func Shared(tb testing.TB, name string) string {
	tb.Helper()
	dir := filepath.Join(Root(tb), "..", "shared", name)
	if _, err := os.Stat(dir); err != nil {
		lacks(tb, "the folder shared/"+name+" is not beside the checkout")
	}
	return dir
}

func lacks(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("ARDSIGN_TEST_PEERS") != "" {
		tb.Fatal(reason)
	}
	tb.Skip(reason)
}

// Glob returns the files that match pattern, and fails the test if there is none.
func Glob(tb testing.TB, pattern string) []string {
	tb.Helper()
	paths, err := filepath.Glob(pattern)
	check(tb, err)
	if len(paths) == 0 {
		tb.Fatal("no file matches " + pattern)
	}
	return paths
}

// A ScratchHome runs a package's tests with a home of their own, since the commands keep a state there.
type ScratchHome struct{ *testing.M }

// Run is [testing.M.Run].
func (m ScratchHome) Run() int {
	dir, err := os.MkdirTemp("", "home")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	// The go command keeps its own home.
	for _, name := range []string{"GOENV", "GOCACHE", "GOPATH"} {
		value, _ := exec.Command("go", "env", name).Output()
		_ = os.Setenv(name, strings.TrimSpace(string(value)))
	}
	_ = os.Setenv("HOME", dir)
	_ = os.Unsetenv("XDG_CONFIG_HOME")
	return m.M.Run()
}
