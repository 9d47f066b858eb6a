// Package toolfetch asks a live MCP server for its tool list.
package toolfetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/base/option"
	"github.com/ardsign/ardsign/internal/base/problem"
	"github.com/ardsign/ardsign/internal/base/text"
	"github.com/ardsign/ardsign/internal/format/card"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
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
	ctx, watchdog := stall.Watch(ctx, fetch.Timeout(upstream.Unwrap(client)))
	defer watchdog.Cancel(nil)
	server := upstream.New(client, endpoint)
	defer server.Close()

	d, err := describe(ctx, server, watchdog)
	if err == nil {
		return d, nil
	}
	failure := problem.Unavailable.Errorf("the tools of %s: %w", text.Shorten(endpoint.URL, 300), err)
	if statusOf(err) == http.StatusUnauthorized && problem.HintOf(err) == "" {
		return Description{}, failure.WithHint("give it a credential that it accepts, with %s", option.Header)
	}
	return Description{}, failure
}

func describe(ctx context.Context, server *upstream.Server, watchdog *stall.Watchdog) (Description, error) {
	session, greeting, err := greet(ctx, server)
	if err != nil {
		return Description{}, err
	}
	defer server.End(ctx, session)
	watchdog.Progress()

	root := jsondoc.Absent.Set("instructions", greeting.Get("instructions"))
	for _, kind := range toollist.Kinds {
		elements, err := Pages(ctx, server, session, kind, watchdog.Progress)
		// Not every server declares all that it lists, so each is asked. One that
		// has declared nothing of the kind may refuse in any way.
		declared := greeting.Get("capabilities", kind.Member()) != jsondoc.Absent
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
func greet(ctx context.Context, server *upstream.Server) (upstream.Session, jsondoc.Value, error) {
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
	params := jsondoc.Absent.SetText("protocolVersion", sessionVersion).
		Set("capabilities", capabilities).
		Set("clientInfo", clientInfo)
	return server.Initialize(ctx, params)
}

// Pages returns the elements of every page of one kind's list, as the server
// sent them. It calls progress after each page.
func Pages(
	ctx context.Context, server *upstream.Server, session upstream.Session, kind toollist.Kind, progress func(),
) ([]jsondoc.Value, error) {
	var elements []jsondoc.Value
	var size int64
	params := jsondoc.Value("{}")
	for range limit.ListPages.Max {
		result, err := server.Call(ctx, session, kind.ListMethod(), params)
		if err != nil {
			return nil, err
		}
		progress()
		if err := wire.CheckMembers(result, kind.Member(), "nextCursor"); err != nil {
			return nil, err
		}
		page := result.Get(kind.Member())
		if !page.IsArray() && page != "null" {
			return nil, errNoList
		}
		size += int64(len(result))
		if size > limit.ToolList.Max {
			return nil, limit.ToolList.Exceeded()
		}
		elements = slices.AppendSeq(elements, page.Elements())
		if len(elements) > limit.Definitions.Max {
			return nil, limit.Definitions.Exceeded()
		}
		cursor := result.Get("nextCursor")
		if cursor.Text() == "" {
			return elements, nil
		}
		params = params.Set("cursor", cursor)
	}
	return nil, limit.ListPages.Exceeded()
}

var errNoList = errors.New("the server's result holds no list")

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
