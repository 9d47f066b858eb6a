package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Go lets a heap double between two collections. A refresh holds two copies of
// a large catalog, and doubling that would decide how much memory a pod needs.
// A small heap keeps the default, since collecting it more often would slow every call.
const (
	heapHeadroom   = 48 << 20
	leastGCPercent = 20
)

// gcPercent returns by how many percent a live heap may grow before it is collected.
func gcPercent(live uint64) int {
	return int(min(max(100*heapHeadroom/max(live, 1), leastGCPercent), 100))
}

// paceCollector keeps the collector at [gcPercent] until ctx ends.
func paceCollector(ctx context.Context) {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	current := 100
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(live)
		wanted := gcPercent(live[0].Value.Uint64())
		if wanted != current {
			debug.SetGCPercent(wanted)
			current = wanted
		}
	}
}
