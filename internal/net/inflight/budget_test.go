package inflight_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ardsign/ardsign/internal/base/limit"
	"github.com/ardsign/ardsign/internal/net/inflight"
)

var whole = make([]byte, limit.BytesInFlight.Max)

func read(ctx context.Context, b *inflight.Budget, size int64) (*inflight.Lease, error) {
	body := inflight.Charge(inflight.With(ctx, b), io.NopCloser(bytes.NewReader(whole[:size])))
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

func TestKeptMessagesAddUp(t *testing.T) {
	b := inflight.New(time.Millisecond)
	for range 2 {
		ctx, release := inflight.Keeping(t.Context(), b)
		defer release()
		for page := range slices.Chunk(whole, int(limit.SmallMessage.Max)) {
			body := inflight.Charge(ctx, io.NopCloser(bytes.NewReader(page)))
			_, _ = io.Copy(io.Discard, body)
			body.EndMessage().Release()
		}
	}
	if _, err := read(t.Context(), b, 1<<20); !limit.BytesInFlight.Met(err) {
		t.Errorf("got %v", err)
	}
}

func TestASenderThatStallsIsCutOffOnlyIfAnotherWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := inflight.New(time.Minute)
		ended := make(chan error, 2)
		for range cap(ended) {
			in, out := io.Pipe()
			defer in.Close()
			go func() {
				body := inflight.Charge(inflight.With(t.Context(), b), in)
				_, err := io.Copy(io.Discard, body)
				body.EndMessage().Release()
				ended <- err
			}()
			_, _ = out.Write(whole)
			synctest.Wait()
		}
		time.Sleep(time.Hour)
		if len(ended) > 0 {
			t.Fatal(<-ended)
		}
		if _, err := read(t.Context(), b, 1<<20); err != nil || !limit.BytesInFlight.Met(<-ended) {
			t.Errorf("got %v", err)
		}
	})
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
