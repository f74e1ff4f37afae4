// Package usage measures what this process costs, from the kernel's counters, so
// that it treats every client alike.
package usage

import (
	"runtime"
	"time"
)

// Usage is a running total.
type Usage struct {
	CPU time.Duration
	// Calls counts the packets with data that the open TCP connections have
	// sent. A small request is one, and so is a heartbeat.
	Calls int
}

// LiveHeap collects garbage, and returns the bytes that are left.
func LiveHeap() float64 {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
