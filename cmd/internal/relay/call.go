package relay

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/ardsign/ardsign/catalog"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/mcp/wire"
)

// A Call is the record of one request. It holds no arguments, and no result.
type Call struct {
	// Caller is who called. Client is where from, and ForwardedFor what a proxy there claims.
	Caller, Client, ForwardedFor string

	Entry    string
	Protocol card.Protocol
	// Version and Endpoint are those of the release that the call went to, or was meant for.
	Version, Endpoint string
	Method            string
	// Name is the tool or prompt, and Resource the URI of a resource.
	Name, Resource string

	// Rule allows or denies the entry, and Access names the items that grant the call.
	Rule, Access string
	Policy       catalog.Digest

	Outcome Outcome
	// Reason is the error's data.reason if the call was refused or failed, or else what the result says of itself.
	Reason   string
	Duration time.Duration
}

// An Outcome is how a request ended.
type Outcome string

// The outcomes.
const (
	OutcomeOK        Outcome = "ok"        // the server gave a result
	OutcomeError     Outcome = "error"     // the server or its tool gave an error
	OutcomeRefused   Outcome = "refused"   // the relay said no
	OutcomeFailed    Outcome = "failed"    // no answer could be had
	OutcomeCancelled Outcome = "cancelled" // the client went away
	OutcomeDetached  Outcome = "detached"  // the server hung up, and left the client to resume
)

// NewCall returns the record of what a request asks for.
func NewCall(m wire.Message) Call {
	t, _ := targetOf(m) // whoever relays the request reports the error
	call := Call{Method: m.Method, Name: t.name}
	if strings.HasPrefix(m.Method, "resources/") {
		call.Resource = m.Params.Get("uri").Text()
	}
	return call
}

// outcomeOf returns how a response ends its call.
func outcomeOf(response wire.Message) (_ Outcome, reason string) {
	if response.Error != jsondoc.Absent {
		return OutcomeError, ""
	}
	for name, member := range response.Result.Members() {
		switch {
		case name == "isError" && member.IsTrue():
			return OutcomeError, "tool_error"
		case name == "resultType" && member.Text() == "input_required":
			reason = "input_required"
		}
	}
	return OutcomeOK, reason
}

// Log writes the call as one line of an audit log.
func (c Call) Log(logger *slog.Logger) {
	attrs := append(make([]slog.Attr, 0, 16),
		slog.String("caller", shortened(c.Caller)),
		slog.String("client", c.Client),
		slog.String("entry", shortened(c.Entry)),
		slog.String("version", shortened(c.Version)),
		slog.String("endpoint", shortened(withoutSecrets(c.Endpoint))),
		slog.String("protocol", string(c.Protocol)),
		slog.String("method", shortened(c.Method)),
		slog.String("tool", shortened(c.Name)),
		slog.String("rule", c.Rule),
		slog.String("policy", string(c.Policy)),
		slog.String("outcome", string(c.Outcome)),
		slog.String("reason", c.Reason),
		slog.Int64("ms", c.Duration.Milliseconds()),
	)
	if c.Resource != "" {
		attrs = append(attrs, slog.String("resource", shortened(withoutSecrets(c.Resource))))
	}
	if c.Access != "" {
		attrs = append(attrs, slog.String("access", c.Access))
	}
	if c.ForwardedFor != "" {
		attrs = append(attrs, slog.String("forwardedFor", shortened(c.ForwardedFor)))
	}
	// The logger's own methods would first look up who called them, on every call's path.
	line := slog.NewRecord(time.Now(), slog.LevelInfo, "call", 0)
	line.AddAttrs(attrs...)
	_ = logger.Handler().Handle(context.Background(), line) // its writer reports a failure, if anything can
}

// shortened bounds a name that a client or a publisher chose.
func shortened(name string) string { return text.Shorten(name, 512) }

// withoutSecrets drops the user, the query and the fragment of a URI, which may hold a password or arguments.
func withoutSecrets(uri string) string {
	uri, _, _ = strings.Cut(uri, "?")
	if strings.ContainsAny(uri, "@#") {
		return origin.Veil(uri)
	}
	return uri
}
