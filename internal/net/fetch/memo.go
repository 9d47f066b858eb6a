package fetch

import (
	"container/list"
	"net/http"
	"sync"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// A memoKey holds all that a server's answer may depend on. The URL is as it
// was spelled: a server may treat two spellings differently, and then whoever
// asked first would choose the answer for the rest.
type memoKey struct {
	client *http.Client
	url    string
	accept string
	typed  bool
}

// A memoEntry is one request, pending or answered.
type memoEntry struct {
	key    memoKey
	done   chan struct{}
	answer *answer       // set before done is closed; nil if others cannot use it
	place  *list.Element // in memo.byUse, once it is answered
}

// A memo holds the answers of a run. Past [limit.Remembered] it forgets those
// that have gone unused the longest.
type memo struct {
	mu      sync.Mutex
	entries map[memoKey]*memoEntry
	byUse   list.List // the last used in front
	weight  int64
}

// lookUp returns the entry for key. If there is none, lookUp adds a pending
// entry, and the caller must make the request and call finish.
func (m *memo) lookUp(key memoKey) (e *memoEntry, isNew bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if e := m.entries[key]; e != nil {
		if e.place != nil {
			m.byUse.MoveToFront(e.place)
		}
		return e, false
	}
	if m.entries == nil {
		m.entries = map[memoKey]*memoEntry{}
	}
	e = &memoEntry{key: key, done: make(chan struct{})}
	m.entries[key] = e
	return e, true
}

// finish gives a pending entry its answer, and wakes those who wait for it. With
// a nil answer the entry is forgotten.
func (m *memo) finish(e *memoEntry, a *answer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	e.answer = a
	close(e.done)
	if a == nil {
		m.remove(e)
		return
	}
	e.place = m.byUse.PushFront(e)
	m.weight += e.weight()
	for m.weight > limit.Remembered.Max {
		m.remove(m.byUse.Back().Value.(*memoEntry))
	}
}

// forget removes e, so that the next caller makes the request again.
func (m *memo) forget(e *memoEntry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(e)
}

func (m *memo) remove(e *memoEntry) {
	if m.entries[e.key] != e {
		return // a newer entry has replaced it
	}
	delete(m.entries, e.key)
	if e.place != nil {
		m.byUse.Remove(e.place)
		m.weight -= e.weight()
	}
}

// weight estimates the memory that an answered entry takes.
func (e *memoEntry) weight() int64 {
	const entryOverhead, headerOverhead = 1 << 10, 64
	a := e.answer
	n := entryOverhead + len(e.key.url) + len(e.key.accept) + len(a.URL)
	for name, values := range a.Header {
		for _, value := range values {
			n += headerOverhead + len(name) + len(value)
		}
	}
	if a.err != nil {
		n += len(a.err.Error())
	}
	if a.body != nil {
		n += int(a.body.length)
	}
	return int64(n)
}
