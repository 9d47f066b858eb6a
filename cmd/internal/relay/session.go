package relay

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// These are answered with status 404, which makes a client start a new session.
var (
	errSessionEnded = errors.New("the session is not this caller's at the server's present endpoint; start a new one")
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

// showID returns the session id that an HTTP client sees: a tag, and the server's id.
// By the tag, any replica can tell an id that another caller was given, or that
// another server gave and this one must not learn. A sole caller needs no key,
// since by changing the tag it gives away only its own id.
func (l *link) showID(id string, caller Caller) string {
	mac := hmac.New(sha256.New, caller.SessionKey())
	fmt.Fprintf(mac, "%s\n%s", l.endpoint, id)
	return hex.EncodeToString(mac.Sum(nil)[:16]) + "." + id
}

// restoreSession puts the server's own session id into a client's request.
func (l *link) restoreSession(request upstream.Request, caller Caller) error {
	shown := request.Header.Get(wire.HeaderSession)
	if shown == "" {
		if request.Header.Get(wire.HeaderLastEvent) != "" && caller.SessionKey() != nil {
			request.Header.Del(wire.HeaderLastEvent) // without a session, the stream may be another caller's
		}
		return nil
	}
	_, id, _ := strings.Cut(shown, ".")
	if hmac.Equal([]byte(shown), []byte(l.showID(id, caller))) {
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
		w.Header().Set(wire.HeaderSession, x.state.link.showID(x.reply.Session, x.caller))
	}
}
