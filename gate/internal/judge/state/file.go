package state

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// fileVersion is the version that is written. Version 1 has only "snapshots", and their URLs have their queries.
const fileVersion = 2

type file struct {
	Version int `json:"version"`
	// ID tells an edit of the file, as by Forget, from another file in its place.
	ID        string  `json:"id,omitempty"`
	Sites     []*site `json:"publishers,omitempty"`
	Snapshots []Mark  `json:"snapshots"`
}

// errDamaged is wrapped by the error for a file that cannot be read as a state.
var errDamaged = errors.New("not a state file of snapshots")

// lockTimeout bounds the wait for another process's hold on a file.
const lockTimeout = time.Minute

// Open returns the State that is kept at path. The file need not exist yet.
func Open(path string) (*State, error) {
	st := &State{path: path}
	return st, st.Load()
}

// OpenIfWritable is [Open] for a file that nobody asked for. It makes the file's
// folder. While that cannot be written, the State remembers in memory, and tells onUnwritable why.
func OpenIfWritable(path string, onUnwritable func(error)) (*State, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		onUnwritable(err)
		return new(State), nil
	}
	st := &State{path: path, onUnwritable: onUnwritable}
	return st, st.Load()
}

// Copy returns a State that knows what st and its file know, and saves nothing.
func (st *State) Copy() (*State, error) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if err := st.load(); err != nil {
		return nil, err
	}
	copied := new(State)
	copied.replace(st.contents())
	return copied, nil
}

// Load takes in what other processes have saved since the file was last read.
func (st *State) Load() error {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.load()
}

func (st *State) load() error {
	if st.path == "" {
		return nil
	}
	data, err := limit.State.ReadFile(st.path)
	if errors.Is(err, fs.ErrNotExist) {
		// A process that is running forgets nothing, even if its file is removed.
		st.stored = nil
		return nil
	}
	if err != nil {
		return err
	}
	if st.stored != nil && bytes.Equal(data, st.stored) {
		return nil
	}
	f, err := parse(data)
	if err != nil {
		// A fresh start would let every old release, and any key, in again.
		return problem.BadInput.Errorf("%s: %w: %w", st.path, errDamaged, err).
			WithHint("restore it from a backup; or run ardsign forget --state %s, "+
				"which sets it aside, so that every publisher is a first visit again", st.path)
	}

	if st.id != "" && f.ID != st.id {
		known := st.contents()
		st.unsaved = []func(){func() { st.restore(known) }}
	}
	st.stored, st.id = data, f.ID
	st.replace(f)
	for _, apply := range st.unsaved {
		apply()
	}
	return nil
}

// replace makes f all that st knows.
func (st *State) replace(f file) {
	st.byPublisher, st.byURL, st.sites = nil, nil, nil
	for _, s := range f.Sites {
		st.putSite(s)
	}
	for _, m := range f.Snapshots {
		st.put(m)
		st.putSite(new(st.siteOf(origin.Site(m.Publisher))))
	}
}

// restore puts back what was known before the file was removed and begun anew.
// The new file's first visits may have met a thief.
func (st *State) restore(known file) {
	for _, s := range known.Sites {
		st.putSite(s)
	}
	for _, m := range known.Snapshots {
		st.put(m)
	}
}

// contents returns all that st knows.
func (st *State) contents() file {
	f := file{Version: fileVersion, ID: st.id, Sites: slices.Collect(maps.Values(st.sites))}
	for _, marks := range st.byURL {
		for _, m := range marks {
			f.Snapshots = append(f.Snapshots, *m)
		}
	}
	slices.SortFunc(f.Sites, func(a, b *site) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(f.Snapshots, func(a, b Mark) int {
		return cmp.Or(cmp.Compare(a.Publisher, b.Publisher), cmp.Compare(a.URL, b.URL))
	})
	return f
}

func parse(data []byte) (f file, err error) {
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return f, err
	}
	if version := doc.Root.Get("version"); version != jsondoc.Int(1) && version != jsondoc.Int(fileVersion) {
		return f, fmt.Errorf("/version: is %s, and this release reads 1 and %d", cmp.Or(version, "missing"), fileVersion)
	}
	if list := doc.Root.Get("snapshots"); !list.IsArray() {
		return f, fmt.Errorf("/snapshots: must be an array, but is %s", list.Kind())
	}
	if err := json.Unmarshal([]byte(doc.Root), &f, json.RejectUnknownMembers(true)); err != nil {
		return f, err
	}
	if f.Version == 1 {
		for i, m := range f.Snapshots {
			f.Snapshots[i].URL = hashQuery(m.URL)
		}
	}
	if err := f.check(); err != nil {
		return f, err
	}
	for _, s := range f.Sites {
		s.adoptTools()
	}
	return f, nil
}

func (f file) check() error {
	seen := map[[2]string]bool{}
	for i, s := range f.Sites {
		if s == nil || seen[[2]string{s.Name}] {
			return fmt.Errorf(`/publishers/%d: must have a "publisher" of its own`, i)
		}
		seen[[2]string{s.Name}] = true
	}
	for i, m := range f.Snapshots {
		if err := m.check(); err != nil {
			return fmt.Errorf("/snapshots/%d: %w", i, err)
		}
		key := [2]string{m.Publisher, m.URL}
		if seen[key] {
			return fmt.Errorf("/snapshots/%d: repeats the publisher and url of another", i)
		}
		seen[key] = true
	}
	return nil
}

func (m Mark) check() error {
	if !identity.IsDomain(m.Publisher) || m.URL == "" || m.IssuedAt.IsZero() {
		return errors.New(`must have a "publisher", a "url" and an "issuedAt"`)
	}
	for _, w := range m.Withdrawn {
		if w.Identifier == "" {
			return errors.New(`a withdrawal has no "identifier"`)
		}
	}
	return nil
}

// Save adds what was recorded to the file, and keeps what others added meanwhile.
func (st *State) Save(ctx context.Context) error {
	st.mu.Lock()
	st.trim()
	needsSaving := st.path != "" && (st.stored == nil || len(st.unsaved) > 0)
	st.mu.Unlock()
	if !needsSaving {
		return nil
	}
	return st.edit(ctx, func() error { return nil })
}

// edit reads the file under its lock, calls change with st.mu held, and saves
// the result. It goes on even if time has run out for the rest of the run.
func (st *State) edit(ctx context.Context, change func() error) error {
	isLocked := false
	if st.path != "" {
		unlock, err := lockFile(ctx, st.path)
		if isLocked = err == nil; isLocked {
			defer unlock()
		} else if !st.tolerates(err) {
			return err
		}
	}

	st.mu.Lock()
	defer st.mu.Unlock()
	if err := st.load(); err != nil {
		return err
	}
	unsaved, sites := st.unsaved, maps.Clone(st.sites)
	if err := change(); err != nil {
		return err
	}
	if !isLocked || st.stored != nil && len(st.unsaved) == 0 {
		return nil
	}
	if err := st.write(); err != nil && !st.tolerates(err) {
		st.unsaved, st.sites = unsaved, sites // a tool list that its caller was not given must not be held
		return fmt.Errorf("the state was not saved: %w", err)
	}
	return nil
}

func lockFile(ctx context.Context, path string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lockTimeout)
	defer cancel()
	unlock, err = atomicfile.Lock(ctx, path)
	if err != nil {
		return nil, fmt.Errorf("the state was not saved: %w", err)
	}
	return unlock, nil
}

// tolerates reports whether err says that the folder is not ours to write, and st may do without it.
func (st *State) tolerates(err error) bool {
	isUnwritable := errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrNotExist)
	if st.onUnwritable == nil || !isUnwritable {
		return false
	}
	st.onUnwritable(err)
	return true
}

func (st *State) write() error {
	st.id, st.hasGrown = cmp.Or(st.id, rand.Text()), true
	st.trim()
	data, err := jsondoc.Pretty(st.contents())
	if err != nil {
		return err
	}
	if int64(len(data)) > limit.State.Max {
		return fmt.Errorf("%s: %w", st.path, limit.State.Exceeded())
	}
	if !bytes.Equal(data, st.stored) {
		// Much of it is a stranger's text, which must never make the file one that is damaged.
		if _, err := parse(data); err != nil {
			return err
		}
		if err := atomicfile.Replace(st.path, st.stored, data); err != nil {
			return err
		}
	}
	st.stored, st.unsaved = data, nil
	return nil
}
