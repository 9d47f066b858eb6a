// Package heap spares a short run of the command that imports it the garbage
// collections of a heap that starts at 4 MiB. It acts during initialization,
// because the linked SDKs would have caused one before main. After the first
// collection, the runtime's defaults are back.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
)

// firstCollection is more memory than most runs ever take.
const firstCollection = 64 << 20

func init() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	percent, limit := debug.SetGCPercent(-1), debug.SetMemoryLimit(firstCollection)
	runtime.AddCleanup(new([32]byte), func(struct{}) {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	}, struct{}{})
}
