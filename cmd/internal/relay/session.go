package relay

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// These are answered with status 404, which makes a client start a new session.
var (
	errSessionEnded = errors.New("the session was not started at the server's present endpoint; start a new one")
	errSessionLost  = errors.New("the session has ended at the server; start a new one")
)

// A lostSession is the server's refusal, for want of the session, of a request that may be sent again.
type lostSession struct{ error }

func (l *lostSession) Unwrap() error { return l.error }

// checkSession returns a [*lostSession] if err is one, and otherwise err. A request that may
// have run keeps its error, and the next one finds out whether the session is still lost.
func (x *exchange) checkSession(err error) error {
	link := x.state.link
	// A server that offers no stream of its own may refuse a GET in any way.
	if err == nil || x.hasHeard || !x.isPostInSession() || link.ctx.Err() != nil {
		return err
	}
	isLost, isUnrun := link.server.HasLost(x.ctx, x.session, err)
	if !isLost {
		return err
	}
	if x.isSent && !isUnrun && slices.ContainsFunc(x.request.Packet.Messages, mayHaveEffect) {
		link.conversations.find(x.session).isInDoubt.Store(true)
		return err
	}
	return &lostSession{err}
}

func (x *exchange) isPostInSession() bool {
	return x.request.Method == http.MethodPost && x.request.Header.Get(wire.HeaderSession) != ""
}

func mayHaveEffect(m wire.Message) bool {
	return m.Method != wire.Ping && m.Method != wire.ReadResource && !strings.HasSuffix(m.Method, "/list")
}

// sessionPrefix returns what an HTTP client sees before each session id of an
// endpoint. So any replica can tell an id that another server gave, and that this
// one must not learn. It needs no key: a client that changes the prefix gives away
// only its own id. It is long enough that no publisher can find a URL to match.
func sessionPrefix(endpoint card.Endpoint) string {
	sum := sha256.Sum256([]byte(origin.URL(endpoint.URL)))
	return hex.EncodeToString(sum[:16]) + "."
}

// restoreSession puts the server's own session id into a client's request.
func (l *link) restoreSession(request upstream.Request) error {
	shown := request.Header.Get(wire.HeaderSession)
	if shown == "" {
		return nil
	}
	id, isOwn := strings.CutPrefix(shown, l.sessionPrefix)
	if isOwn {
		request.Header.Set(wire.HeaderSession, id)
		return nil
	}
	// Some clients still send their old id when they start anew.
	if request.Method != http.MethodPost || slices.ContainsFunc(request.Packet.Messages, needsSession) {
		return errSessionEnded
	}
	request.Header.Del(wire.HeaderSession)
	request.Header.Del(wire.HeaderLastEvent)
	return nil
}

func needsSession(m wire.Message) bool { return m.Method != wire.Initialize && m.Version() == "" }

// showSession gives the client the id of a session that the server has started.
func (x *exchange) showSession(w http.ResponseWriter) {
	if x.reply.Session != "" {
		w.Header().Set(wire.HeaderSession, x.state.link.sessionPrefix+x.reply.Session)
	}
}
