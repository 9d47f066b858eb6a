package inflight_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/inflight"
)

var whole = make([]byte, limit.BytesInFlight.Max)

func read(ctx context.Context, b *inflight.Budget, size int64) (*inflight.Lease, error) {
	body := b.Body(ctx, io.NopCloser(bytes.NewReader(whole[:size])))
	_, err := io.Copy(io.Discard, body)
	return body.EndMessage(), err
}

func TestASpentBudgetRefusesOnlyLargeMessages(t *testing.T) {
	b := inflight.New(time.Millisecond)
	first, err1 := read(t.Context(), b, limit.BytesInFlight.Max)
	_, err2 := read(t.Context(), b, limit.BytesInFlight.Max) // which overdraws it
	_, err3 := read(t.Context(), b, limit.SmallMessage.Max)
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	if _, err := read(t.Context(), b, 1<<20); !limit.BytesInFlight.Met(err) {
		t.Errorf("got %v", err)
	}
	first.Release()
	first.Release()
	if _, err := read(t.Context(), b, limit.BytesInFlight.Max/2); err != nil {
		t.Error(err)
	}
	if _, err := read(t.Context(), b, limit.BytesInFlight.Max); !limit.BytesInFlight.Met(err) {
		t.Errorf("a lease was released twice: %v", err)
	}
}

func TestReadersDoNotWaitForEachOtherForEver(t *testing.T) {
	b := inflight.New(time.Hour)
	var readers sync.WaitGroup
	for range 20 {
		readers.Go(func() {
			lease, err := read(t.Context(), b, limit.BytesInFlight.Max)
			lease.Release()
			if err != nil {
				t.Error(err)
			}
		})
	}
	readers.Wait()
}
