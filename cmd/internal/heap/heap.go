// Package heap sets the pace of a command's garbage collector. A run's budget
// bounds the memory that is live, and the pace bounds the garbage beside it.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// firstPercent lets a short run end without a collection.
	firstPercent = 300
	// usualPercent is Go's own pace, at which a heap doubles between two collections.
	usualPercent = 100
	leastPercent = 20
	// softLimit has freed memory given back in time to stay under 1 GiB. It yields to a larger live heap.
	softLimit = 800 << 20
)

// The linked libraries fill Go's first heap before main starts, so the first
// pace is set here. Go initializes this package early, since it imports little.
func init() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(firstPercent)
	}
}

// Pace lets a large heap grow by about headroom bytes between two collections,
// where Go would let it double. It does nothing if the user has set GOGC.
func Pace(headroom uint64) {
	if os.Getenv("GOGC") != "" {
		return
	}
	limitMemory(0)
	paceAfterCollection(headroom, firstPercent)
}

func paceAfterCollection(headroom uint64, current int) {
	// The next collection finds the marker unreachable. It holds a pointer, so
	// that Go gives it an allocation of its own.
	marker := new(*byte)
	runtime.AddCleanup(marker, func(current int) {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		wanted := percent(live[0].Value.Uint64(), headroom)
		limitMemory(live[0].Value.Uint64())
		if wanted != current {
			debug.SetGCPercent(wanted)
		}
		paceAfterCollection(headroom, wanted)
	}, current)
}

func limitMemory(live uint64) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(max(softLimit, live+live/4)))
	}
}

// percent returns by how much a live heap may grow before it is collected.
func percent(live, headroom uint64) int {
	return int(min(max(100*headroom/max(live, 1), leastPercent), usualPercent))
}
