// Package ladder plans how a task crosses a broker that offers only fixed delays.
//
// Each hop is planned afresh from the absolute due time, so neither a late hop
// nor a rung that is shorter than it claims can make a task early.
package ladder

import (
	"slices"
	"time"
)

// A Ladder is a broker's fixed delays.
type Ladder struct {
	// Rungs are in ascending order. There is at least one.
	Rungs []time.Duration
	// Margin is how late the broker may be with a hop. The last hop aims that
	// far ahead of the due time, and the worker holds the task for the rest.
	Margin time.Duration
}

// Hold is the longest that a worker holds a task.
func (l Ladder) Hold() time.Duration { return l.Rungs[0] + l.Margin }

// Next returns the index of the longest rung that fits the remaining time, or
// false if what remains is for the worker to hold.
func (l Ladder) Next(remaining time.Duration) (rung int, ok bool) {
	if remaining < l.Hold() {
		return 0, false
	}
	rung, exact := slices.BinarySearch(l.Rungs, remaining-l.Margin)
	if !exact {
		rung--
	}
	return rung, true
}

// Plan returns the hops of a delay on a broker that takes no time itself.
func (l Ladder) Plan(delay time.Duration) (hops []time.Duration, hold time.Duration) {
	for rung, ok := l.Next(delay); ok; rung, ok = l.Next(delay) {
		hops = append(hops, l.Rungs[rung])
		delay -= l.Rungs[rung]
	}
	return hops, delay
}

// Cap returns the remaining time with which to plan a hop that may not exceed longest.
func (l Ladder) Cap(remaining, longest time.Duration) time.Duration {
	return min(remaining, max(longest+l.Margin, l.Hold()))
}
