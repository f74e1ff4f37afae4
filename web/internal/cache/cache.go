// Package cache lets any number of viewers share each read of the backend. Nothing is
// read while nobody looks.
package cache

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
)

const (
	// A thing is read at most once in each period. Values expire as the clock passes a
	// multiple of it, so viewers who ask at different moments cause no more reads.
	period = 3 * time.Second

	maxRest     = 2 * time.Minute
	readTimeout = 2 * time.Minute
	// A value that nobody has asked about for maxIdle is dropped.
	maxIdle = 2 * time.Minute
	// Past maxEntries, so is any that is not being read.
	maxEntries = 1000
)

// A Group is caches whose values expire together.
type Group struct {
	restFactor int

	mu      sync.Mutex
	current context.Context // of the reads since the last Expire
	cancel  context.CancelFunc
	closed  bool
	reads   sync.WaitGroup
}

// NewGroup returns a Group, which must be closed. Each of its reads is followed by a rest of
// restFactor times its length, up to two minutes.
func NewGroup(restFactor int) *Group {
	g := &Group{restFactor: restFactor}
	g.current, g.cancel = context.WithCancel(context.Background())
	return g
}

// Expire drops every value, and ends the reads under way.
func (g *Group) Expire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cancel()
	g.current, g.cancel = context.WithCancel(context.Background())
}

// Close ends the reads under way, and allows no more.
func (g *Group) Close() {
	g.mu.Lock()
	g.closed = true
	g.cancel()
	g.mu.Unlock()
	g.reads.Wait()
}

// A Result is what a read has returned.
type Result[V any] struct {
	Value V
	Err   error
	At    time.Time // when the read began; zero until one has ended
}

// Ready reports whether a read has ended.
func (r Result[V]) Ready() bool { return !r.At.IsZero() }

// A Cache keeps the last result of a function for each key.
type Cache[K comparable, V any] struct {
	group   *Group
	read    func(context.Context, K) (V, error)
	entries map[K]*entry[V] // under group.mu
}

type entry[V any] struct {
	last    Result[V]
	took    time.Duration
	expires time.Time
	asked   time.Time

	scope context.Context // ends when the group expires, and the entry with it
	done  chan struct{}   // closed when the read that is under way ends; nil if none is
}

// New returns a cache of what read returns.
func New[K comparable, V any](g *Group, read func(context.Context, K) (V, error)) *Cache[K, V] {
	return &Cache[K, V]{group: g, read: read, entries: map[K]*entry[V]{}}
}

// Get returns a current result if it can before ctx ends, and otherwise the last one. It
// does not wait for a read that is likely to take longer. The read goes on without it.
func (c *Cache[K, V]) Get(ctx context.Context, key K) Result[V] {
	for {
		e, seen := c.begin(key)
		if deadline, limited := ctx.Deadline(); seen.done == nil || limited && seen.took > time.Until(deadline) {
			return seen.last
		}
		select {
		case <-ctx.Done():
			return seen.last
		case <-e.scope.Done():
		case <-seen.done:
		}
		if e.scope.Err() == nil {
			c.group.mu.Lock()
			defer c.group.mu.Unlock()
			return e.last
		}
	}
}

// begin starts a read if one is due. It returns the key's entry, and a copy that needs no lock.
func (c *Cache[K, V]) begin(key K) (e *entry[V], seen entry[V]) {
	g, now := c.group, time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, entry[V]{last: Result[V]{Err: backend.ErrClosed, At: now}}
	}
	maps.DeleteFunc(c.entries, func(_ K, e *entry[V]) bool {
		return e.done == nil && (now.Sub(e.asked) > maxIdle || len(c.entries) > maxEntries)
	})
	e = c.entries[key]
	if e == nil || e.scope != g.current {
		e = &entry[V]{scope: g.current}
		c.entries[key] = e
	}
	e.asked = now
	if e.done == nil && !now.Before(e.expires) {
		e.done = make(chan struct{})
		g.reads.Go(func() { c.refresh(key, e) })
	}
	return e, *e
}

func (c *Cache[K, V]) refresh(key K, e *entry[V]) {
	ctx, cancel := context.WithTimeout(e.scope, readTimeout)
	defer cancel()
	began := time.Now()
	value, err := c.read(ctx, key)
	took := time.Since(began)

	c.group.mu.Lock()
	defer c.group.mu.Unlock()
	close(e.done)
	e.done = nil
	rest := min(time.Duration(c.group.restFactor)*took, maxRest)
	if err != nil {
		rest = 0 // or an outage would seem to last
	}
	e.last, e.took, e.expires = Result[V]{value, err, began}, took, time.Now().Add(rest).Truncate(period).Add(period)
}
