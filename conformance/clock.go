package conformance

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
)

const (
	tick = 20 * time.Millisecond
	// soon is the contract's "within seconds".
	soon = 10 * time.Second
)

// A clock counts the ticks of a timer, and so stands still while the machine
// keeps the process waiting. A bound on it is a bound on the backend alone.
type clock struct{ ticks atomic.Int64 }

// startClock returns a clock that runs until the case ends.
func (t *trial) startClock() *clock {
	c := &clock{}
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for retry.Sleep(t.ctx, tick) == nil {
			c.ticks.Add(1)
		}
	})
	t.cleanups = append(t.cleanups, ticking.Wait)
	return c
}

func (c *clock) now() time.Duration { return time.Duration(c.ticks.Load()) * tick }

// reachSoon waits for a count that should be reached within seconds.
func (t *trial) reachSoon(what string, want int, count func() int) {
	c := t.startClock()
	for n := count(); n < want; n = count() {
		if c.now() > soon {
			t.failf("%d %s in %v, want %d", n, what, soon, want)
		}
		t.sleep(tick)
	}
}

// reachSteadily waits for a count for as long as it keeps growing.
func (t *trial) reachSteadily(what string, want int, count func() int) {
	c := t.startClock()
	most, grew := 0, c.now()
	for n := count(); n < want; n = count() {
		if n > most {
			most, grew = n, c.now()
		} else if c.now()-grew > soon {
			t.failf("%d of %d %s, and then none for %v", n, want, what, soon)
		}
		t.sleep(5 * tick)
	}
}
