package state

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/firstuse"
)

// maxVariants bounds the records of one identifier, since a command's arguments may differ at each start.
const maxVariants = 32

// Server returns the record of a server, which is empty if there is none.
func (st *State) Server(key firstuse.Key) firstuse.Record {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.siteOf(key.Site).server(key)
}

// Servers returns every record.
func (st *State) Servers() map[firstuse.Key]firstuse.Record {
	st.mu.Lock()
	defer st.mu.Unlock()
	all := map[firstuse.Key]firstuse.Record{}
	for _, s := range st.sites {
		for _, r := range s.Servers {
			all[s.keyOf(r)] = r
		}
	}
	return all
}

func (s site) keyOf(r firstuse.Record) firstuse.Key {
	return firstuse.Key{Site: s.Name, Identifier: r.Identifier, Variant: r.Variant}
}

func (s site) server(key firstuse.Key) firstuse.Record {
	for _, r := range s.Servers {
		if s.keyOf(r) == key {
			return r
		}
	}
	return firstuse.Record{Identifier: key.Identifier, Variant: key.Variant}
}

// EditServer calls edit with the record that is stored by then, and saves what it changes.
func (st *State) EditServer(ctx context.Context, key firstuse.Key, edit func(*firstuse.Record) error) error {
	return st.edit(ctx, func() error {
		old := st.siteOf(key.Site).server(key)
		next := old
		if err := edit(&next); err != nil || reflect.DeepEqual(old, next) {
			return err
		}
		if next.Since.IsZero() {
			next.Since = time.Now().UTC().Truncate(time.Second)
		}
		if err := st.checkRoom(key.Site, recordSize(next)-recordSize(old)); err != nil {
			return err
		}
		// What waits has room of its own, so that no server can crowd out its publisher's withdrawals.
		if err := limit.PublisherState.Check(st.siteOf(key.Site).with(next).waitingSize()); err != nil {
			return err
		}
		st.change(func() { st.putSite(st.siteOf(key.Site).with(next)) })
		return nil
	})
}

// with returns the site with a record in the place of its last. The records stand in the order of their last change.
func (s site) with(next firstuse.Record) *site {
	variants := 0
	kept := []firstuse.Record{next}
	for _, r := range slices.Backward(s.Servers) {
		if r.Identifier == next.Identifier {
			variants++
		}
		if r.Identifier != next.Identifier || r.Variant != next.Variant && variants < maxVariants {
			kept = append(kept, r)
		}
	}
	slices.Reverse(kept)
	s.Servers, s.MetAt = kept, time.Time{} // it is in use
	return &s
}

// adoptTools makes a record of each tool list that a file has beside the records.
func (s *site) adoptTools() {
	for _, identifier := range slices.Sorted(maps.Keys(s.Tools)) {
		s.Servers = append(s.Servers, firstuse.Record{Identifier: identifier, Tools: s.Tools[identifier]})
	}
	s.Tools = nil
}

// recordSize returns about how many bytes a record takes in the file, but for what waits.
func recordSize(r firstuse.Record) int { return textSize(r.Identifier + r.Tools) }

func (s *site) waitingSize() (size int64) {
	for _, r := range s.Servers {
		size += int64(textSize(r.Waiting.Tools + r.Waiting.Pin))
	}
	return size
}
