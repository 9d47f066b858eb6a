package state

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/origin"
)

// A Signer is a key that has signed for a publisher.
type Signer struct {
	// Key is a DID with "#" and the key's thumbprint, or a SPIFFE ID.
	Key string `json:"key"`
	// Log is the verifier key of the log that its snapshots name, [SharedLog], or "".
	Log string `json:"log,omitempty"`
	// Former holds the signing keys and log keys that these two have succeeded, the oldest first.
	Former []string `json:"former,omitempty"`
}

// SharedLog stands for a log that is not the publisher's own, and so vouches for no key.
const SharedLog = "shared"

// Signers are those of one publisher.
type Signers []Signer

// NameALog reports whether the publisher has named a log. From then on, a new key needs a proof.
func (all Signers) NameALog() bool {
	return slices.ContainsFunc(all, func(s Signer) bool { return s.Log != "" })
}

// Find returns the signer that has a key, or the zero value.
func (all Signers) Find(key string) Signer {
	i := slices.IndexFunc(all, func(s Signer) bool { return s.Key == key })
	if i < 0 {
		return Signer{}
	}
	return all[i]
}

// HaveReplaced reports whether a signing key or a log's key has a successor, and is no longer in use.
func (all Signers) HaveReplaced(key string) bool {
	isFormer := func(s Signer) bool { return slices.Contains(s.Former, key) }
	isCurrent := func(s Signer) bool { return s.Key == key || s.Log == key }
	return slices.ContainsFunc(all, isFormer) && !slices.ContainsFunc(all, isCurrent)
}

// A site is what is remembered of a publisher, with or without "www.", beside its
// marks. It is replaced, and never edited.
type site struct {
	Name    string  `json:"publisher"`
	Signers Signers `json:"keys,omitempty"`
	// Tools holds the first tool lists, by identifier. They are strings, so that
	// no server can nest the file deeper than it can be read.
	Tools map[string]string `json:"tools,omitempty"`
	// Via and MetAt are set for a publisher that the user never named: the site that last led to it, and when.
	Via   string    `json:"via,omitempty"`
	MetAt time.Time `json:"metAt,omitzero"`
}

const (
	// maxKeys bounds a publisher's signers, and the former keys of each.
	maxKeys = 64
	// unusedFor is how long a publisher that the user never named is remembered
	// without being met. metAtPrecision spares the file a write at each meeting.
	unusedFor      = 400 * 24 * time.Hour
	metAtPrecision = 30 * 24 * time.Hour
)

// Signers returns the keys that are remembered of a publisher.
func (st *State) Signers(publisher string) Signers {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.siteOf(origin.Site(publisher)).Signers
}

// Marks returns those of the series that o belongs to.
func (st *State) Marks(o Observation) []Mark {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.marksOf(o)
}

func (st *State) marksOf(o Observation) (marks []Mark) {
	for _, url := range o.urls() {
		if m := st.byPublisher[o.Publisher][url]; m != nil {
			marks = append(marks, *m)
		}
	}
	return marks
}

// siteOf returns a copy, which is empty for a site that is not remembered.
func (st *State) siteOf(name string) site {
	if s := st.sites[name]; s != nil {
		return *s
	}
	return site{Name: name}
}

func (st *State) putSite(s *site) {
	if st.sites == nil {
		st.sites = map[string]*site{}
	}
	st.sites[s.Name] = s
}

// siteAfter returns the site as o leaves it, or nil if that is as it was.
func (st *State) siteAfter(o Observation) *site {
	name := origin.Site(o.Publisher)
	old, next := st.sites[name], st.siteOf(name)
	switch {
	case o.Via == "":
		next.Via, next.MetAt = "", time.Time{}
	case old == nil || old.Via != "" && time.Since(old.MetAt) > metAtPrecision:
		next.Via, next.MetAt = o.Via, time.Now().UTC().Truncate(time.Second)
	}

	marks := st.marksOf(o)
	isOutdated := slices.ContainsFunc(marks, func(m Mark) bool { return m.IssuedAt.After(o.IssuedAt) })
	if o.Signer.Key != "" && !isOutdated {
		next.Signers = next.Signers.after(o, marks)
	}
	if reflect.DeepEqual(old, &next) {
		return nil
	}
	return &next
}

// after returns the signers once o's key has taken the place of those that last signed its series.
func (all Signers) after(o Observation, marks []Mark) Signers {
	// Keys that were taken on the site's word alone must not outlast the first log.
	if o.Signer.Log != "" && !all.NameALog() {
		return Signers{o.Signer}
	}
	known := all.Find(o.Signer.Key)
	next := Signer{Key: o.Signer.Key, Log: cmp.Or(o.Signer.Log, known.Log), Former: known.Former}
	var kept Signers
	for _, old := range all {
		isReplaced := slices.ContainsFunc(marks, func(m Mark) bool { return m.Key == old.Key })
		if isReplaced {
			next.Log = cmp.Or(next.Log, old.Log) // a log is never forgotten, only succeeded
		} else if old.Key != next.Key {
			kept = append(kept, old)
		}
		if old.Log != "" && (old.Log == o.ProvenBy || old.Key == next.Key) {
			next.Former = slices.Concat(next.Former, old.Former, []string{old.Key, old.Log})
		}
	}

	isListed := map[string]bool{next.Key: true, next.Log: true, SharedLog: true}
	next.Former = lastKeys(slices.DeleteFunc(slices.Clone(next.Former), func(key string) bool {
		wasListed := isListed[key]
		isListed[key] = true
		return wasListed
	}))
	if len(kept) == len(all)-1 && reflect.DeepEqual(known, next) {
		return all
	}
	return lastKeys(append(kept, next))
}

func lastKeys[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list[max(0, len(list)-maxKeys):]
}

// Tools returns the tool list that is held for an entry of a site, or nil.
func (st *State) Tools(name, identifier string) []byte {
	st.mu.Lock()
	defer st.mu.Unlock()
	if list := st.siteOf(name).Tools[identifier]; list != "" {
		return []byte(list)
	}
	return nil
}

// HoldTools replaces an entry's tool list with what update returns for the one
// that is stored by then, and saves it.
func (st *State) HoldTools(ctx context.Context, name, identifier string, update func([]byte) []byte) ([]byte, error) {
	var list []byte
	err := st.edit(ctx, func() error {
		var held []byte
		if old := st.siteOf(name).Tools[identifier]; old != "" {
			held = []byte(old)
		}
		list = update(held)
		if err := st.checkRoom(name, "", len(list)-len(held)); err != nil {
			return err
		}
		st.change(func() {
			s := st.siteOf(name)
			s.Tools = maps.Collect(maps.All(s.Tools))
			s.Tools[identifier] = string(list)
			s.Via, s.MetAt = "", time.Time{} // it is in use
			st.putSite(&s)
		})
		return nil
	})
	return list, err
}

// checkRoom keeps one site from growing the file until it cannot be read. The
// publishers that a site merely leads to share its room.
func (st *State) checkRoom(name, via string, growth int) error {
	size := growth + st.sizeOf(name)
	for _, other := range st.sites {
		if via != "" && other.Via == via && other.Name != name {
			size += st.sizeOf(other.Name)
		}
	}
	if growth > 0 && int64(size) > limit.PublisherState.Max {
		return fmt.Errorf("%s: %w", cmp.Or(via, name), limit.PublisherState.Exceeded())
	}
	return nil
}

// sizeOf returns about how many bytes a site takes in the file.
func (st *State) sizeOf(name string) int {
	const keySize = 200
	s, size := st.siteOf(name), 0
	for _, signer := range s.Signers {
		size += keySize * (2 + len(signer.Former))
	}
	for identifier, list := range s.Tools {
		size += len(identifier) + len(list)
	}
	for _, m := range st.marksOfSite(name) {
		size += m.size()
	}
	return size
}

func (st *State) marksOfSite(name string) []*Mark {
	return slices.AppendSeq(slices.Collect(maps.Values(st.byPublisher[name])), maps.Values(st.byPublisher["www."+name]))
}
