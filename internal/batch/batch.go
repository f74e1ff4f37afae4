// Package batch gathers items behind the call in flight. A lone item goes at
// once, and batches grow only as far as the server's pace makes them.
package batch

import (
	"runtime"
	"sync"
	"time"
)

// stall is how long a call may hold back the next one. Without a bound, one
// locked row or dead connection would stop every other caller.
const stall = 250 * time.Millisecond

// A Queue passes items to a flush function in the order they came. It runs no
// goroutine while it is empty.
type Queue[T any] struct {
	cut   func(waiting []T) int
	flush func(items []T, makeWay func())

	flushers sync.WaitGroup
	mu       sync.Mutex
	waiting  []T
	inFlight bool
}

// New returns a queue that gives flush the first cut(waiting) items at a time.
// cut must return at least one.
func New[T any](cut func(waiting []T) int, flush func(items []T)) *Queue[T] {
	return NewOverlapping(cut, func(items []T, _ func()) { flush(items) })
}

// NewOverlapping is New for a flush with a second step, which need not hold back the next
// flush. It calls makeWay between the two.
func NewOverlapping[T any](cut func(waiting []T) int, flush func(items []T, makeWay func())) *Queue[T] {
	return &Queue[T]{cut: cut, flush: flush}
}

// Add queues an item, and does not block.
func (q *Queue[T]) Add(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, item)
	if !q.inFlight {
		q.inFlight = true
		q.flushers.Go(q.drain)
	}
}

// Wait blocks until every item has been flushed. No Add may run beside it.
func (q *Queue[T]) Wait() { q.flushers.Wait() }

func (q *Queue[T]) drain() {
	for items := q.next(); len(items) > 0; items = q.next() {
		q.flushers.Add(1) // for the relief, if it comes
		relief := time.AfterFunc(stall, func() {
			defer q.flushers.Done()
			q.drain()
		})
		q.flush(items, func() {
			if relief.Stop() {
				relief.Reset(0)
			}
		})
		if !relief.Stop() {
			return
		}
		q.flushers.Done()
		q.gather(len(items))
	}
}

// gather yields to the callers that a flush has just answered, for as long as they
// keep coming back. Otherwise they would split into two halves that take turns,
// and each call to the server would carry half of what it could.
func (q *Queue[T]) gather(answered int) {
	const patience, plenty = 8, 128 // yields with nobody new; items
	// On a busy machine one yield can take long.
	deadline := time.Now().Add(250 * time.Microsecond)
	count := q.count()
	for want, idle := min(count+answered, plenty), 0; want > 1 && count < want && idle < patience && time.Now().Before(deadline); idle++ {
		runtime.Gosched()
		if now := q.count(); now > count {
			count, idle = now, 0
		}
	}
}

func (q *Queue[T]) count() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

func (q *Queue[T]) next() []T {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		q.waiting, q.inFlight = nil, false
		return nil
	}
	n := q.cut(q.waiting)
	items := q.waiting[:n:n]
	q.waiting = q.waiting[n:]
	return items
}
