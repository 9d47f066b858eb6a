package relay

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
)

// A conversation is what the relay remembers of one session, or of all requests
// that have none. All of it can be learned again, so replicas share nothing.
type conversation struct {
	key   conversationKey
	all   *conversations
	views map[toollist.Kind]*view
	// subscribed says that the relay listens for changes by itself.
	subscribed atomic.Bool

	mu sync.Mutex
	// questions counts the server's requests that the client has yet to answer.
	questions int
	asked     time.Time
}

type conversationKey string

// everyConversation is the key of none, and stands for all.
const everyConversation conversationKey = ""

func keyOf(session upstream.Session) conversationKey {
	if session.Meta != jsondoc.Absent {
		return "stateless"
	}
	return "session " + conversationKey(session.ID)
}

// maxConversations bounds what is remembered, since clients often leave without
// ending their sessions.
const maxConversations = 4096

type conversations struct {
	mu    sync.Mutex
	byKey map[conversationKey]*conversation
}

// find returns the conversation of a session, which it makes if need be.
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
		if len(cs.byKey) < maxConversations {
			break
		}
		if !c.subscribed.Load() {
			delete(cs.byKey, old)
		}
	}
	c := &conversation{key: key, all: cs, views: map[toollist.Kind]*view{}}
	for _, kind := range toollist.Kinds {
		c.views[kind] = &view{kind: kind, conversation: c, listing: make(chan struct{}, 1)}
	}
	cs.byKey[key] = c
	return c
}

func (cs *conversations) forget(session upstream.Session) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.byKey, keyOf(session))
}

func (c *conversation) others() []*conversation {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	var others []*conversation
	for _, other := range c.all.byKey {
		if other != c {
			others = append(others, other)
		}
	}
	return others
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
