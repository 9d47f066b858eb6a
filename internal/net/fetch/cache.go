package fetch

import (
	"container/list"
	"context"
	"net/http"
	"sync"

	"github.com/ardsign/ardsign/internal/base/limit"
)

// A cacheKey holds all that a server's answer may depend on. The URL is as it
// was spelled: a server may treat two spellings differently, and then whoever
// asked first would choose the answer for the rest.
type cacheKey struct {
	client *http.Client
	url    string
	accept string
	typed  bool
}

// A flight is one request, under way or answered.
type flight struct {
	key    cacheKey
	serial uint64
	done   chan struct{}
	answer *answer // set before done is closed; nil if its caller gave up
	place  *list.Element
}

// A cache holds the answers of a run. Past [limit.Remembered] it forgets those
// that have gone unused the longest.
type cache struct {
	mu      sync.Mutex
	flights map[cacheKey]*flight
	begun   uint64
	byUse   list.List // of the answered flights, the last used in front
	weight  int64
}

type afreshKey struct{}

// Afresh returns a context with the budget of ctx, under which no answer is
// taken from a request that began before this call.
func Afresh(ctx context.Context) context.Context {
	return context.WithValue(ctx, afreshKey{}, shareOf(ctx).answers.now())
}

// A moment divides the flights of a cache into earlier and later ones.
type moment struct {
	cache  *cache
	serial uint64
}

func (c *cache) now() moment {
	c.mu.Lock()
	defer c.mu.Unlock()
	return moment{c, c.begun}
}

// join returns the flight for key. It begins a new one, which the caller must
// land, if there is none since that moment other than the one that is useless.
func (c *cache) join(key cacheKey, since moment, useless *flight) (f *flight, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f = c.flights[key]; f != nil {
		tooOld := since.cache == c && f.serial <= since.serial
		if !tooOld && f != useless {
			if f.place != nil {
				c.byUse.MoveToFront(f.place)
			}
			return f, false
		}
		c.forget(f)
	}
	if c.flights == nil {
		c.flights = map[cacheKey]*flight{}
	}
	c.begun++
	f = &flight{key: key, serial: c.begun, done: make(chan struct{})}
	c.flights[key] = f
	return f, true
}

// land gives a flight its answer, or nil if it has none that others could use.
func (c *cache) land(f *flight, a *answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f.answer = a
	close(f.done)
	if c.flights[f.key] != f {
		return // a fresher one has replaced it
	}
	if a == nil {
		c.forget(f)
		return
	}
	f.place = c.byUse.PushFront(f)
	c.weight += f.weight()
	for c.weight > limit.Remembered.Max {
		c.forget(c.byUse.Back().Value.(*flight))
	}
}

func (c *cache) forget(f *flight) {
	delete(c.flights, f.key)
	if f.place != nil {
		c.byUse.Remove(f.place)
		c.weight -= f.weight()
		f.place = nil
	}
}

// weight estimates the memory that an answered flight takes.
func (f *flight) weight() int64 {
	const flightOverhead, headerOverhead = 1 << 10, 64
	a := f.answer
	n := flightOverhead + len(f.key.url) + len(f.key.accept) + len(a.URL)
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
