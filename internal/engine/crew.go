package engine

import (
	"sync"
	"sync/atomic"
)

// maxIdle is how many goroutines a crew keeps for later jobs.
const maxIdle = 256

// A crew attempts each job at once, on as few goroutines as that takes. To wake one, or to
// grow a new one's stack, costs more than a quick handler. So while jobs wait, just one more
// goroutine is on its way, and it calls the next only as it takes a job.
type crew struct {
	attempt   func(*job)
	dismissed <-chan struct{} // ends the idle goroutines
	toIdle    chan struct{}
	idle      atomic.Int64

	mu      sync.Mutex
	waiting []*job
	called  bool // a goroutine is on its way
}

func newCrew(attempt func(*job), dismissed <-chan struct{}) *crew {
	return &crew{attempt: attempt, dismissed: dismissed, toIdle: make(chan struct{})}
}

func (c *crew) run(j *job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, j)
	c.call()
}

// call sees to it that a goroutine is on its way. The caller holds c.mu.
func (c *crew) call() {
	if c.called {
		return
	}
	c.called = true
	select {
	case c.toIdle <- struct{}{}:
	default:
		go c.serve()
	}
}

func (c *crew) serve() {
	for more := true; more; more = c.rest() {
		for j := c.next(true); j != nil; j = c.next(false) {
			c.attempt(j)
		}
	}
}

func (c *crew) next(wasCalled bool) (j *job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.called = c.called && !wasCalled
	if len(c.waiting) > 0 {
		j, c.waiting[0] = c.waiting[0], nil
		c.waiting = c.waiting[1:]
	}
	if len(c.waiting) > 0 {
		c.call()
	}
	return j
}

// rest reports whether the goroutine has been called again.
func (c *crew) rest() bool {
	defer c.idle.Add(-1)
	if c.idle.Add(1) > maxIdle {
		return false
	}
	select {
	case <-c.toIdle:
		return true
	case <-c.dismissed:
		return false
	}
}
