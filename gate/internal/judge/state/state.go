// Package state remembers the newest snapshot of each manifest, and what that
// snapshot withdraws. A signature says that a manifest was once its
// publisher's word; only memory can say that it no longer is.
package state

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/claims"
)

// A Sighting is a manifest as it was met. Its URLs are spelled by [Key].
type Sighting struct {
	// Publisher is the domain that signed the snapshot or, if none did, that the manifest claims as its host.
	Publisher string
	// IssuedAt is that of a verified snapshot, and zero without one.
	IssuedAt time.Time
	Digest   catalog.Digest
	// Name is the URL that the manifest gives itself, or "".
	Name string
	// Places are the URLs that it stood for: where it was served.
	Places    []string
	Withdrawn []claims.Withdrawal
}

// A Mark is the newest snapshot of one publisher that named a URL, or was served at it.
type Mark struct {
	Publisher string         `json:"publisher"`
	URL       string         `json:"url"`
	IssuedAt  time.Time      `json:"issuedAt"`
	Digest    catalog.Digest `json:"digest"`
	Named     bool           `json:"named,omitzero"`
	Served    bool           `json:"served,omitzero"`
	// Withdrawn is the list of the manifest that belongs at URL. Another of the
	// publisher's manifests that is served there leaves it as it is.
	Withdrawn []claims.Withdrawal `json:"withdrawn,omitempty"`
}

// A State is safe for concurrent use. The zero value remembers in memory only.
type State struct {
	path string

	mu          sync.Mutex
	byPublisher map[string]map[string]*Mark
	byURL       map[string][]*Mark
	// stored is the file as it was last read or written, and unsaved is what it lacks.
	stored  []byte
	unsaved []Sighting
}

// Newer returns the mark that shows s to be a rollback, if there is one.
func (st *State) Newer(s Sighting) (Mark, bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, url := range s.urls() {
		if m := st.byPublisher[s.Publisher][url]; m != nil && m.IssuedAt.After(s.IssuedAt) {
			return *m, true
		}
	}
	for _, place := range s.Places {
		// Whoever served a site before cannot lock its owner out.
		if !s.IssuedAt.IsZero() && IsOnSite(place, s.Publisher) {
			continue
		}
		// A manifest that merely names a stranger's URL says nothing of what belongs there.
		for _, m := range st.byURL[place] {
			if m.Publisher != s.Publisher && (m.Served || IsOnSite(place, m.Publisher)) {
				return *m, true
			}
		}
	}
	return Mark{}, false
}

func (s Sighting) urls() []string {
	if s.Name == "" || slices.Contains(s.Places, s.Name) {
		return s.Places
	}
	return append([]string{s.Name}, s.Places...)
}

// Record remembers a verified snapshot, wherever it is the newest.
func (st *State) Record(s Sighting) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	marks := st.marksAfter(s)
	if len(marks) == 0 {
		return nil
	}
	// One publisher must not be able to grow the file until it cannot be read.
	if st.sizeWith(s.Publisher, marks) > limit.PublisherState.Max {
		return limit.PublisherState.Exceeded()
	}
	for _, m := range marks {
		st.put(m)
	}
	if st.path != "" {
		st.unsaved = append(st.unsaved, s)
	}
	return nil
}

// marksAfter returns the marks that s changes.
func (st *State) marksAfter(s Sighting) []Mark {
	var changed []Mark
	for _, url := range s.urls() {
		old := Mark{Publisher: s.Publisher, URL: url}
		if m := st.byPublisher[s.Publisher][url]; m != nil {
			old = *m
		}
		if old.IssuedAt.After(s.IssuedAt) {
			continue
		}
		m := old.after(s)
		isSame := m.IssuedAt.Equal(old.IssuedAt) && m.Named == old.Named && m.Served == old.Served
		if !isSame || !slices.Equal(m.Withdrawn, old.Withdrawn) {
			changed = append(changed, m)
		}
	}
	return changed
}

// after returns the mark as s leaves it. s is no older than the mark.
func (m Mark) after(s Sighting) Mark {
	isNamed, isNewer := s.Name == m.URL, s.IssuedAt.After(m.IssuedAt)
	switch {
	case s.Name != "" && !isNamed:
		// Another manifest is served here. Its list stands under its own name.
	case isNewer && (isNamed || !m.Named):
		m.Withdrawn = s.Withdrawn
	default:
		// Nothing shows that s replaces the manifest that made the list, so it undoes none of it.
		m.Withdrawn = union(m.Withdrawn, s.Withdrawn)
	}
	if isNewer {
		m.IssuedAt, m.Digest = s.IssuedAt.UTC(), s.Digest
	}
	m.Named = m.Named || isNamed
	m.Served = m.Served || slices.Contains(s.Places, m.URL)
	return m
}

func union(old, more []claims.Withdrawal) []claims.Withdrawal {
	listed := make(map[claims.Withdrawal]bool, len(old))
	for _, w := range old {
		listed[w] = true
	}
	all := slices.Clone(old)
	for _, w := range more {
		if !listed[w] {
			all = append(all, w)
		}
	}
	return all
}

// sizeWith returns about how many bytes a publisher takes, once these marks are put.
func (st *State) sizeWith(publisher string, marks []Mark) int64 {
	const markOverhead, withdrawalOverhead = 300, 120
	all := map[string]*Mark{}
	maps.Copy(all, st.byPublisher[publisher])
	for _, m := range marks {
		all[m.URL] = &m
	}
	size := 0
	for _, m := range all {
		size += markOverhead + len(m.URL)
		for _, w := range m.Withdrawn {
			size += withdrawalOverhead + len(w.Identifier) + len(w.Version) + len(w.Reason) + len(w.Time)
		}
	}
	return int64(size)
}

func (st *State) put(m Mark) {
	if old := st.byPublisher[m.Publisher][m.URL]; old != nil {
		*old = m
		return
	}
	if st.byPublisher == nil {
		st.byPublisher, st.byURL = map[string]map[string]*Mark{}, map[string][]*Mark{}
	}
	if st.byPublisher[m.Publisher] == nil {
		st.byPublisher[m.Publisher] = map[string]*Mark{}
	}
	st.byPublisher[m.Publisher][m.URL] = &m
	st.byURL[m.URL] = append(st.byURL[m.URL], &m)
}

// Withdrawn returns what the newest snapshots of a publisher withdraw.
func (st *State) Withdrawn(publisher string) []claims.Withdrawal {
	st.mu.Lock()
	defer st.mu.Unlock()
	marks := st.byPublisher[publisher]
	var all []claims.Withdrawal
	for _, url := range slices.Sorted(maps.Keys(marks)) {
		all = append(all, marks[url].Withdrawn...)
	}
	return all
}
