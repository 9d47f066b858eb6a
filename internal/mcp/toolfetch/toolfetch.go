// Package toolfetch asks a live MCP server for its tool list.
package toolfetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/origin"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/upstream"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/net/fetch"
	"github.com/ardsign/ardsign/internal/net/stall"
)

// The protocol versions that List asks for, one of each era.
const (
	statelessVersion = "2026-07-28"
	sessionVersion   = "2025-11-25"
)

const (
	clientInfo jsondoc.Value = `{"name":"ardsign","version":"1"}`
	// Some servers list a tool only to a client that can do what the tool needs.
	// The list must hold those too, or they would be hidden from such clients.
	capabilities jsondoc.Value = `{"roots":{},"sampling":{},"elicitation":{"form":{},"url":{}}}`
	// appsCapabilities are those of a second session, in which a server may describe a tool otherwise.
	appsCapabilities jsondoc.Value = `{"roots":{},"sampling":{},"elicitation":{"form":{},"url":{}},` +
		`"tasks":{"requests":{"sampling":{"createMessage":{}},"elicitation":{"create":{}}}},` +
		`"extensions":{"` + toollist.AppsExtension + `":{"mimeTypes":["text/html;profile=mcp-app"]}}}`
)

// List asks a live server for its list, in either era and over either
// transport. The caller has decided that the endpoint may be contacted. A nil
// client is the guarded default. Errors are of kind [problem.Unavailable].
func List(ctx context.Context, client *http.Client, endpoint card.Endpoint) (*toollist.List, error) {
	d, err := Describe(ctx, client, endpoint)
	return d.List, err
}

// A Description is what it takes to write a live server's card.
type Description struct {
	List *toollist.List
	// Info is the server's word on its name, title and version. It may be absent.
	Info      jsondoc.Value
	Transport card.Transport
}

// Describe is [List], and also says who the server is and what it speaks.
func Describe(ctx context.Context, client *http.Client, endpoint card.Endpoint) (Description, error) {
	open := func() *upstream.Server { return upstream.New(client, endpoint) }
	return Ask(ctx, origin.WithoutQuery(endpoint.URL), open, fetch.Timeout(upstream.Unwrap(client)))
}

// Ask describes a server as it shows itself to clients without MCP Apps, and then to those
// with. It calls open for each of the two sessions, and closes what that returns. The server
// may be silent for timeout, and has a name in errors, which are of kind [problem.Unavailable].
func Ask(ctx context.Context, name string, open func() *upstream.Server, timeout time.Duration) (Description, error) {
	d, err := describeBoth(ctx, open, timeout)
	if err == nil {
		return d, nil
	}
	failure := problem.Unavailable.Errorf("the tools of %s: %w", text.Shorten(name, 300), err)
	if statusOf(err) == http.StatusUnauthorized && problem.HintOf(err) == "" {
		return Description{}, failure.WithHint("give it a credential that it accepts, with %s", option.Header)
	}
	return Description{}, failure
}

func describeBoth(ctx context.Context, open func() *upstream.Server, timeout time.Duration) (Description, error) {
	d, err := describe(ctx, open(), capabilities, timeout)
	if err != nil {
		return d, err
	}
	apps, err := describe(ctx, open(), appsCapabilities, timeout)
	if _, ok := errors.AsType[greetingError](err); ok && statusOf(err) != 0 {
		return d, nil // the server takes no such client, or only one session
	}
	if err != nil {
		return d, err
	}
	d.List, err = d.List.Merge(apps.List)
	return d, err
}

// A greetingError says that no session was started.
type greetingError struct{ error }

func (e greetingError) Unwrap() error { return e.error }

func describe(
	ctx context.Context, server *upstream.Server, capabilities jsondoc.Value, timeout time.Duration,
) (Description, error) {
	defer server.Close()
	server.HasOneClient = true
	ctx, watchdog := stall.Watch(ctx, timeout)
	defer watchdog.Cancel(nil)
	session, greeting, err := greet(ctx, server, capabilities)
	if err != nil {
		return Description{}, greetingError{err}
	}
	defer server.End(ctx, session)

	root := jsondoc.Absent.Set("instructions", greeting.Get("instructions"))
	for _, kind := range toollist.Kinds {
		declared := greeting.Get("capabilities", kind.Member()) != jsondoc.Absent
		if server.IsLocal() && !declared && kind == toollist.Prompt {
			continue
		}
		elements, err := Pages(ctx, server, session, kind)
		// Not every server declares all that it lists, so each is asked. One that
		// has declared nothing of the kind may refuse in any way.
		if err != nil && !lacksMethod(err) && (declared || !isRefusal(err)) {
			return Description{}, fmt.Errorf("%s: %w", kind.ListMethod(), err)
		}
		root = root.Set(kind.Member(), jsondoc.Array(elements...))
	}

	d := Description{Transport: card.StreamableHTTP}
	if session.IsBridged() {
		d.Transport = card.SSE
	}
	d.Info = cmp.Or(greeting.Get("serverInfo"), greeting.Get("_meta", "io.modelcontextprotocol/serverInfo"))
	// Parsing it here ensures that whatever is printed can be opened again.
	d.List, err = toollist.Parse([]byte(root))
	return d, err
}

// greet finds out which era the server speaks, and returns the result that
// holds its instructions and capabilities.
func greet(
	ctx context.Context, server *upstream.Server, capabilities jsondoc.Value,
) (upstream.Session, jsondoc.Value, error) {
	params := jsondoc.Absent.SetText("protocolVersion", sessionVersion).
		Set("capabilities", capabilities).
		Set("clientInfo", clientInfo)
	if server.IsLocal() {
		if session, result, err := server.Initialize(ctx, params); statusOf(err) == 0 {
			return session, result, err
		}
	}
	meta := jsondoc.Absent.SetText(wire.MetaVersion, statelessVersion).
		Set(wire.MetaClient, clientInfo).
		Set(wire.MetaCapabilities, capabilities)
	session := upstream.Session{Version: statelessVersion, Meta: meta}
	result, err := server.Call(ctx, session, wire.Discover, jsondoc.Absent)
	if err == nil && slices.Contains(result.Get("supportedVersions").Texts(), statelessVersion) {
		return session, result, nil
	}
	// An older server may fail an unknown request in any way, but one that wants a
	// credential or has timed out would do the same again.
	if err != nil && (ctx.Err() != nil || statusOf(err) == http.StatusUnauthorized) {
		return upstream.Session{}, jsondoc.Absent, err
	}
	return server.Initialize(ctx, params)
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*upstream.StatusError](err); ok {
		return refusal.Status
	}
	return 0
}

func lacksMethod(err error) bool {
	refusal, ok := errors.AsType[*upstream.StatusError](err)
	return ok && wire.Code(refusal.Object) == wire.CodeMethodNotFound
}

// isRefusal reports whether the server answered, but with no list.
func isRefusal(err error) bool {
	status := statusOf(err)
	return errors.Is(err, errNoList) || status > 0 && status < http.StatusInternalServerError
}
