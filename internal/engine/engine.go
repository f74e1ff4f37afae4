// Package engine is everything that all backends need and none should own:
// batching writes, holding claims until they are due, running handlers,
// retrying, renewing leases and shutting down. Its input is already valid.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// The most that one Put or Settle is given, as the driver contract promises.
const (
	maxCallItems = 1000
	maxCallBytes = 4 << 20
)

// closeWait is how long Close lets calls in flight finish.
const closeWait = 5 * time.Second

// An Engine drives one backend.
type Engine struct {
	backend   backend.Backend
	info      backend.Info
	logger    *slog.Logger
	abandoned abandonedPuts
	puts      shards

	// Workers close before calls do, so that a draining handler can schedule.
	workers, calls callGroup
	close          func() error
}

// New returns an engine that owns b.
func New(b backend.Backend, logger *slog.Logger) *Engine {
	e := &Engine{backend: b, info: b.Info()}
	e.logger = logger.With("backend", e.info.Name)
	e.puts.init(b, e.flushPuts)
	e.workers.init()
	e.calls.init()
	e.close = sync.OnceValue(func() error {
		e.workers.close(0)
		e.calls.close(closeWait)
		e.puts.wait()
		return b.Close()
	})
	return e
}

// Logger names the backend in what it logs.
func (e *Engine) Logger() *slog.Logger { return e.logger }

// Call runs f, which uses the backend, unless the engine is closed. Close waits
// for f, and ends f's context if that takes long.
func (e *Engine) Call(ctx context.Context, f func(context.Context) error) error {
	if !e.calls.enter() {
		return backend.ErrClosed
	}
	defer e.calls.leave()
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := e.calls.bind(ctx)
	defer cancel()
	return f(ctx)
}

// Run works on a queue until ctx ends or the engine closes, and then drains.
func (e *Engine) Run(ctx context.Context, queue string, handler Handler, policy Policy) error {
	if !e.workers.enter() {
		return backend.ErrClosed
	}
	defer e.workers.leave()
	taking, cancel := e.workers.bind(ctx)
	defer cancel()
	err := newWorker(e, queue, handler, policy).run(taking)
	if ctx.Err() == nil && e.workers.life.Err() != nil {
		if err == nil {
			return backend.ErrClosed
		}
		return errors.Join(backend.ErrClosed, err)
	}
	return err
}

// Close drains the workers and closes the backend. Later calls wait for the
// first, and return its result.
func (e *Engine) Close() error { return e.close() }
