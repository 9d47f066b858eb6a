package trustflags

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/policy"
)

// pollInterval is how often the policy and the lock are looked at. Polling works
// on every file system, and through the links by which Kubernetes swaps a ConfigMap.
const pollInterval = 250 * time.Millisecond

// Edits notices when the policy, the lock or the state has been edited.
type Edits struct {
	flags *Flags
	paths []string
	// graceEnd is when the last rules stop standing in for files that cannot be read, or zero.
	// isGraceOver says that it has come.
	graceEnd    time.Time
	isGraceOver bool
	// loaded is how the files were when they were last read, and seen how they
	// were at the last poll. A missing file is nil.
	loaded, seen []os.FileInfo
}

// WatchEdits returns the edits from now on. Call it before the files are read, so that none is missed.
func (f *Flags) WatchEdits() *Edits {
	return f.watch(f.Policy, f.Lock)
}

// WatchState returns the edits of the state from now on, by this process and by others.
func (f *Flags) WatchState() *Edits {
	path, _ := StatePath(f.State) // with no file, there are none
	return f.watch(path)
}

func (f *Flags) watch(paths ...string) *Edits {
	w := &Edits{flags: f, paths: paths}
	w.seen = w.stat()
	w.loaded = w.seen
	return w
}

// denyAll stands in for rules that have been unreadable for the whole grace.
const denyAll = "{version: 1, rules: [{}], deny: [{name: policy-or-lock-unreadable}]}"

// Read reads the policy and the lock, for the function that [Edits.Follow] calls. With an
// error it returns no policy, and the last stays in force. But the edit that spoiled a
// file may have been a denial, so after the grace it returns one that denies everything.
func (w *Edits) Read() (*policy.Policy, *policy.Lock, error) {
	rules, lock, err := w.flags.readPolicy(nil)
	if err == nil {
		w.graceEnd, w.isGraceOver = time.Time{}, false
		return rules, lock, nil
	}
	if w.isGraceOver {
		rules, _ = policy.Parse([]byte(denyAll)) // a test has it parsed
		return rules, nil, fmt.Errorf("everything is denied, since the grace is over: %w", err)
	}
	if w.graceEnd.IsZero() {
		w.graceEnd = time.Now().Round(0).Add(w.flags.Grace)
	}
	return nil, nil, fmt.Errorf("the last policy and lock stay in force for %s: %w", text.Duration(w.flags.Grace), err)
}

// Follow calls reload after each edit and each signal, and at the end of a grace, until ctx ends.
func (w *Edits) Follow(ctx context.Context, signals <-chan os.Signal, reload func()) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			w.loaded = w.stat()
			reload()
		case <-ticker.C:
			if w.poll() {
				reload()
			}
		}
	}
}

// poll reports whether a grace has ended, or the files were edited and have been still
// since the last poll. Half of a policy may be a valid one that lacks its deny rules.
func (w *Edits) poll() bool {
	if !w.graceEnd.IsZero() && !w.isGraceOver && time.Now().After(w.graceEnd) {
		w.isGraceOver = true
		return true
	}
	before := w.seen
	w.seen = w.stat()
	if !slices.EqualFunc(before, w.seen, isUnchanged) || slices.EqualFunc(w.loaded, w.seen, isUnchanged) {
		return false
	}
	w.loaded = w.seen
	return true
}

func (w *Edits) stat() []os.FileInfo {
	infos := make([]os.FileInfo, len(w.paths))
	for i, path := range w.paths {
		infos[i], _ = os.Stat(path) // the reload will say what is wrong
	}
	return infos
}

func isUnchanged(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) && a.Size() == b.Size() && a.Mode() == b.Mode()
}
