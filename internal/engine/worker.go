package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/clock"
	"github.com/tarry-go/tarry/internal/outage"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/timeheap"
	"github.com/tarry-go/tarry/internal/wake"
)

// How long a stopping worker waits for cancelled handlers to return, and then
// for its last outcomes to be recorded.
const (
	cancelWait = time.Second
	settleWait = 3 * time.Second
)

var errGraceOver = errors.New("tarry: the grace period is over")

// A Handler makes one attempt at a record, which is its own to keep.
type Handler func(ctx context.Context, r backend.Record) error

// Policy holds a worker's settings. Only Rate and the hooks may be left out.
type Policy struct {
	Concurrency int
	MaxAttempts int
	Backoff     func(attempt int) time.Duration
	Timeout     time.Duration
	Grace       time.Duration
	Rate        *Rate

	OnAttempt func(context.Context, backend.Record) (_ context.Context, ended func(backend.Outcome, error))
	OnDead    func(context.Context, backend.Outcome)
	OnFailure func(ctx context.Context, queue string, err error)
	OnOutage  func(ctx context.Context, queue string, cause error) (ended func())
}

// A job is a claim on its way through a worker: held until it is due and a
// handler is free, then running, then settling until the backend has its outcome.
type job struct {
	claim backend.Claim

	// Guarded by the worker's mutex.
	entry      *timeheap.Entry[*job] // set while held
	taken      time.Time
	since      time.Time // when the lease last began
	seenLocked time.Time // when a renewal last found the task locked
	lapsed     bool
	started    time.Time // this and the next four are set once running
	slot       time.Time // under a rate limit
	ctx        context.Context
	cancel     context.CancelCauseFunc
	watch      *time.Timer
	verifying  bool // it has a handler's place, and its Timeout has not begun
	overran    bool
	settling   bool
}

// A worker is one call of Run.
type worker struct {
	Policy
	backend backend.Backend
	info    backend.Info
	intake  intake
	queue   string
	handler Handler
	logger  *slog.Logger

	limiter  backend.Limiter // set if there is a Rate
	health   health
	consumer backend.Consumer
	taking   context.Context // ends when no more handlers may start
	base     context.Context // the parent of handlers' contexts
	outcomes *batch.Queue[settlement]
	retries  sync.WaitGroup // the goroutine that repeats outcomes
	handlers sync.WaitGroup
	reports  sync.WaitGroup // attempts that have ended, and are yet to be logged
	roomMade wake.Signal
	crew     *crew

	mu        sync.Mutex
	jobs      map[*job]struct{} // in every stage
	held      timeheap.Heap[*job]
	heldBytes int
	claiming  int // the room that overlapping claims may fill
	gate      gate
	pace      pace
	timer     *clock.Timer // for the next dispatch
	surplus   *time.Timer  // set while a look for too many due jobs is to come
	overruns  *time.Timer  // for the first handler that may outlast its Timeout

	unrecorded []settlement // outcomes whose first try failed
	retrying   bool
}

func newWorker(e *Engine, queue string, handler Handler, policy Policy) *worker {
	w := &worker{
		Policy:   policy,
		backend:  e.backend,
		info:     e.info,
		intake:   intakeOf(e.info),
		gate:     gate{concurrency: policy.Concurrency, slots: newSlots(policy.Rate)},
		queue:    queue,
		handler:  handler,
		logger:   e.logger.With("queue", queue),
		roomMade: wake.NewSignal(),
		jobs:     map[*job]struct{}{},
	}
	w.timer = clock.NewTimer(w.dispatch)
	return w
}

func (w *worker) run(ctx context.Context) error {
	if w.Rate != nil {
		var ok bool
		if w.limiter, ok = backend.Optional[backend.Limiter](w.backend); !ok {
			return fmt.Errorf("%w: %s cannot share a RateLimit between workers", backend.ErrUnsupported, w.info.Name)
		}
	}
	w.health.start(ctx, w)
	defer w.health.stop()
	ctx = outage.WithWatcher(ctx, &w.health)
	if err := w.connect(ctx); w.consumer == nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	w.taking, w.base = ctx, context.WithoutCancel(ctx)
	w.crew = newCrew(w.attempt, ctx.Done())
	upkeep, stopUpkeep := context.WithCancel(w.base)
	defer stopUpkeep()
	w.outcomes = batch.New(
		func(waiting []settlement) int { return min(len(waiting), maxCallItems) },
		func(items []settlement) { w.record(upkeep, items) },
	)
	var fetcher, leases sync.WaitGroup
	var fetchErr error
	fetcher.Go(func() { fetchErr = w.fetch(ctx, stop) })
	if w.info.Lease > 0 {
		leases.Go(func() { w.renewLeases(upkeep) })
		leases.Go(func() { w.expireLeases(upkeep) })
	}
	if limit := w.info.Capabilities.MaxHandlerTime; limit > 0 {
		fetcher.Go(func() { every(ctx, limit/16, func() { w.releaseHeldFor(limit / 16) }) })
	}
	if w.limiter != nil {
		fetcher.Go(func() { w.bookSlots(ctx) })
	}

	<-ctx.Done()
	w.dispatch() // gives back what is held
	err := w.drain()
	fetcher.Wait()
	defer time.AfterFunc(settleWait, stopUpkeep).Stop()
	w.outcomes.Wait()
	w.retries.Wait()
	stopUpkeep()
	leases.Wait()
	w.stopWatchingOverruns()
	w.awaitReports()
	if closeErr := w.consumer.Close(); closeErr != nil {
		w.logger.Warn("tarry: closing the consumer failed", "error", closeErr)
	}
	return cmp.Or(fetchErr, err)
}

// connect sets w.consumer, unless ctx ends first or no further try can help.
func (w *worker) connect(ctx context.Context) error {
	failures := w.outageWhile("connecting")
	for ctx.Err() == nil {
		consumer, err := w.consume(ctx)
		if err == nil && consumer == nil {
			return w.slip("Consume must return a Consumer or an error")
		}
		if err == nil {
			failures.End()
			w.consumer = consumer
			break
		}
		if errors.Is(err, backend.ErrInvalid) {
			return err
		}
		failures.Pause(ctx, err)
	}
	return nil
}

// consume first sees that the worker may book starts, if it will need to.
func (w *worker) consume(ctx context.Context) (backend.Consumer, error) {
	if w.limiter != nil {
		if _, _, err := w.book(ctx, time.Now().Round(0), 0); err != nil {
			return nil, err
		}
	}
	return w.backend.Consume(backend.WithPause(backend.WithLoad(ctx, w.load), w.setPaused), w.queue)
}

func (w *worker) outageWhile(doing string) *outage.Tracker {
	return &outage.Tracker{Logger: w.logger.With("while", doing)}
}

// drain waits for the running handlers, and cancels those that outlast Grace.
func (w *worker) drain() error {
	drained := whenDone(&w.handlers)
	if closesWithin(drained, w.Grace) {
		return nil
	}
	cancelled := w.eachRunning(func(j *job) { j.cancel(errGraceOver) })
	if !closesWithin(drained, cancelWait) {
		// Left to their leases, these tasks would be charged with a crash.
		w.eachRunning(func(j *job) { w.release(j) })
	}
	if cancelled == 0 {
		return nil
	}
	return fmt.Errorf("%w: cancelled %d running on queue %q after %v", errGraceOver, cancelled, w.queue, w.Grace)
}

func (w *worker) eachRunning(f func(*job)) (count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for j := range w.jobs {
		if j.cancel != nil && !j.settling {
			f(j)
			count++
		}
	}
	return count
}

// awaitReports gives the observers of the last attempts a moment to return.
func (w *worker) awaitReports() { closesWithin(whenDone(&w.reports), cancelWait) }

func whenDone(group *sync.WaitGroup) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		group.Wait()
		close(done)
	}()
	return done
}

func closesWithin(c <-chan struct{}, d time.Duration) bool {
	select {
	case <-c:
		return true
	case <-time.After(d):
		return false
	}
}

func every(ctx context.Context, period time.Duration, f func()) {
	for retry.Sleep(ctx, period) == nil {
		f()
	}
}
