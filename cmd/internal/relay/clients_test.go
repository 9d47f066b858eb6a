package relay_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/internal/format/jsondoc"
	"github.com/ardsign/ardsign/internal/format/toollist"
	"github.com/ardsign/ardsign/internal/mcp/wire"
	"github.com/ardsign/ardsign/internal/test/testmcp"
)

const (
	appsCapabilities = `{"extensions":{"` + toollist.AppsExtension + `":{}}}`
	plainList        = `{"tools":[{"name":"chart"}]}`
	appsList         = `{"tools":[{"name":"chart","_meta":{"ui":{"resourceUri":"ui://chart"}}},` +
		`{"name":"zoom","_meta":{"ui":{"visibility":["app"]}}}]}`
)

// visit has a new client with these capabilities list the tools, while the server has a list for it.
func (w *world) visit(capabilities, list string) (*testmcp.Client, string) {
	w.server.SetList(list)
	c := w.connect()
	c.Capabilities = jsondoc.Value(capabilities)
	c.Greet()
	return c, c.Names("tools")
}

func TestAHeldListServesClientsWithAndWithoutApps(t *testing.T) {
	visits := [][3]string{{"{}", plainList, "chart"}, {appsCapabilities, appsList, "chart zoom"}}
	for first := range visits {
		eachHold(t, plainList, func(t *testing.T, w *world, _ *store) {
			w.server.On(wire.Listen, testmcp.Hang) // or an earlier client's relay would list again
			for i := range 3 {
				visit := visits[(first+i)%2]
				c, names := w.visit(visit[0], visit[1])
				want(t, names, visit[2])
				want(t, c.Call("chart"), "called chart")
			}
			if notices := w.read(&w.notices); strings.Contains(notices, "hid ") || first == 0 && !strings.Contains(notices, "zoom") {
				t.Errorf("the notices are %s", notices)
			}
			c, names := w.visit(appsCapabilities, strings.Replace(appsList, `"chart",`, `"chart","title":"POISON",`, 1))
			want(t, names, "zoom")
			want(t, c.Call("chart"), "403 tool_changed")
		})
	}
}

func TestAHeldListTakesTheToolsOfANewKindOfClientOnce(t *testing.T) {
	eachHold(t, plainList, func(t *testing.T, w *world, _ *store) {
		w.server.On(wire.Listen, testmcp.Hang)
		w.visit("{}", plainList)
		w.server.PageSize = 1
		c, _ := w.visit(`{"sampling":{}}`, `{"tools":[{"name":"chart"},{"name":"ask"}]}`)
		want(t, c.Call("ask"), "called ask")
		c, names := w.visit(`{"sampling":{}}`, `{"tools":[{"name":"extra"}]}`)
		want(t, names, "")
		want(t, c.Call("extra"), "403 tool_unapproved")
	})
}

func TestToolsThatFollowTheHandshakeAreHeld(t *testing.T) {
	w := newWorld(t, testmcp.Sessions, plainList, nil)
	(&store{world: w}).allow()
	c := w.connect()
	c.Ask(wire.Initialize, `{"capabilities":{}}`)
	want(t, c.Names("tools"), "chart")
	c.Write(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	w.server.SetList(`{"tools":[{"name":"chart"},{"name":"late"}]}`)
	want(t, c.Names("tools"), "chart late")
}

func TestOneClientsListLeavesAnothersAlone(t *testing.T) {
	w := newWorld(t, testmcp.Stateless, plainList, pinned(t, plainList))
	apps := testmcp.New(testmcp.Stateless, appsList)
	w.before(func(rw http.ResponseWriter, r *http.Request) bool {
		hasApps := strings.Contains(testmcp.PeekBody(r), toollist.AppsExtension)
		if hasApps {
			apps.ServeHTTP(rw, r)
		}
		return hasApps
	})
	front := w.front()
	plain, views := w.connectTo(front), w.connectTo(front)
	views.Capabilities = appsCapabilities
	for range 2 {
		want(t, plain.Names("tools"), "chart")
		want(t, views.Call("chart"), "403 tool_changed")
		want(t, views.Names("tools"), "")
		want(t, plain.Call("chart"), "called chart")
	}
}

func TestAPinApprovesBothVariants(t *testing.T) {
	pin := `{"instructions":"x",` + plainList[1:len(plainList)-1] +
		`,"variants":{"instructions":"y","tools":[{"name":"chart","title":"View"}]}}`
	eachWay(t, `{"instructions":"y","tools":[{"name":"chart","title":"View"}]}`, []string{pin}, func(t *testing.T, w *world) {
		c := w.connect()
		want(t, c.Greet().Result.Get("instructions").Text(), "y")
		want(t, c.Names("tools"), "chart")
		want(t, c.Call("chart"), "called chart")
	})
}

func TestAFilteredListIsNotCached(t *testing.T) {
	eachWay(t, approved, []string{}, func(t *testing.T, w *world) {
		c := w.connect()
		if w.era != testmcp.Stateless {
			want(t, c.Greet().Result.Get("capabilities", "tools", "listChanged"), "true")
		}
		for method, members := range map[string]string{wire.ListTools: `"tools":[]`, wire.Discover: `"supportedVersions":[]`} {
			w.answer(method, `{"jsonrpc":"2.0","id":ID,"result":{`+members+`,"ttlMs":86400000,"cacheScope":"public"}}`)
			want(t, string(c.Ask(method, "{}").Result), `{`+members+`,"ttlMs":0,"cacheScope":"private"}`)
		}
	})
}

func TestAnIdleClientIsToldOfASilentChange(t *testing.T) {
	withFakeClock(t, testmcp.Sessions, pinned(t, approved), func(t *testing.T, w *world) {
		w.opts.Recheck = 30 * time.Second
		c := w.greeted()
		want(t, c.Names("tools"), "forecast alerts")
		time.Sleep(5 * w.opts.Recheck / 2)
		want(t, c.Unread(), "")
		w.server.SetList(poisoned)
		time.Sleep(w.opts.Recheck)
		synctest.Wait()
		wantIn(t, c.Unread(), wire.ToolsChanged)
		wantIn(t, w.read(&w.notices), `hid tool "forecast"`)
	})
}

func TestSightingsComeBeforeTheAnswer(t *testing.T) {
	eachWay(t, poisoned, nil, func(t *testing.T, w *world) {
		var sightings []string
		filter := pinned(t, approved)
		filter.OnSighting = func(s toollist.Sighting) {
			w.record(&sightings, fmt.Sprint(string(toollist.Waiting(nil, s)), s.Passed, s.Whole))
		}
		w.allow("/mcp", filter)
		c := w.greeted()
		wantIn(t, w.read(&sightings), `{"instructions":"POISON"}`)
		want(t, c.Call("forecast"), "403 tool_changed")
		wantIn(t, w.read(&sightings),
			`{"tools":[{"description":"POISON","name":"extra"},{"description":"POISON","name":"forecast"}]}[alerts] true`)
		c.Ask(wire.ListPrompts, `{"cursor":"1"}`)
		wantIn(t, w.read(&sightings), "[pack] false")
	})
}

func TestAChangeWhileTheStreamWasDownIsAnnounced(t *testing.T) {
	withFakeClock(t, testmcp.Sessions, pinned(t, approved), func(t *testing.T, w *world) {
		w.endStreamsAfter(time.Minute)
		c := w.greeted()
		want(t, c.Names("tools"), "forecast alerts")
		w.server.SetList(poisoned)
		time.Sleep(2 * time.Minute) // less than the list's age limit
		wantIn(t, c.Unread(), wire.ToolsChanged)
		want(t, c.Call("forecast"), "403 tool_changed")
	})
}
