package upstream

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/test/testpub"
)

func newIdleBridge(t *testing.T, id string) *bridge {
	b := &bridge{id: id, router: newRouter()}
	b.ctx, b.cancel = context.WithCancelCause(t.Context())
	return b
}

func TestSSESessionsAreBounded(t *testing.T) {
	var sessions bridges
	for i := range limit.SSESessions.Max {
		testpub.WantError(t, sessions.add(newIdleBridge(t, strconv.Itoa(i))), "")
	}
	testpub.WantError(t, sessions.add(newIdleBridge(t, "one more")), "SSE sessions per entry limit")
}

func TestAClosedServerStartsNoSession(t *testing.T) {
	var sessions bridges
	sessions.closeAll()
	if err := sessions.add(newIdleBridge(t, "late")); !errors.Is(err, errClosed) {
		t.Errorf("got %v", err)
	}
}

func TestAnIdleSessionEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newIdleBridge(t, "idle")
		go b.endWhenIdle()
		time.Sleep(3 * bridgeIdle)
		testpub.WantError(t, context.Cause(b.ctx), "the session was idle")
	})
}
