package ledger

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/test/testledger"
)

const smallDiskEnv = "ARDSIGN_TEST_SMALL_DISK"

// TestFullDisk runs itself again in a mount namespace of its own, where it has a
// small tmpfs. It frees one page at a time, so each write in turn is the one that fails.
func TestFullDisk(t *testing.T) {
	disk := os.Getenv(smallDiskEnv)
	if disk == "" {
		runWithSmallDisk(t)
		return
	}
	if err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=1m"); err != nil {
		t.Skipf("no tmpfs: %v", err)
	}
	w := newWorldIn(t, filepath.Join(disk, "log"))
	w.run(0)
	ballast := filepath.Join(disk, "ballast")
	if os.WriteFile(ballast, make([]byte, 2<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}
	failures := 0
	for ; ; failures++ {
		l := w.open()
		l.awaitTimeout = shortPatience
		unready := l.Ready(t.Context())
		_, err := w.try(l, w.release(1))
		if must(t, l.Close()); err == nil {
			break
		}
		wantError(t, err, problem.Unavailable, "cannot be written", "not full")
		wantError(t, unready, problem.Unavailable, "cannot be written")
		testledger.Check(t, w.dir, l.policy)
		info, err := os.Stat(ballast)
		must(t, err)
		must(t, os.Truncate(ballast, info.Size()-int64(os.Getpagesize())))
	}
	if w.check(2); failures < 3 {
		t.Errorf("only %d writes failed", failures)
	}
}

func runWithSmallDisk(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFullDisk$", "-test.v")
	cmd.Env = append(os.Environ(), smallDiskEnv+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || strings.Contains(string(output), "--- SKIP") {
		t.Skipf("this system gives a test no file system of its own: %v\n%s", err, output)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
