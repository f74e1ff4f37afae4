package engine

import (
	"context"
	"sync"
	"time"
)

// A gate admits calls until it closes, and then sees the last of them out.
type gate struct {
	life   context.Context // ends when those inside must hurry
	end    context.CancelFunc
	inside sync.WaitGroup

	mu     sync.RWMutex
	closed bool
}

func (g *gate) init() { g.life, g.end = context.WithCancel(context.Background()) }

func (g *gate) enter() bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if !g.closed {
		g.inside.Add(1)
	}
	return !g.closed
}

func (g *gate) leave() { g.inside.Done() }

// bind returns a context that ends with ctx or with the gate's life.
func (g *gate) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(g.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// close waits for those inside, and ends their contexts after patience.
func (g *gate) close(patience time.Duration) {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	defer g.end()
	defer time.AfterFunc(patience, g.end).Stop()
	g.inside.Wait()
}
