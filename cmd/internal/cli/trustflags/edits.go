package trustflags

import (
	"context"
	"os"
	"slices"
	"time"
)

// pollInterval is how often the policy and the lock are looked at. Polling works
// on every file system, and through the links by which Kubernetes swaps a ConfigMap.
const pollInterval = 250 * time.Millisecond

// Edits notices when the policy or the lock has been edited.
type Edits struct {
	paths []string
	// loaded is how the files were when they were last read, and seen how they
	// were at the last poll. A missing file is nil.
	loaded, seen []os.FileInfo
}

// WatchEdits returns the edits from now on. Call it before the files are read, so that none is missed.
func (f *Flags) WatchEdits() *Edits {
	w := &Edits{paths: []string{f.Policy, f.Lock}}
	w.seen = w.stat()
	w.loaded = w.seen
	return w
}

// Follow calls reload after each edit and each signal, until ctx ends.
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

// poll reports whether the files were edited, and have been still since the
// last poll. Half of a policy may be a valid one that lacks its deny rules.
func (w *Edits) poll() bool {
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
