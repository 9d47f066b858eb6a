package upstream

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// A jar holds the cookies of one session, by which a load balancer finds the session's node.
// No request leaves the endpoint's origin, so no cookie does.
type jar struct {
	// used is guarded by the mutex of jars.
	used time.Time

	mu      sync.Mutex
	cookies *cookiejar.Jar // nil until the first cookie
	sizes   map[cookieKey]int64
	size    int64
}

type cookieKey struct{ name, domain, path string }

// SetCookies ignores the cookies past the limit, as a browser does.
func (j *jar) SetCookies(u *url.URL, cookies []*http.Cookie) {
	const overhead = 256 // of each cookie, so that small ones are bounded too
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.cookies == nil {
		j.cookies, _ = cookiejar.New(nil) // it cannot fail
		j.sizes = map[cookieKey]int64{}
	}
	for _, c := range cookies {
		key, size := cookieKey{c.Name, c.Domain, c.Path}, int64(len(c.Raw)+overhead)
		if total := j.size - j.sizes[key] + size; total <= limit.Cookies.Max {
			j.size, j.sizes[key] = total, size
			j.cookies.SetCookies(u, []*http.Cookie{c})
		}
	}
}

func (j *jar) Cookies(u *url.URL) []*http.Cookie {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.cookies == nil {
		return nil
	}
	return j.cookies.Cookies(u)
}

func (j *jar) isEmpty() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.size == 0
}

// jars holds the jar of each session that has cookies, by the session's id.
type jars struct {
	mu   sync.Mutex
	byID map[string]*jar
}

// find returns the jar of a session, or nil.
func (js *jars) find(id string) *jar {
	js.mu.Lock()
	defer js.mu.Unlock()
	j := js.byID[id]
	if j != nil {
		j.used = time.Now()
	}
	return j
}

// keep makes j the jar of a session. Clients often leave without ending their
// sessions, so it may drop the jar that has been unused for longest.
func (js *jars) keep(id string, j *jar) {
	js.mu.Lock()
	defer js.mu.Unlock()
	if js.byID == nil {
		js.byID = map[string]*jar{}
	}
	if len(js.byID) >= limit.Sessions.Max {
		byUse := func(a, b string) int { return js.byID[a].used.Compare(js.byID[b].used) }
		delete(js.byID, slices.MinFunc(slices.Collect(maps.Keys(js.byID)), byUse))
	}
	j.used = time.Now()
	js.byID[id] = j
}

func (js *jars) drop(id string) {
	js.mu.Lock()
	defer js.mu.Unlock()
	delete(js.byID, id)
}

type jarKey struct{}

// jarOf returns the jar for the HTTP requests that one [Server.Send] makes.
func jarOf(ctx context.Context) http.CookieJar {
	j, _ := ctx.Value(jarKey{}).(http.CookieJar)
	return j
}

// Send makes a request, with the cookies of its session. An answer whose status is no
// success is a [*StatusError]. The reply lasts as long as ctx, and the caller closes it.
func (s *Server) Send(ctx context.Context, r Request) (*Reply, error) {
	id := r.Header.Get(wire.HeaderSession)
	var kept *jar
	if !r.initializes() {
		kept = s.jars.find(id)
	}
	j := cmp.Or(kept, new(jar))
	reply, err := s.send(context.WithValue(ctx, jarKey{}, j), r)
	if err != nil {
		return nil, err
	}
	if r.initializes() {
		id = reply.Session
		s.jars.drop(id)
	}
	switch {
	case id == "" && !s.HasOneClient: // the next request without an id may be another client's
	case r.Method == http.MethodDelete:
		s.jars.drop(id)
	case kept == nil && (!j.isEmpty() || Session{ID: id}.IsBridged()): // a bridge's POST may not be over yet
		s.jars.keep(id, j)
	}
	return reply, nil
}
