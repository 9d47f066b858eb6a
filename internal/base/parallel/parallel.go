// Package parallel spreads numbered work over a bounded set of goroutines.
package parallel

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Network is the number of workers for work that waits on other hosts.
const Network = 64

// CPU returns the number of workers for work that computes.
func CPU() int { return runtime.GOMAXPROCS(0) }

// Each calls do for 0 to n-1, on at most workers goroutines.
func Each(n, workers int, do func(i int)) {
	var next atomic.Int64
	work := func() {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			do(i)
		}
	}
	var wg sync.WaitGroup
	for range min(workers, n) - 1 {
		wg.Go(work)
	}
	work()
	wg.Wait()
}

// Try is [Each] for work that can fail. It starts nothing once a call has
// failed or ctx has ended, and returns the error of the lowest number.
func Try(ctx context.Context, n, workers int, do func(i int) error) error {
	var failed atomic.Bool
	errs := make([]error, n)
	Each(n, workers, func(i int) {
		if failed.Load() || ctx.Err() != nil {
			return
		}
		errs[i] = do(i)
		if errs[i] != nil {
			failed.Store(true)
		}
	})
	if err := ctx.Err(); err != nil {
		return err
	}
	return cmp.Or(errs...)
}
