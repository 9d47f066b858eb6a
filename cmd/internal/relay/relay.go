// Package relay carries a client's MCP messages to the server of one entry, for
// as long as that entry is allowed. [Relay.Serve] speaks to the client over
// stdio, and [Relay.ServeCaller] over streamable HTTP.
//
// Messages pass as they are, with two exceptions. A request for a tool or prompt
// that the entry's [Filter] does not approve is refused, and such definitions are
// taken out of lists. Results and resources remain the server's word.
//
// A call may be silent for Options.CallTimeout. Progress or a keep-alive comment starts
// that time afresh, up to 40 times as long in all. The time stands still, for up to ten
// minutes, while the server waits for the client to answer a question.
//
// The relay decides nothing about trust. It is handed the current [Allowance].
package relay

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/inflight"
)

// An Allowance is the verdict on an entry, as a relay needs it. It never changes.
type Allowance struct {
	// Refusal, if set, says why the server must not be contacted.
	Refusal  *Refusal
	Endpoint card.Endpoint
	// Version and Rule are for the record of each call.
	Version, Rule string
	// Command, if set, starts the server on this machine, in place of an Endpoint.
	Command []string
	// Filter is nil if every tool passes. It stays the same pointer for as long
	// as it approves the same.
	Filter *Filter
	// Owner, if set, returns the identifier of another entry that has a URL as its
	// endpoint, or "". The server cannot send the relay there.
	Owner func(url string) string
	// Lineage changes when the open calls and streams must end, although the endpoint stays.
	Lineage int
	// Outdated, if set, is done once another Allowance has taken over.
	Outdated context.Context
}

// Options configure a [Relay]. Only Current is required.
type Options struct {
	// Current returns the allowance in force. It is on every message's path.
	Current func() *Allowance
	// Client returns the client for an endpoint's URL, with the credentials that
	// belong there. By default it is the guarded one, with none.
	Client func(endpoint string) *http.Client
	// Start starts the Command of an allowance. It is required if there is one.
	Start func(command []string) *upstream.Server
	// Answers, if set, bounds the memory of the answers that are on their way to
	// clients, and Lists that of the lists that the relay asks for itself.
	Answers, Lists *inflight.Budget
	// Done, once closed, ends [Relay.Serve] as if the client had closed its end.
	Done <-chan struct{}

	// Timeout is how long the server may be silent over a handshake or a list.
	Timeout time.Duration
	// CallTimeout is the same for other requests. By default it is 4 times Timeout.
	CallTimeout time.Duration
	// Recheck is how long a session's list is believed, since the server may
	// change it without saying so. By default it is 30 seconds.
	Recheck time.Duration

	// Redact, if set, takes secrets out of the message of a request that has failed.
	Redact func(message string) string
	// Policy, if set, returns the digest of the policy in force, for the record of each call.
	Policy func() catalog.Digest
	// OnCall is told of each call that [Relay.Serve] relays, once it is over.
	OnCall SoleCaller
	// OnNotice is told, once, of each thing that a person should know.
	OnNotice func(Notice)
}

// A Relay serves one entry. It is safe for concurrent use.
type Relay struct {
	opts Options
	// ctx ends with Close, and with it all that runs in the background.
	ctx    context.Context
	cancel context.CancelCauseFunc

	state    atomic.Pointer[state]
	changing sync.Mutex
	// unwatch stops waiting for the state's allowance to become outdated.
	unwatch func() bool

	// requests counts the HTTP requests being served, and exchanges those made.
	requests, exchanges atomic.Int64
	hasOneClient        atomic.Bool
	promptsListed       atomic.Bool
	listeners           listeners
	notices             notices
}

// A state is an allowance, and the link that it permits.
type state struct {
	*Allowance
	link *link // nil if the entry is refused
}

// A link is the connection to one endpoint, while that endpoint is allowed.
type link struct {
	server *upstream.Server
	// endpoint is the URL that the session ids of HTTP clients are tied to.
	endpoint string
	// ctx ends when the endpoint is cut off, and its cause says why.
	ctx    context.Context
	cancel context.CancelCauseFunc

	conversations conversations
	// verdicts holds the last moment at which any session saw each verdict.
	verdicts sync.Map
	// undeclared is set by a greeting, while a list is still to be held.
	undeclared atomic.Pointer[[]toollist.Kind]
}

// New returns a Relay. It contacts no server until a client speaks.
func New(opts Options) *Relay {
	opts.Timeout = cmp.Or(opts.Timeout, fetch.DefaultTimeout)
	opts.CallTimeout = cmp.Or(opts.CallTimeout, 4*opts.Timeout)
	opts.Recheck = cmp.Or(opts.Recheck, 30*time.Second)
	r := &Relay{opts: opts, unwatch: func() bool { return false }}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.state.Store(&state{})
	return r
}

// Close ends the streams that would stay open for ever, and the work in the
// background. Calls in flight still finish, or are cut off with their entry.
func (r *Relay) Close() {
	r.cancel(errClosing)
	if r.exchanges.Load() == 0 {
		r.release()
	}
}

// release lets go of the link and the allowance, after the last exchange.
func (r *Relay) release() {
	r.changing.Lock()
	defer r.changing.Unlock()
	r.unwatch()
	if l := r.state.Swap(&state{}).link; l != nil {
		l.close(errClosing)
	}
}

// current returns the state in force, and acts on a change of allowance.
func (r *Relay) current() *state {
	if st := r.state.Load(); st.Allowance == r.opts.Current() {
		return st
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	old := r.state.Load()
	st := &state{Allowance: r.opts.Current(), link: old.link}
	if st.Allowance == old.Allowance {
		return old
	}

	switch {
	case old.link == nil:
	case st.Refusal != nil:
		old.link.close(st.Refusal)
		st.link = nil
	case st.Endpoint != old.Endpoint || !slices.Equal(st.Command, old.Command):
		old.link.close(errMoved)
		st.link = nil
	case st.Lineage != old.Lineage:
		old.link.close(ErrReplaced)
		st.link = nil
	}
	if st.link == nil && st.Refusal == nil {
		st.link = r.newLink(st.Allowance)
	}
	r.state.Store(st)

	// Open streams must be cut off even if no further message comes.
	r.unwatch()
	if st.Outdated != nil {
		r.unwatch = context.AfterFunc(st.Outdated, func() { r.current() })
	}
	if old.Allowance != nil && (st.link != old.link || st.Filter != old.Filter && !st.Filter.isFirstHold(old.Filter)) {
		r.listeners.announce(everyConversation, r.kindsInUse(old.Filter, st.Filter)...)
	}
	return st
}

// kindsInUse returns the lists that a client should be told to read again. A
// server without prompts would answer a request for them with an error.
func (r *Relay) kindsInUse(filters ...*Filter) []toollist.Kind {
	hasPrompts := r.promptsListed.Load()
	for _, f := range filters {
		hasPrompts = hasPrompts || f.pinsPrompts()
	}
	if hasPrompts {
		return toollist.Kinds
	}
	return []toollist.Kind{toollist.Tool}
}

func (r *Relay) newServer(a *Allowance) *upstream.Server {
	if a.Command != nil {
		return r.opts.Start(a.Command)
	}
	var client *http.Client
	if r.opts.Client != nil {
		client = r.opts.Client(a.Endpoint.URL)
	}
	return upstream.New(client, a.Endpoint)
}

func (r *Relay) newLink(a *Allowance) *link {
	l := &link{server: r.newServer(a), endpoint: origin.URL(a.Endpoint.URL)}
	l.server.CheckAddress = r.checkAddress
	l.server.HasOneClient = r.hasOneClient.Load()
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	return l
}

func (l *link) close(cause error) {
	l.cancel(cause)
	l.server.Close()
}

// checkAddress judges a URL on the endpoint's origin that the server names in a
// redirect or in the endpoint event of SSE.
func (r *Relay) checkAddress(address string) error {
	allowance := r.opts.Current()
	if allowance.Owner != nil {
		if owner := allowance.Owner(address); owner != "" {
			return fmt.Errorf("the server wants its messages at the endpoint of another entry, %s", owner)
		}
	}
	// The card of a denied entry is not fetched, so its endpoint may be unknown.
	// Whoever reads the log should at least see where messages go.
	u, err := url.Parse(address)
	if err == nil && !strings.HasPrefix(address, allowance.Endpoint.URL+"?") {
		r.notice(Notice{Message: "the server takes its messages at the path " + text.Shorten(u.EscapedPath(), 200)})
	}
	return err
}

// background runs work that no client waits for, until the link or the relay closes.
func (r *Relay) background(l *link, work func(context.Context)) {
	ctx, cancel := context.WithCancel(upstream.Unattended(l.ctx))
	detach := context.AfterFunc(r.ctx, cancel)
	go func() {
		defer cancel()
		defer detach()
		work(ctx)
	}()
}
