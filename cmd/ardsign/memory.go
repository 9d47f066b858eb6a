package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstGCPercent lets the heap reach 12 MiB, where Go's default is 4. More
// would add to the memory of every connect.
const firstGCPercent = 300

// delayFirstCollection lets a short run end without collecting garbage. The
// linked libraries fill half of Go's first heap before main starts, so even a
// small manifest would pay for one collection. After the first, the pace is Go's own.
func delayFirstCollection() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(firstGCPercent)

	// The next collection finds the marker unreachable. It holds a pointer, so
	// that Go gives it an allocation of its own.
	marker := new(*byte)
	runtime.AddCleanup(marker, func(percent int) { debug.SetGCPercent(percent) }, usual)
}
