package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/ardsign/ardsign/internal/base/atomicfile"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/format/identity"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
)

const fileVersion = 1

type file struct {
	Version   int    `json:"version"`
	Snapshots []Mark `json:"snapshots"`
}

// Open returns the State that is kept at path. The file need not exist yet.
func Open(path string) (*State, error) {
	st := &State{path: path}
	return st, st.Load()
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
	marks, err := parse(data)
	if err != nil {
		// A fresh start would let every old release in again.
		return problem.BadInput.Errorf("%s: not a state file of snapshots: %w", st.path, err).
			WithHint("restore it, and keep it apart from a monitor's; without it, rollbacks go unseen")
	}

	st.byPublisher, st.byURL, st.stored = nil, nil, data
	for _, m := range marks {
		st.put(m)
	}
	for _, o := range st.unsaved {
		for _, m := range st.marksAfter(o) {
			st.put(m)
		}
	}
	return nil
}

func parse(data []byte) ([]Mark, error) {
	doc, err := jsondoc.Parse(data)
	if err != nil {
		return nil, err
	}
	if version := doc.Root.Get("version"); version != jsondoc.Int(fileVersion) {
		return nil, fmt.Errorf("/version: is %s, and this release reads %d", cmp.Or(version, "missing"), fileVersion)
	}
	if list := doc.Root.Get("snapshots"); !list.IsArray() {
		return nil, fmt.Errorf("/snapshots: must be an array, but is %s", list.Kind())
	}
	var f file
	if err := json.Unmarshal([]byte(doc.Root), &f, json.RejectUnknownMembers(true)); err != nil {
		return nil, err
	}
	seen := map[[2]string]bool{}
	for i, m := range f.Snapshots {
		if err := m.check(); err != nil {
			return nil, fmt.Errorf("/snapshots/%d: %w", i, err)
		}
		key := [2]string{m.Publisher, m.URL}
		if seen[key] {
			return nil, fmt.Errorf("/snapshots/%d: repeats the publisher and url of another", i)
		}
		seen[key] = true
	}
	return f.Snapshots, nil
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
	if !st.needsSaving() {
		return nil
	}
	unlock, err := atomicfile.Lock(ctx, st.path)
	if err != nil {
		return err
	}
	defer unlock()

	st.mu.Lock()
	defer st.mu.Unlock()
	if err := st.load(); err != nil {
		return err
	}
	data, err := st.marshal()
	if err != nil {
		return err
	}
	if !bytes.Equal(data, st.stored) {
		if err := atomicfile.Replace(st.path, st.stored, data); err != nil {
			return err
		}
	}
	st.stored, st.unsaved = data, nil
	return nil
}

func (st *State) needsSaving() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.path != "" && (st.stored == nil || len(st.unsaved) > 0)
}

func (st *State) marshal() ([]byte, error) {
	f := file{Version: fileVersion}
	for _, marks := range st.byURL {
		for _, m := range marks {
			f.Snapshots = append(f.Snapshots, *m)
		}
	}
	slices.SortFunc(f.Snapshots, func(a, b Mark) int {
		return cmp.Or(cmp.Compare(a.Publisher, b.Publisher), cmp.Compare(a.URL, b.URL))
	})
	data, err := jsondoc.Pretty(f)
	if int64(len(data)) > limit.State.Max {
		return nil, fmt.Errorf("%s: %w", st.path, limit.State.Exceeded())
	}
	return data, err
}
