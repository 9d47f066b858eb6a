package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/policy"
)

// PinOptions say what [Pin] approves, and where it records that.
type PinOptions struct {
	policy.PinOptions
	// Path is the lock file, which is made if it does not exist. It is required.
	Path string
	// Check leaves the file, and [Options.State], as they are. The result says what would change.
	Check bool

	// Entries and Cards, if either is set, narrow the choice to the entries with
	// these identifiers, and to MCP and A2A cards. A domain's entries that bear
	// another publisher's name are approved only if they are in Entries.
	Entries []string
	Cards   bool

	// Tools also approves the tool list that each MCP server gives now. Only
	// servers whose entries are being approved are contacted.
	Tools bool
	// Credentials holds, by identifier, the way to a client that is authorized
	// at that server's endpoint. The one under "" is for a run whose servers
	// share one origin. If an endpoint has moved to another origin since its
	// tools were approved, none is used without Force.
	Credentials map[string]func(endpoint string) *http.Client
}

// A PinResult says what [Pin] changed or, with [PinOptions.Check], would change.
type PinResult struct {
	// Sources are in the order given.
	Sources  []PinnedSource
	Warnings []string
}

// A PinnedSource is the result for one source. If its Err is set, nothing of it was approved.
type PinnedSource struct {
	Name string
	policy.Changes
	// Skipped lists the entries that this source cannot speak for.
	Skipped []SkippedEntry
	// Unread says why some of its manifests were not read. Nothing of it is then pruned.
	Unread []error
}

// A SkippedEntry is listed by a source, and was not approved.
type SkippedEntry struct {
	Identifier string `json:"identifier"`
	Message    string `json:"message"`
}

// Pin approves what sources list now, and records it in a lock file. It makes
// the checks of opts, apart from Policy and Lock, which it does not use.
//
// Each source is approved whole or not at all, and one that fails does not stop
// the rest: see [PinnedSource]. Pin itself fails if no source can be read, and
// then, as with any of its errors, the file is as it was.
//
// Several processes may pin to one file at once, and an edit that is made while
// Pin waits for the network is kept.
func Pin(ctx context.Context, opts Options, pin PinOptions, sources ...Source) (*PinResult, error) {
	if pin.Path == "" {
		return nil, errors.New("pinning needs the path of a lock file")
	}
	// A damaged file should not cost a wait for every source first.
	file, err := readLockFile(pin.Path)
	if err != nil {
		return nil, err
	}

	picker := newPicker(pin, file.lock)
	j, err := picker.newJudge(opts)
	if err != nil {
		return nil, err
	}
	report, err := run(ctx, j, sources)
	if err != nil {
		return nil, err
	}
	result := &PinResult{Warnings: report.Warnings}
	listings := picker.listings(report, result)
	if pin.Tools {
		reader := &toolReader{PinOptions: pin, client: opts.Verify.HTTPClient, result: result}
		if err := reader.read(ctx, file, listings); err != nil {
			return nil, err
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	if pin.Check {
		err = result.approve(file.lock, pin, listings)
	} else {
		err = result.record(ctx, file, pin, listings)
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

// record approves the listings in the file as it is by now. The file is locked
// only for this step, so that no other writer waits for our network.
func (r *PinResult) record(ctx context.Context, file *lockFile, pin PinOptions, listings []policy.Listing) error {
	unlock, err := atomicfile.Lock(ctx, pin.Path)
	if err != nil {
		return err
	}
	defer unlock()
	if atomicfile.Holds(pin.Path, file.data) != nil {
		file, err = readLockFile(pin.Path)
		if err != nil {
			return err
		}
	}

	if err := r.approve(file.lock, pin, listings); err != nil {
		return err
	}
	if !slices.ContainsFunc(r.Sources, PinnedSource.approvesAny) {
		return nil
	}
	data, err := file.lock.Marshal()
	if err != nil {
		return fmt.Errorf("%s: %w", pin.Path, err)
	}
	if bytes.Equal(data, file.data) || !slices.ContainsFunc(r.Sources, PinnedSource.Differs) && file.meansTheSame(data) {
		return nil
	}
	// An editor takes no lock, so this checks once more.
	return atomicfile.Replace(pin.Path, file.data, data)
}

func (s PinnedSource) approvesAny() bool { return s.Err == nil && len(s.Entries) > 0 }

// approve changes lock, and notes each source's changes.
func (r *PinResult) approve(lock *policy.Lock, pin PinOptions, listings []policy.Listing) error {
	missing := map[string]bool{}
	for _, identifier := range pin.Entries {
		missing[identifier] = true
	}
	// With a choice of entries, it is no difference that some other is gone.
	beside := func(e policy.EntryChange) bool {
		isNarrowed := len(pin.Entries) > 0 && !pin.Cards
		return isNarrowed && e.Kind == policy.PinUnlisted && !slices.Contains(pin.Entries, e.Identifier)
	}

	for i, changes := range lock.Pin(pin.PinOptions, listings...) {
		source := &r.Sources[i]
		if source.Err != nil {
			continue // it has no manifest
		}
		source.Changes = changes
		source.Entries = slices.DeleteFunc(source.Entries, beside)
		for _, e := range source.Entries {
			delete(missing, e.Identifier)
		}
	}

	for _, identifier := range pin.Entries {
		if missing[identifier] {
			if err := r.lack(identifier); err != nil {
				return err
			}
		}
	}
	return nil
}

// lack fails for an entry that was asked for and not found, unless a source that is down may have it.
func (r *PinResult) lack(identifier string) error {
	var unread error
	for _, s := range r.Sources {
		if s.Err != nil && len(s.Entries) == 0 {
			r.Warnings = append(r.Warnings, "no source that could be read lists "+identifier)
			return nil
		}
		if len(s.Unread) > 0 {
			unread = s.Unread[0]
		}
	}
	if unread != nil {
		return fmt.Errorf("there is no entry %s to pin, but it may lie in what was not read: %w", identifier, unread)
	}
	return problem.BadInput.Errorf("there is no entry %s to pin", identifier).
		WithHint("ardsign verify lists the entries; for a nested manifest, pin those in it")
}

// A lockFile is a lock, and the bytes that it was read from.
type lockFile struct {
	// data is nil if there is no file.
	data []byte
	lock *policy.Lock
}

func readLockFile(path string) (*lockFile, error) {
	data, err := limit.Lock.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &lockFile{lock: &policy.Lock{}}, nil
	}
	if err != nil {
		return nil, err
	}
	lock, err := policy.ParseLock(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &lockFile{data: data, lock: lock}, nil
}

// copyOfLock returns a lock to try changes on.
func (f *lockFile) copyOfLock() (*policy.Lock, error) {
	if f.data == nil {
		return &policy.Lock{}, nil
	}
	return policy.ParseLock(f.data)
}

// meansTheSame reports whether data differs from the file only in layout, which is no reason to write.
func (f *lockFile) meansTheSame(data []byte) bool {
	lock, err := f.copyOfLock()
	if err != nil {
		return false
	}
	same, err := lock.Marshal()
	return err == nil && bytes.Equal(same, data)
}
