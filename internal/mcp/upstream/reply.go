package upstream

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/inflight"
)

// A StatusError is a server's refusal of a request.
type StatusError struct {
	// Status is that of HTTP. It is 200 if only the JSON-RPC response says no.
	Status int
	// Object is the JSON-RPC error, if the server sent one.
	Object jsondoc.Value
	// Text is the start of any other body. It is the server's, so escape it.
	Text string
}

func (e *StatusError) Error() string {
	message := "the server answered with an error"
	if e.Status != http.StatusOK {
		message = fmt.Sprintf("the server answered with status %d %s", e.Status, http.StatusText(e.Status))
	}
	detail := e.detail()
	// An answer about credentials may well quote them.
	if detail == "" || e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden {
		return message
	}
	return message + ": " + text.Shorten(detail, 200)
}

func (e *StatusError) detail() string { return e.Object.Get("message").Text() + e.Text }

// A Reply is a server's successful answer to a request.
type Reply struct {
	Status int
	// Session is the id that the server gave, or "".
	Session string
	// Stream says that the body is an event stream, not one packet or nothing.
	Stream bool

	// next returns the next event, or a body as if it were one.
	next func() (wire.Event, error)
	// routed, if set, takes the place of next: a router has read the messages already.
	routed func() (Part, error)
	close  func()
	// lease is that of the last event, which is in memory until the next is asked for.
	lease *inflight.Lease
}

// A Part is one event of a stream, or a whole body.
type Part struct {
	// Packet is empty in an event that only sets ID or Retry, or keeps the
	// connection open.
	wire.Packet
	EventID string
	Retry   time.Duration
	// Size is that of the packet, in bytes.
	Size int

	// lease is set on a routed part, whose reader releases it.
	lease *inflight.Lease
}

func newReply(ctx context.Context, resp *http.Response) (*Reply, error) {
	if resp.StatusCode < 200 || resp.StatusCode > 299 {
		defer resp.Body.Close()
		return nil, readRefusal(resp)
	}
	contentType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	reply := &Reply{
		Status:  resp.StatusCode,
		Session: resp.Header.Get(wire.HeaderSession),
		Stream:  strings.EqualFold(strings.TrimSpace(contentType), "text/event-stream"),
		close:   func() { _ = resp.Body.Close() },
	}
	body := inflight.Charge(ctx, resp.Body)
	resp.Body = body
	var read func() (wire.Event, error)
	if reply.Stream {
		read = wire.NewEventReader(resp.Body).Next
	} else {
		read = bodyReader(resp)
	}
	reply.next = func() (wire.Event, error) {
		// A body's only event is still to be passed on when its end is read.
		if reply.Stream {
			reply.takeLease().Release()
		}
		event, err := read()
		reply.lease = cmp.Or(body.EndMessage(), reply.lease)
		if err != nil {
			return event, explain(ctx, err)
		}
		return event, nil
	}
	return reply, nil
}

// takeLease returns the lease on the last event, which the caller must release.
func (r *Reply) takeLease() *inflight.Lease {
	lease := r.lease
	r.lease = nil
	return lease
}

// bodyReader returns a function that gives the body as one event, and then io.EOF.
func bodyReader(resp *http.Response) func() (wire.Event, error) {
	done := false
	return func() (wire.Event, error) {
		if done {
			return wire.Event{}, io.EOF
		}
		done = true
		if resp.ContentLength > limit.Message.Max {
			return wire.Event{}, limit.Message.Exceeded()
		}
		body, err := limit.Message.ReadAll(resp.Body)
		switch {
		case err != nil:
			return wire.Event{}, err
		case resp.StatusCode == http.StatusAccepted:
			return wire.Event{}, io.EOF // its body, such as "Accepted", is no message
		}
		return wire.Event{Data: bytes.TrimPrefix(body, []byte("\uFEFF"))}, nil
	}
}

func readRefusal(resp *http.Response) *StatusError {
	const enough = 64 << 10
	body, _ := io.ReadAll(io.LimitReader(resp.Body, enough)) // the status says enough without it
	body = withoutCredentials(body, resp)
	packet, err := wire.Parse(body)
	if err == nil && packet.Messages[0].Error.IsObject() {
		return &StatusError{Status: resp.StatusCode, Object: packet.Messages[0].Error}
	}
	refusal := &StatusError{Status: resp.StatusCode}
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) {
		refusal.Text = strings.TrimSpace(string(body))
	}
	return refusal
}

// withoutCredentials blanks what a server's refusal quotes of the credentials that
// it was sent, and of cookies, since the refusal may end up in a log.
func withoutCredentials(body []byte, resp *http.Response) []byte {
	const shortestSecret = 6
	sent := cmp.Or(resp.Request, new(http.Request))
	var secrets []string
	for _, c := range append(sent.Cookies(), resp.Cookies()...) {
		secrets = append(secrets, c.Name+"="+c.Value, c.Value)
	}
	for name, values := range sent.Header {
		if strings.HasPrefix(name, "Mcp-") || name == "Accept" || name == "Content-Type" || name == "User-Agent" {
			continue
		}
		for _, value := range values {
			secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:]) // after "Bearer"
		}
	}
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			body = bytes.ReplaceAll(body, []byte(secret), []byte("[redacted]"))
		}
	}
	return body
}

// Next returns the next part of the reply, or io.EOF.
func (r *Reply) Next() (Part, error) {
	if r.routed != nil {
		return r.routed()
	}
	event, err := r.next()
	if err != nil {
		return Part{}, err
	}
	part := Part{EventID: event.ID, Retry: event.Retry, Size: len(event.Data)}
	if !isMessage(event) {
		return part, nil
	}
	part.Packet, err = wire.Parse(event.Data)
	if malformed, ok := errors.AsType[*wire.ParseError](err); ok {
		// Clients skip junk in a stream. But if it was meant as a response, no other will come.
		if !r.Stream || slices.ContainsFunc(malformed.Guess.Messages, answersRequest) {
			return Part{}, refusedAnswer(err)
		}
	}
	return part, nil
}

func refusedAnswer(err error) error { return fmt.Errorf("the server's answer is refused: %w", err) }

func isMessage(event wire.Event) bool {
	return (event.Type == "" || event.Type == "message") && len(bytes.TrimSpace(event.Data)) > 0
}

func answersRequest(m wire.Message) bool {
	return m.ID != jsondoc.Absent && (m.IsResponse() || m.Result != jsondoc.Absent)
}

// Close releases the reply's connection, and its share of the bytes in flight.
func (r *Reply) Close() {
	r.takeLease().Release()
	r.close()
}

// discard closes a reply that says nothing. A body such as "Accepted" is read
// first, so that the connection can be used again.
func (r *Reply) discard() {
	if !r.Stream {
		_, _ = r.next()
	}
	r.Close()
}
