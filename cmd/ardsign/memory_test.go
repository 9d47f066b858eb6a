package main

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func gcPercent() uint64 {
	sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// A pace that stayed raised would double the memory of a large manifest.
func TestOnlyTheFirstCollectionIsDelayed(t *testing.T) {
	t.Setenv("GOGC", "")
	runtime.GC() // so that no other falls between the next three lines
	usual := gcPercent()
	delayFirstCollection()
	if got := gcPercent(); got != firstGCPercent {
		t.Errorf("before the first collection GOGC is %d, want %d", got, firstGCPercent)
	}

	runtime.GC()
	deadline := time.Now().Add(time.Minute)
	for gcPercent() != usual {
		if time.Now().After(deadline) {
			t.Fatalf("after the first collection GOGC is %d, want %d", gcPercent(), usual)
		}
		time.Sleep(time.Millisecond)
	}
}

func TestTheUsersGOGCIsKept(t *testing.T) {
	t.Setenv("GOGC", "50")
	before := gcPercent()
	delayFirstCollection()
	if got := gcPercent(); got != before {
		t.Errorf("GOGC went from %d to %d", before, got)
	}
}
