package trustflags

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ardsign/ardsign/cmd/internal/watch"
	"github.com/ardsign/ardsign/gate"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/policy"
)

// pollInterval is how often the policy and the lock are looked at. Polling works
// on every file system, and through the links by which Kubernetes swaps a ConfigMap.
const pollInterval = 250 * time.Millisecond

// Edits notices when the policy, the lock or the state has been edited, and when a new policy or lock is published.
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
	// mustRead says that the files have been edited, or could not be read the last time.
	mustRead bool

	refresh   time.Duration
	published published
	// inForce is the release that the rules in force were made of, and told the one that Read last told of.
	inForce, told release
}

// WatchEdits returns the edits from now on, and the releases at each refresh. Call it before
// [Flags.Options], which then denies everything where it would fail for want of a published policy or lock.
func (f *Flags) WatchEdits(refresh time.Duration) *Edits {
	f.edits = f.watch(slices.DeleteFunc([]string{f.Policy, f.Lock}, identity.IsURN)...)
	f.edits.refresh = refresh
	return f.edits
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

// NoRules names the one rule of the policy that stands for the lack of a policy or a lock.
const NoRules = "policy-or-lock-unreadable"

// denyAll returns a policy that tells each client why it denies everything.
func denyAll(why error) *policy.Policy {
	const format = "{version: 1, rules: [{}], deny: [{name: %s, description: %+q}]}"
	description := text.Safe(text.Shorten(problem.Describe(why), 1000))
	rules, _ := policy.Parse(fmt.Appendf(nil, format, NoRules, description))
	return cmp.Or(rules, new(policy.Policy)) // which denies everything too
}

// start returns the first rules. Only a file that cannot be read is an error, since a release may yet appear.
func (w *Edits) start(
	ctx context.Context, opts gate.Options, warn func(string),
) (_ *policy.Policy, _ *policy.Lock, err error) {
	if w.published, err = w.flags.lookUp(ctx, opts, w.refresh, warn); err != nil {
		return nil, nil, err
	}
	w.inForce = w.published.current()
	w.told = release{digests: w.inForce.digests}
	if w.inForce.err != nil {
		return denyAll(w.inForce.err), nil, nil
	}
	return w.flags.readRules(nil, w.inForce)
}

// Read returns the policy and the lock to put in force, for the function that [Edits.Follow] calls.
// With no policy, the last stays in force. The error says what is wrong, with or without a policy.
// If it wraps [watch.ErrNoRules], the policy in force denies everything.
func (w *Edits) Read() (rules *policy.Policy, lock *policy.Lock, err error) {
	if w.mustRead {
		w.holdPublisherToLock()
	}
	current := w.published.current()
	w.told = current
	isNew := current.digests != w.inForce.digests || problem.KindOf(current.err) != problem.KindOf(w.inForce.err)
	if current.err != nil {
		if isNew {
			w.inForce, rules = current, denyAll(current.err)
		}
		return rules, nil, fmt.Errorf("%w: %w", watch.ErrNoRules, current.err)
	}
	if isNew || w.mustRead {
		rules, lock, err = w.flags.readRules(nil, current)
		w.inForce, w.mustRead = current, err != nil
	}
	if err != nil {
		// The published half of the last rules may have been withdrawn, and must not outlast its successor.
		w.isGraceOver = w.isGraceOver || isNew
		return w.withoutFiles(err)
	}
	w.graceEnd, w.isGraceOver = time.Time{}, false
	if current.doubt != "" {
		err = w.inGrace(errors.New(current.doubt))
	}
	return rules, lock, err
}

// holdPublisherToLock passes an edited lock on. If that fails, so does the read of the rules that follows.
func (w *Edits) holdPublisherToLock() {
	if lock, _ := w.flags.lockOnPublisher(); lock != nil {
		_ = w.published[0].UseLock(lock)
	}
}

// withoutFiles leaves the last rules in force. But the edit that spoiled a
// file may have been a denial, so after the grace it returns a policy that denies everything.
func (w *Edits) withoutFiles(why error) (*policy.Policy, *policy.Lock, error) {
	if w.isGraceOver {
		return denyAll(why), nil, fmt.Errorf("%w, since the grace is over: %w", watch.ErrNoRules, why)
	}
	if w.graceEnd.IsZero() {
		w.graceEnd = time.Now().Round(0).Add(w.flags.Grace)
	}
	return nil, nil, w.inGrace(why)
}

func (w *Edits) inGrace(why error) error {
	return fmt.Errorf("the last policy and lock stay in force for %s: %w", text.Duration(w.flags.Grace), why)
}

// Follow calls reload after each edit and each signal, at the end of a grace, and
// whenever there is news of a published policy or lock, until ctx ends.
func (w *Edits) Follow(ctx context.Context, signals <-chan os.Signal, reload func()) {
	var running sync.WaitGroup
	defer running.Wait() // a refresh may be saving the state file
	for _, settings := range w.published {
		running.Go(func() { settings.Run(ctx) })
	}
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			w.loaded, w.mustRead = w.stat(), true
			reload()
		case <-ticker.C:
			isEdited := w.poll()
			w.mustRead = w.mustRead || isEdited
			// A release waits for a file that is being written.
			if isEdited || slices.EqualFunc(w.loaded, w.seen, isUnchanged) && w.HasNews() {
				reload()
			}
		}
	}
}

// HasNews reports whether [Edits.Read] has something to tell of a published policy or lock.
func (w *Edits) HasNews() bool {
	now := w.published.current()
	return now.digests != w.told.digests || now.doubt != w.told.doubt || fmt.Sprint(now.err) != fmt.Sprint(w.told.err)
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
