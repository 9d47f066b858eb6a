package relay

import (
	"crypto/sha256"
	"strings"
	"sync"

	"github.com/ardsign/ardsign/internal/format/toollist"
)

// A Notice is something that a person should know, such as a tool that was
// hidden. It quotes the server, so escape it for display.
type Notice struct {
	Message string
	// Diff has a line for each member of a definition that has changed.
	Diff []string
}

// maxNotices bounds the memory of what has been said.
const maxNotices = 20_000

type notices struct {
	mu   sync.Mutex
	seen map[[sha256.Size]byte]bool
}

// notice reports n unless it has been reported, since a client lists tools often.
func (r *Relay) notice(n Notice) {
	digest := sha256.Sum256([]byte(n.Message + "\n" + strings.Join(n.Diff, "\n")))
	r.notices.mu.Lock()
	repeated := r.notices.seen[digest]
	if r.notices.seen == nil || len(r.notices.seen) == maxNotices {
		r.notices.seen = map[[sha256.Size]byte]bool{}
	}
	r.notices.seen[digest] = true
	r.notices.mu.Unlock()

	if !repeated && r.opts.OnNotice != nil {
		r.opts.OnNotice(n)
	}
}

// A listener is a way to tell one client that a list has changed.
type listener struct {
	conversation conversationKey
	tell         func(toollist.Kind)
}

type listeners struct {
	mu  sync.Mutex
	all map[*listener]bool
}

func (ls *listeners) add(l *listener) (remove func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.all == nil {
		ls.all = map[*listener]bool{}
	}
	ls.all[l] = true
	return func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		delete(ls.all, l)
	}
}

// announce tells the clients of a conversation that lists have changed. It waits
// for none of them, since one may have stopped reading.
func (ls *listeners) announce(conversation conversationKey, kinds ...toollist.Kind) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.all {
		if conversation == everyConversation || l.conversation == everyConversation || l.conversation == conversation {
			go func() {
				for _, kind := range kinds {
					l.tell(kind)
				}
			}()
		}
	}
}
