// Package usage measures what this process costs, from the kernel's counters, so
// that it treats every client alike.
package usage

import "time"

// Usage is a running total.
type Usage struct {
	CPU time.Duration
	// Calls counts the packets with data that the open TCP connections have
	// sent. A small request is one, and so is a heartbeat.
	Calls int
}
