package relay

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// ServeCaller serves streamable HTTP, in both eras. Sessions are the server's, so
// any replica can serve any request. Authenticate the caller first, and check Origin and Host.
func (r *Relay) ServeCaller(w http.ResponseWriter, req *http.Request, caller Caller) {
	if req.Method != http.MethodPost && req.Method != http.MethodGet && req.Method != http.MethodDelete {
		w.Header().Set("Allow", "GET, POST, DELETE")
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	defer r.requests.Add(-1)
	request := upstream.Request{Method: req.Method}
	var err error
	if r.requests.Add(1) > int64(limit.EntryRequests.Max) {
		err = tooBusy(limit.EntryRequests)
	} else {
		request, err = readRequest(req)
	}
	st := r.current()
	if err == nil && st.Refusal == nil {
		err = st.link.restoreSession(request, caller)
	}
	x := r.newExchange(req.Context(), st, caller, request)
	defer x.close()
	switch {
	case x.state.Refusal != nil:
		err = x.state.Refusal
	case err == nil:
		err = checkHeaders(request, x.state.Filter)
	}
	if err == nil {
		err = x.open()
	}

	switch {
	case err != nil:
		x.writeFailure(w, err)
	case x.reply == nil:
		// Status 403 would tell a client that the connection is refused, not one tool.
		x.writePacket(w, http.StatusOK, wire.Packet{Messages: x.refused, Batch: request.Packet.Batch})
	case x.reply.Stream:
		x.writeStream(w)
	default:
		x.writeBody(w)
	}
}

// readRequest returns what is to be sent on. With an error, the packet holds
// only the ids to answer.
func readRequest(req *http.Request) (upstream.Request, error) {
	request := upstream.Request{Method: req.Method, Header: forwardedHeaders(req)}
	if req.Method != http.MethodPost {
		return request, nil
	}
	if req.ContentLength > limit.Message.Max {
		return request, invalid(limit.Message.Exceeded())
	}
	body, err := limit.Message.ReadAll(req.Body)
	if err != nil {
		return request, invalid(err)
	}
	request.Packet, err = parse(body)
	return request, err
}

// forwardedHeaders returns the client's headers that the server may see. Its
// token and its cookies are for the relay, and are not among them.
func forwardedHeaders(req *http.Request) http.Header {
	header := make(http.Header, 8)
	for name, values := range req.Header {
		switch {
		case name == wire.HeaderSession, name == wire.HeaderLastEvent, name == "Traceparent", name == "Tracestate":
			header[name] = values[:1:1]
		case name == wire.HeaderVersion:
			header[name] = values
		case req.Method == http.MethodPost && mirrorsBody(name):
			header[name] = values
		}
	}
	return header
}

func mirrorsBody(name string) bool {
	return name == wire.HeaderMethod || name == wire.HeaderName || strings.HasPrefix(name, wire.HeaderParamPrefix)
}

// checkHeaders refuses a request whose headers say one thing and whose body another.
func checkHeaders(request upstream.Request, filter *Filter) error {
	for _, m := range request.Packet.Messages {
		err := wire.CheckMirror(request.Header, m)
		if err == nil {
			err = wire.CheckParams(request.Header, m, filter.pinnedParams(m))
		}
		if err != nil {
			return &badMessage{wire.CodeHeaderMismatch, err}
		}
	}
	return nil
}

// pinnedParams returns the arguments of a call that its pinned tool mirrors in headers.
func (f *Filter) pinnedParams(m wire.Message) []wire.Param {
	if !f.isPinned() || m.Method != wire.CallTool {
		return nil
	}
	return f.pins()[0].Params(m.Name())
}

func (x *exchange) writePacket(w http.ResponseWriter, status int, packet wire.Packet) {
	body := packet.String()
	if body != "" {
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	if int64(len(body)) <= limit.SmallMessage.Max {
		_, _ = io.WriteString(w, body) // if the client has gone, there is nobody to tell
		return
	}
	_ = writeSteadily(w, body, x.relay.opts.Timeout)
}

// writeSteadily gives a client timeout for each MiB, so that one which stops reading does
// not keep its place or its bytes in flight. A writer that has no deadlines still works.
func writeSteadily[T string | []byte](w http.ResponseWriter, data T, timeout time.Duration) error {
	controller := http.NewResponseController(w)
	defer func() { _ = controller.SetWriteDeadline(time.Time{}) }()
	for {
		part := data[:min(len(data), 1<<20)]
		_ = controller.SetWriteDeadline(time.Now().Add(timeout))
		if _, err := w.Write([]byte(part)); err != nil {
			return err
		}
		if data = data[len(part):]; len(data) == 0 {
			return controller.Flush()
		}
	}
}

func (x *exchange) writeFailure(w http.ResponseWriter, err error) {
	if _, isLost := errors.AsType[*lostSession](err); isLost {
		x.state.link.conversations.forget(x.session)
		err = errSessionLost
	}
	f, responses := x.fail(err)
	packet := wire.Packet{Messages: append(x.refused, responses...), Batch: x.request.Packet.Batch}
	if len(packet.Messages) == 0 {
		packet = f.answers(x.request.Packet)
	}
	// A request that holds no call, such as a GET, has a line only if it is refused.
	if !x.isRecorded && f.outcome == OutcomeRefused {
		x.record(Call{Method: x.request.Method}, f.outcome, f.reason())
	}
	x.writePacket(w, f.status, packet)
}

// writeBody relays a reply that is one packet, or nothing.
func (x *exchange) writeBody(w http.ResponseWriter) {
	var received []wire.Message
	err := x.pump(func(part upstream.Part) error {
		received = part.Messages
		return nil
	})
	if err != nil && len(received) == 0 {
		x.writeFailure(w, err)
		return
	}
	messages := append(x.refused, received...)
	if err != nil {
		_, unanswered := x.fail(err)
		messages = append(messages, unanswered...)
	}
	status := x.reply.Status
	if len(messages) > 0 {
		status = http.StatusOK
	}
	x.showSession(w)
	batch := len(messages) > 1 || len(messages) == 1 && x.request.Packet.Batch
	x.writePacket(w, status, wire.Packet{Messages: messages, Batch: batch})
}

// writeStream relays a reply that is an event stream.
func (x *exchange) writeStream(w http.ResponseWriter) {
	x.caller.BeginStream()
	x.showSession(w)
	out := newEventWriter(w, x.relay.opts.Timeout)
	defer out.close()
	for _, m := range x.refused {
		_ = out.writeMessage(m) // a later write fails too, and ends the exchange
	}

	var subscription wire.Message
	if len(x.calls) == 1 && x.calls[0].Method == wire.Listen {
		subscription = x.calls[0].Message
	}
	tell := func(kind toollist.Kind) {
		if m, wanted := announcement(kind, subscription); wanted {
			_ = out.writeMessage(m)
		}
	}
	listening := false
	stopListening := func() {}
	defer func() { stopListening() }()
	startListening := func() {
		listening = true
		stopListening = x.relay.listeners.add(&listener{conversation: keyOf(x.session), tell: tell})
	}
	if x.request.Method == http.MethodGet {
		startListening()
		_ = out.flush()
	}

	resumable := false
	err := x.pump(func(part upstream.Part) error {
		resumable = resumable || part.EventID != ""
		err := out.write(part)
		// Nothing may come on a subscription before its acknowledgement.
		if subscription.Method != "" && !listening && len(part.Messages) > 0 {
			startListening()
		}
		return err
	})

	if _, isLost := errors.AsType[*lostSession](err); isLost && len(x.refused) == 0 {
		x.writeFailure(w, err) // nothing has been written
		return
	}
	// A server with sessions may hang up early, and leave the client to resume.
	if err == nil || errors.Is(err, upstream.ErrNoAnswer) && resumable && x.session.Meta == jsondoc.Absent {
		for len(x.calls) > 0 {
			x.finishCall(0, OutcomeDetached, "")
		}
		return
	}
	if listening && errors.Is(err, errMoved) {
		for _, kind := range x.relay.kindsInUse(x.state.Filter) {
			tell(kind)
		}
	}
	_, unanswered := x.fail(err)
	for _, m := range unanswered {
		_ = out.writeMessage(m)
	}
}

// An eventWriter writes an event stream to a client, from several goroutines.
type eventWriter struct {
	w       http.ResponseWriter
	timeout time.Duration

	mu     sync.Mutex
	closed bool
}

func newEventWriter(w http.ResponseWriter, timeout time.Duration) *eventWriter {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("X-Accel-Buffering", "no")
	return &eventWriter{w: w, timeout: timeout}
}

func (e *eventWriter) writeMessage(m wire.Message) error {
	return e.write(upstream.Part{Packet: wire.Single(m)})
}

func (e *eventWriter) write(part upstream.Part) error {
	return e.send(wire.AppendEvent(nil, part.EventID, part.Retry, part.String()))
}

func (e *eventWriter) flush() error { return e.send(nil) }

func (e *eventWriter) send(data []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return io.ErrClosedPipe
	}
	return writeSteadily(e.w, data, e.timeout)
}

// close ends all writing, which must not outlast the handler.
func (e *eventWriter) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
}
