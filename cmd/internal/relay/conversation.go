package relay

import (
	"cmp"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// A conversation is what the relay remembers of one session. In the era without
// sessions, the clients that have the same capabilities share one.
type conversation struct {
	// isInDoubt says that the session seemed lost after a request that may have run.
	isInDoubt atomic.Bool
	lists     map[toollist.Kind]*liveList
	// subscribed says that the relay listens for changes by itself.
	subscribed atomic.Bool

	mu sync.Mutex
	// client is empty if the handshake went through another replica.
	client        toollist.Client
	isInitialized bool
	// questions counts the server's requests that the client has yet to answer.
	questions int
	asked     time.Time
	// detached holds the calls whose answer may yet come on a resumed stream, by the key of their id.
	detached map[string]Call
}

// maxDetached bounds those. Most are calls that a client has given up.
const maxDetached = 16

func (c *conversation) detach(request wire.Message, call Call) {
	// Neither the key nor the record may keep the request in memory.
	keep := func(s string) string { return strings.Clone(shortened(s)) }
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.detached == nil || len(c.detached) == maxDetached {
		c.detached = map[string]Call{}
	}
	c.detached[keep(wire.Key(request.ID))] = Call{
		Method: keep(call.Method), Name: keep(call.Name), Resource: keep(withoutSecrets(call.Resource)),
	}
}

// resume returns the call that a response on a resumed stream answers. If that
// went through another replica, all that is known is how the response came.
func (c *conversation) resume(response wire.Message) Call {
	key := shortened(wire.Key(response.ID))
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.detached, key)
	return cmp.Or(c.detached[key], Call{Method: http.MethodGet})
}

type conversationKey string

// everyConversation is the key of none, and stands for all.
const everyConversation conversationKey = ""

func keyOf(session upstream.Session) conversationKey {
	if session.Meta != jsondoc.Absent {
		return "stateless " + conversationKey(strings.Join(statelessClient(session), " "))
	}
	return "session " + conversationKey(session.ID)
}

func statelessClient(session upstream.Session) toollist.Client {
	return toollist.NewClient(session.Meta.Get(wire.MetaCapabilities))
}

type conversations struct {
	mu    sync.Mutex
	byKey map[conversationKey]*conversation
}

// find returns the conversation of a session, which it makes if need be. Clients often
// leave without ending their sessions, so it may forget another.
func (cs *conversations) find(session upstream.Session) *conversation {
	key := keyOf(session)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.byKey[key]; c != nil {
		return c
	}
	if cs.byKey == nil {
		cs.byKey = map[conversationKey]*conversation{}
	}
	for old, c := range cs.byKey {
		if len(cs.byKey) < limit.Sessions.Max {
			break
		}
		if !c.subscribed.Load() {
			delete(cs.byKey, old)
		}
	}
	c := &conversation{lists: map[toollist.Kind]*liveList{}}
	for _, kind := range toollist.Kinds {
		c.lists[kind] = &liveList{asking: make(chan struct{}, 1)}
	}
	if session.Meta != jsondoc.Absent {
		c.client, c.isInitialized = statelessClient(session), true
	}
	cs.byKey[key] = c
	return c
}

// start gives a session a new conversation, with the client that sent the params of initialize.
func (cs *conversations) start(session upstream.Session, params jsondoc.Value) *conversation {
	cs.forget(session)
	c := cs.find(session)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.client = toollist.NewClient(params.Get("capabilities"))
	return c
}

func (cs *conversations) forget(session upstream.Session) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.byKey, keyOf(session))
}

func (cs *conversations) isInDoubt(session upstream.Session) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.byKey[keyOf(session)]
	return c != nil && c.isInDoubt.Load()
}

// has reports whether a list is still that of a session.
func (cs *conversations) has(session upstream.Session, kind toollist.Kind, list *liveList) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c := cs.byKey[keyOf(session)]
	return c != nil && c.lists[kind] == list
}

func (c *conversation) noteInitialized() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isInitialized = true
}

// currentClient returns what the server knows of the client by now.
func (c *conversation) currentClient() toollist.Client {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isInitialized {
		return c.client.Initialized()
	}
	return c.client
}

// patience is how long a person may take over a server's question.
const patience = 10 * time.Minute

func (c *conversation) noteQuestion() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.asked) > patience {
		c.questions = 0 // their answers went through another replica, or never came
	}
	c.questions++
	c.asked = time.Now()
}

func (c *conversation) noteAnswer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.questions = max(c.questions-1, 0)
}

// awaitsClient reports whether the server is silent because it waits for the client.
func (c *conversation) awaitsClient() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.questions > 0 && time.Since(c.asked) < patience
}
