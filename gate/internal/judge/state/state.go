// Package state is what a consumer remembers. A signature says that a manifest
// was once its publisher's word; only memory can say that it no longer is, or
// that the publisher's site has changed hands.
//
//	state.go     the newest snapshot of each manifest, and what it withdraws
//	site.go      each publisher's keys
//	servers.go   what each server was on first use
//	file.go      the file that processes share
//	evidence.go  the last good evidence, in a folder beside that file
//	leaves.go    the leaves of each log that was read, in that folder too
//	forget.go    dropping a publisher
//	excerpt.go   the part that a recorded run rests on
package state

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/claims"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/log/series"
)

// An Observation is a manifest as it was read. Its URLs are spelled by [Key].
type Observation struct {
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
	// Signer is the key of the snapshot and the log that it names, if those are to be remembered.
	Signer Signer
	// ProvenBy is the log that vouched for that key, or "".
	ProvenBy string
	// Unproven holds keys that were taken on the site's word alone, and must not outlast its first log.
	Unproven []string
	// IsNamed says that the user named the publisher, which is then remembered for good.
	IsNamed bool
	// IgnoresTwin compares it only with the snapshots of its own name, and not of the site's other.
	IgnoresTwin bool
}

// A Mark is the newest snapshot of one publisher that named a URL, or was served at it.
type Mark struct {
	Publisher string         `json:"publisher"`
	URL       string         `json:"url"`
	IssuedAt  time.Time      `json:"issuedAt"`
	Digest    catalog.Digest `json:"digest"`
	Key       string         `json:"key,omitempty"`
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
	sites       map[string]*site
	// stored is the file as it was last read or written. unsaved holds the changes
	// that it lacks, which are made again whenever another process has replaced it.
	stored  []byte
	unsaved []func()
	// id is that of the file. hasGrown says that there was a change since the last trim.
	id       string
	hasGrown bool
	// onUnwritable, if set, takes the place of an error for a file that cannot be written.
	onUnwritable func(error)
}

// Newer returns the mark that shows o to be a rollback, if there is one.
func (st *State) Newer(o Observation) (Mark, bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	candidate := o.Candidate()
	for _, m := range st.marksOf(o) {
		if candidate.SupersededBy(series.Release{Series: m.URL, Manifest: m.Digest, Time: m.IssuedAt}) {
			return m, true
		}
	}
	for _, place := range o.Places {
		// Whoever served a site before cannot lock its owner out.
		if !o.IssuedAt.IsZero() && IsOnSite(place, o.Publisher) {
			continue
		}
		// A manifest that merely names a stranger's URL says nothing of what belongs there.
		for _, m := range st.byURL[place] {
			if m.Publisher != o.Publisher && (m.Served || IsOnSite(place, m.Publisher)) {
				return *m, true
			}
		}
	}
	return Mark{}, false
}

// WasServed reports whether a snapshot of a publisher's site has been served at a place.
func (st *State) WasServed(publisher, place string) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return slices.ContainsFunc(st.marksAt(publisher, place), func(m Mark) bool { return m.Served })
}

// Candidate returns the manifest as one that a release may have superseded.
func (o Observation) Candidate() series.Candidate {
	return series.Candidate{Series: o.urls(), Manifest: o.Digest, IssuedAt: o.IssuedAt}
}

func (o Observation) urls() []string {
	if o.Name == "" || slices.Contains(o.Places, o.Name) {
		return o.Places
	}
	return append([]string{o.Name}, o.Places...)
}

// Record remembers a verified snapshot and its key, wherever it is the newest.
func (st *State) Record(o Observation) error {
	st.mu.Lock()
	defer st.mu.Unlock()
	// These outlive the manifest, and must not keep its text in memory.
	o.Publisher, o.Signer.Key = strings.Clone(o.Publisher), strings.Clone(o.Signer.Key)
	marks := st.marksAfter(o)
	if len(marks) == 0 && st.siteAfter(o) == nil {
		return nil
	}
	if len(marks) > 0 && o.IssuedAt.Unix() < 0 {
		return errors.New("it is dated before 1970")
	}
	growth := 0
	for _, m := range marks {
		growth += m.size() - st.byPublisher[m.Publisher][m.URL].size()
	}
	if err := st.checkRoom(origin.Site(o.Publisher), growth); err != nil {
		return err
	}
	st.change(func() {
		if s := st.siteAfter(o); s != nil {
			st.putSite(s)
		}
		for _, m := range st.marksAfter(o) {
			st.put(m)
		}
	})
	return nil
}

// change makes a change, and keeps it until it is saved.
func (st *State) change(apply func()) {
	apply()
	st.hasGrown = true
	if st.path != "" {
		st.unsaved = append(st.unsaved, apply)
	}
}

// marksAfter returns the marks that o changes.
func (st *State) marksAfter(o Observation) []Mark {
	var changed []Mark
	for _, url := range o.urls() {
		old := Mark{Publisher: o.Publisher, URL: url}
		if m := st.byPublisher[o.Publisher][url]; m != nil {
			old = *m
		}
		if old.IssuedAt.After(o.IssuedAt) {
			continue
		}
		m := old.after(o)
		isSame := m.IssuedAt.Equal(old.IssuedAt) && m.Key == old.Key && m.Named == old.Named && m.Served == old.Served
		if !isSame || !slices.Equal(m.Withdrawn, old.Withdrawn) {
			changed = append(changed, m)
		}
	}
	return changed
}

// after returns the mark as o leaves it. o is no older than the mark.
func (m Mark) after(o Observation) Mark {
	isNamed, isNewer := o.Name == m.URL, o.IssuedAt.After(m.IssuedAt)
	switch {
	case o.Name != "" && !isNamed:
		// Another manifest is served here. Its list stands under its own name.
	case isNewer && (isNamed || !m.Named):
		m.Withdrawn = o.Withdrawn
	default:
		// Nothing shows that o replaces the manifest that made the list, so it undoes none of it.
		m.Withdrawn = union(m.Withdrawn, o.Withdrawn)
	}
	if isNewer {
		m.IssuedAt, m.Digest = o.IssuedAt.UTC(), o.Digest
	}
	m.Key = cmp.Or(o.Signer.Key, m.Key)
	m.Named = m.Named || isNamed
	m.Served = m.Served || slices.Contains(o.Places, m.URL)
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

// size returns about how many bytes a mark takes in the file. m may be nil.
func (m *Mark) size() int {
	const markOverhead, withdrawalOverhead = 400, 120
	if m == nil {
		return 0
	}
	size := markOverhead + textSize(m.URL)
	for _, w := range m.Withdrawn {
		size += withdrawalOverhead + textSize(w.Identifier+w.Version+w.Reason+w.Time)
	}
	return size
}

func textSize(s string) int { return len(text.SafeJSON([]byte(jsondoc.String(s)))) }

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
