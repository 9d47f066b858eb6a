package stall

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestProgressDoesNotKeepARequestForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, watchdog := Watch(t.Context(), time.Minute)
		defer watchdog.Cancel(nil)
		for range 2*timeoutsPerRequest + 1 {
			time.Sleep(time.Minute / 2)
			watchdog.Progress()
		}
		if err := context.Cause(ctx); !Is(err) || !strings.Contains(err.Error(), "for a whole request") {
			t.Errorf("got %v", err)
		}
	})
}
