package logapi

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/test/testpub"
)

func TestTheLargestBodyIsNotNegative(t *testing.T) {
	testpub.WantError(t, Options{MaxBody: -1}.Check(), "cannot be negative")
}

func TestALimiterTellsOnlySoManyPartiesApart(t *testing.T) {
	l, now := newLimiter(2), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := range maxBuckets {
		testpub.WantError(t, l.allow(strconv.Itoa(i), "too many", now), "")
	}
	if err := l.allow("new", "too many", now); !errors.Is(err, errBusy) {
		t.Errorf("a new party got %v", err)
	}
	testpub.WantError(t, l.allow("0", "too many", now), "")
}
