package scanner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/alarm"
	"github.com/tarry-go/tarry/internal/outage"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/polling"
)

// contention paces the repeats of a call that lost to another writer.
var contention = retry.Backoff{First: 200 * time.Microsecond, Limit: 10 * time.Millisecond}

// An Opener opens a dialect from a URL. The config is resolved.
type Opener func(context.Context, backend.Source, polling.Config) (backend.Backend, error)

// Register makes known a dialect's schemes, and any URL parameters of its own.
func Register(open Opener, schemes []string, params ...string) {
	backend.Register(backend.Driver{
		Schemes: schemes,
		Params:  append(params, "interval"),
		Open: func(ctx context.Context, src backend.Source) (backend.Backend, error) {
			interval, err := src.Params.Duration("interval")
			if err != nil {
				return nil, err
			}
			config, err := Resolve(polling.Config{Config: src.Config, Interval: interval})
			if err != nil {
				return nil, err
			}
			return open(ctx, src, config)
		},
	})
}

// Resolve returns c with its defaults filled in, or an ErrInvalid.
func Resolve(c polling.Config) (polling.Config, error) {
	c.Interval = cmp.Or(c.Interval, polling.DefaultInterval)
	if c.Interval < time.Millisecond {
		return c, fmt.Errorf("%w interval: %v, and it must be at least 1ms", backend.ErrInvalid, c.Interval)
	}
	var err error
	c.Config, err = c.Resolve()
	return c, err
}

// Backend is a backend.Backend over a Store.
type Backend struct {
	name   string
	store  Store
	config polling.Config
	alarms alarm.Registry

	// lastTxPut is when a caller's transaction last stored a task that is due soon.
	lastTxPut atomic.Pointer[time.Time]

	startWatch func()
	stopWatch  context.CancelFunc
	watching   sync.WaitGroup
}

// New returns a backend that owns store. config is resolved.
func New(name string, store Store, config polling.Config) *Backend {
	ctx, cancel := context.WithCancel(context.Background())
	b := &Backend{name: name, store: store, config: config, stopWatch: cancel}
	// A process that only schedules has nothing to watch for.
	b.startWatch = sync.OnceFunc(func() {
		if w, ok := store.(Watcher); ok {
			b.watching.Go(func() { b.watch(ctx, w) })
		}
	})
	return b
}

func (b *Backend) watch(ctx context.Context, w Watcher) {
	failures := outage.Tracker{Logger: b.config.Logger.With("backend", b.name), Message: "tarry: not watching; other processes' tasks are noticed at each scan"}
	failures.Retry(ctx, func() error { return w.Watch(ctx, &b.alarms) })
}

// Info implements backend.Backend.
func (b *Backend) Info() backend.Info {
	return backend.Info{
		Name:      b.name,
		Lease:     b.config.Lease,
		LockGrace: b.lockGrace(),
		Repeats:   true,
		Capabilities: backend.Capabilities{
			Durable: true, Cancel: true, Replace: true, ExactCancel: true, Transactional: true,
		},
	}
}

// Consume implements backend.Backend.
func (b *Backend) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	release := func() {}
	if sharer, ok := b.store.(Sharer); ok && sharer.Reserve() != nil {
		release = sharer.Reserve().Keep()
	}
	if err := b.checkRights(ctx, queue); err != nil {
		release()
		return nil, err
	}
	b.startWatch()
	return newConsumer(ctx, b, queue, release), nil
}

// checkRights runs the statements that need each of a worker's rights, on no rows.
func (b *Backend) checkRights(ctx context.Context, queue string) error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	for _, kind := range []Kind{Extend, MarkDead} {
		if _, err := b.settle(ctx, "check a worker's rights", queue, kind, nil); err != nil {
			return err
		}
	}
	return nil
}

// Drop implements backend.Dropper.
func (b *Backend) Drop(ctx context.Context) error {
	return b.untilUncontended(ctx, "drop the namespace", func() error { return b.store.Drop(ctx) })
}

// Close implements backend.Backend.
func (b *Backend) Close() error {
	b.stopWatch()
	b.watching.Wait()
	return b.store.Close()
}

// untilUncontended repeats a call to the store for as long as it meets other writers.
func (b *Backend) untilUncontended(ctx context.Context, doing string, call func() error) error {
	return b.explain(doing, contention.While(ctx, b.metWriter, call))
}

// tryLock is untilUncontended for a call that must not wait for a row, and so may answer ErrLocked.
func (b *Backend) tryLock(ctx context.Context, doing string, call func() error) error {
	err := contention.While(ctx, func(err error) bool { return b.store.Classify(err) == Contended }, call)
	if b.store.Classify(err) == LockTimeout {
		return backend.ErrLocked
	}
	return b.explain(doing, err)
}

// tryBriefly is untilUncontended that soon gives up, and reports whether it did. Other writers
// then have the whole table, or SQLite's whole file.
func (b *Backend) tryBriefly(ctx context.Context, doing string, call func() error) (locked bool, _ error) {
	deadline := time.Now().Add(b.lockGrace() / 8)
	err := contention.While(ctx, func(err error) bool { return b.metWriter(err) && time.Now().Before(deadline) }, call)
	if b.metWriter(err) {
		return true, nil
	}
	return false, b.explain(doing, err)
}

func (b *Backend) metWriter(err error) bool {
	class := b.store.Classify(err)
	return class == Contended || class == LockTimeout
}

// explain is describe that makes an ErrInvalid of a refusal.
func (b *Backend) explain(doing string, err error) error {
	if b.store.Classify(err) == Refused {
		return fmt.Errorf("%w rights or data: %s refuses to %s: %w", backend.ErrInvalid, b.name, doing, err)
	}
	return b.describe(doing, err)
}

func (b *Backend) describe(doing string, err error) error {
	if err == nil || errors.Is(err, backend.ErrInvalid) {
		return err
	}
	return fmt.Errorf("tarry: %s: %s: %w", b.name, doing, err)
}

// scanPause is the longest that a worker may go without a scan. Nothing tells
// when a caller's transaction commits, so after one has stored a task the scans
// start close together, and spread out from there.
func (b *Backend) scanPause() time.Duration {
	if put := b.lastTxPut.Load(); put != nil {
		return min(b.config.Interval, max(2*time.Millisecond, time.Since(*put)/2))
	}
	return b.config.Interval
}

// announce wakes the workers of a queue, here and elsewhere, for a new task.
func (b *Backend) announce(queue string, due time.Time) {
	b.alarms.Set(queue, due)
	if a, ok := b.store.(Announcer); ok {
		a.Announce(queue, due)
	}
}
