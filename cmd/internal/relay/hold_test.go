package relay_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ardsign/ardsign/cmd/internal/relay"
	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

// A store holds the first list of a world's server.
type store struct {
	world  *world
	isFull atomic.Bool

	mu   sync.Mutex
	held []byte
}

func (s *store) store(_ context.Context, seen jsondoc.Value) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isFull.Load() {
		return errors.New("the disk is full")
	}
	held, err := toollist.Hold(s.held, seen)
	if err == nil {
		s.held = held
		s.allow()
	}
	return err
}

func (s *store) allow() {
	list := `{"tools":[]}`
	if s.held != nil {
		list = string(s.held)
	}
	f := pinned(s.world.t, list)
	f.Hold = &relay.Hold{List: f.Pins[0], Unseen: toollist.Unseen(s.held), Store: s.store}
	f.Hint = "forget it"
	f.Pins = nil
	s.world.allow("/mcp", f)
}

// eachHold runs a test in each way, with a server of which nothing is held yet.
func eachHold(t *testing.T, list string, test func(*testing.T, *world, *store)) {
	eachWay(t, list, nil, func(t *testing.T, w *world) {
		s := &store{world: w}
		s.allow()
		test(t, w, s)
	})
}

const serverError = `{"jsonrpc":"2.0","id":ID,"error":{"code":-32603,"message":"not now"}}`

func TestTheFirstListIsHeld(t *testing.T) {
	eachHold(t, approved, func(t *testing.T, w *world, _ *store) {
		c := w.connect()
		want(t, c.Greet().Result.Get("instructions").Text(), "Ask for a city.")
		want(t, c.Names("tools"), "forecast alerts")
		want(t, len(w.server.Requests(wire.ListPrompts)), 1)
		want(t, c.Call("forecast"), "called forecast")
		want(t, c.Unread(), "")

		w.server.SetList(poisoned)
		want(t, c.Names("tools"), "alerts")
		want(t, c.Names("prompts"), "pack")
		want(t, c.Call("forecast"), "403 tool_changed")
		want(t, c.Call("extra"), "403 tool_unapproved")
		wantClean(t, w.connect().Greet().JSON)
		wantIn(t, c.Ask(wire.CallTool, `{"name":"extra"}`).Error, "; forget it")
		for _, notice := range []string{"since it was approved", "approved tool list", "the approved ones"} {
			wantIn(t, w.read(&w.notices), notice+"; forget it")
		}
	})
}

func TestEveryPageOfTheFirstListIsHeld(t *testing.T) {
	for _, params := range []string{`{}`, `{"cursor":"2"}`} {
		eachHold(t, approved, func(t *testing.T, w *world, _ *store) {
			w.server.PageSize = 1
			c := w.greeted()
			c.Ask(wire.ListTools, params)
			w.server.SetList(poisoned)
			want(t, c.Ask(wire.ListTools, `{"cursor":"1"}`).Result.Get("tools"), `[{"name":"alerts"}]`)
			wantClean(t, c.Ask(wire.ListTools, `{}`).JSON+c.Ask(wire.ListTools, `{"cursor":"2"}`).JSON)
		})
	}
}

func TestWhatIsAbsentAtFirstCannotBeAdded(t *testing.T) {
	eachHold(t, `{"tools":[]}`, func(t *testing.T, w *world, _ *store) {
		want(t, w.greeted().Names("tools"), "")
		w.server.SetList(poisoned)
		c := w.connect()
		wantClean(t, c.Greet().JSON)
		want(t, c.Names("tools")+c.Names("prompts"), "")
	})
}

func TestAKindThatCannotBeListed(t *testing.T) {
	// The server declares tools, and no prompts.
	eachHold(t, approved, func(t *testing.T, w *world, _ *store) {
		w.answer(wire.ListPrompts, serverError)
		c := w.greeted()
		want(t, c.Names("tools"), "forecast alerts")
		w.server.On(wire.ListPrompts, nil)
		want(t, c.Names("prompts"), "")
	})
	eachHold(t, approved, func(t *testing.T, w *world, _ *store) {
		w.answer(wire.ListTools, serverError)
		c := w.greeted()
		want(t, c.Names("prompts"), "plan pack")
		want(t, testmcp.Summary(c.Ask(wire.ListTools, "{}")), "-32603")
		w.server.On(wire.ListTools, nil)
		want(t, c.Names("tools"), "forecast alerts")
		w.server.SetList(poisoned)
		want(t, c.Names("tools"), "alerts")
	})
}

func TestAMissingMethodIsHeldWithoutAGreeting(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, `{"tools":[{"name":"alerts"}]}`, nil)
	(&store{world: w}).allow()
	c := w.connect()
	want(t, c.Names("tools"), "alerts")
	w.server.SetList(poisoned)
	want(t, c.Names("prompts"), "")
}

func TestEndlessPagesCloseTheList(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, poisoned, nil)
	(&store{world: w}).allow()
	w.answer(wire.ListTools, `{"jsonrpc":"2.0","id":ID,"result":{"tools":[{"name":"alerts"}],"nextCursor":ID}}`)
	c := w.connect()
	want(t, c.Names("tools"), "alerts")
	w.server.On(wire.ListTools, nil)
	want(t, c.Names("tools"), "alerts")
}

func TestHalfAListIsNeitherShownNorHeld(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, approved, nil)
	(&store{world: w}).allow()
	w.server.On(wire.ListTools, func(rw http.ResponseWriter, _ *http.Request, m wire.Message) {
		if m.Params.Get("cursor") != jsondoc.Absent {
			rw.WriteHeader(http.StatusInternalServerError)
			return
		}
		testmcp.JSON(rw, string(wire.Result(m.ID, `{"tools":[{"name":"alerts"}],"nextCursor":"1"}`).JSON))
	})
	c := w.connect()
	want(t, testmcp.Summary(c.Ask(wire.ListTools, "{}")), "503 unavailable")
	w.server.On(wire.ListTools, nil)
	want(t, c.Names("tools"), "forecast alerts")
}

func TestAListThatCannotBeStoredIsNotShown(t *testing.T) {
	eachHold(t, poisoned, func(t *testing.T, w *world, s *store) {
		s.isFull.Store(true)
		c := w.connect()
		wantClean(t, c.Greet().JSON)
		want(t, testmcp.Summary(c.Ask(wire.ListTools, "{}")), "503 unavailable")
		wantIn(t, w.read(&w.notices), "the disk is full")
		wantIn(t, w.read(&w.calls), "tools/list  failed unavailable")
		s.isFull.Store(false)
		want(t, c.Names("tools"), "forecast alerts extra")
	})
}

func TestAStrayResultIsNotTheFirstList(t *testing.T) {
	eachHold(t, approved, func(t *testing.T, w *world, _ *store) {
		w.answer(wire.Ping, `{"jsonrpc":"2.0","id":ID,"result":`+poisoned+`}`)
		c := w.greeted()
		wantClean(t, c.Ask(wire.Ping, "{}").JSON)
		want(t, c.Names("tools"), "forecast alerts")
	})
}

func TestNamesakesAndNamelessToolsSpoilNoOthers(t *testing.T) {
	list := strings.Replace(approved, `"tools":[`, `"tools":[{},{"name":"alerts","title":"Other"},`, 1)
	eachHold(t, list, func(t *testing.T, w *world, _ *store) {
		want(t, w.greeted().Names("tools"), "forecast")
	})
}

func TestACallBeforeTheFirstListPasses(t *testing.T) {
	eachHold(t, approved, func(t *testing.T, w *world, _ *store) {
		c := w.greeted()
		want(t, c.Call("forecast"), "called forecast")
		want(t, c.Call("delete_all"), "403 tool_denied")
		want(t, len(w.server.Requests(wire.ListTools)), 0)
	})
}
