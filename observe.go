package tarry

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/engine"
)

// An Observer sees a scheduler's work, for metrics and traces. Its functions may
// be nil. They are called concurrently, and should be quick.
type Observer struct {
	// Headers returns headers to add to the tasks of a Schedule or ScheduleBatch.
	// A task's own come first, and one with no room for them goes without.
	Headers func(ctx context.Context) map[string]string

	// Scheduled is called for each task that a backend has acknowledged.
	Scheduled func(ctx context.Context, t Task)

	// Attempt is called just before each handler. It returns the handler's
	// context, and a function to call with what the worker makes of its result.
	// For a retry or a snooze, that call waits for the backend's first answer,
	// and so may come after the next attempt has begun.
	Attempt func(ctx context.Context, d Delivery) (context.Context, func(Outcome, error))

	// Dead is called for each task that dies, even if no handler ran.
	Dead func(ctx context.Context, t DeadTask)

	// Failed is called for each call to the backend that fails, be it a worker's or that
	// of a Schedule, ScheduleBatch or Cancel.
	Failed func(ctx context.Context, queue string, err error)

	// Outage is called when a worker's calls begin to fail. It returns a function, or nil,
	// to call when they have not failed for a few seconds and the server answers, or when
	// that worker stops.
	Outage func(ctx context.Context, queue string, cause error) (ended func())
}

// An Outcome is how an attempt ended.
type Outcome string

// The outcomes.
const (
	OutcomeDone        Outcome = "done"
	OutcomeRetry       Outcome = "retry"
	OutcomeSnoozed     Outcome = "snoozed"
	OutcomeDead        Outcome = "dead"
	OutcomeInterrupted Outcome = "interrupted" // by a shutdown or a lost claim
	OutcomeDropped     Outcome = "dropped"     // no retry will come: the task was replaced or cancelled as it ran
)

// Observe adds an observer. There may be several.
func Observe(o Observer) Option {
	return func(s *settings) { s.observers = append(s.observers, o) }
}

// OnDead sets a function to call when a task dies on this worker, just before
// that is recorded. After a fault it may be called twice. The task has no Key yet.
func OnDead(f func(ctx context.Context, t DeadTask)) RunOption {
	return func(s *runSettings) { s.onDead = f }
}

type observers []Observer

// headers returns nil if no observer has any.
func (all observers) headers(ctx context.Context) (headers map[string]string) {
	for _, o := range all {
		if o.Headers != nil {
			headers = merged(o.Headers(ctx), headers)
		}
	}
	return headers
}

func merged(base, over map[string]string) map[string]string {
	if len(base) == 0 {
		return over
	}
	both := maps.Clone(base)
	maps.Copy(both, over)
	return both
}

func (all observers) scheduled(ctx context.Context, t Task) {
	for _, o := range all {
		if o.Scheduled != nil {
			o.Scheduled(ctx, t)
		}
	}
}

func (all observers) attempt(ctx context.Context, r backend.Record) (context.Context, func(backend.Outcome, error)) {
	var ends []func(Outcome, error)
	for _, o := range all {
		if o.Attempt != nil {
			var end func(Outcome, error)
			ctx, end = o.Attempt(ctx, attemptOf(r))
			if end != nil {
				ends = append(ends, end)
			}
		}
	}
	return ctx, func(verdict backend.Outcome, err error) {
		outcome := outcomes[verdict.Action]
		if outcome == OutcomeRetry && verdict.Attempt == r.Attempt {
			outcome = OutcomeSnoozed
		}
		for _, end := range slices.Backward(ends) {
			end(outcome, err)
		}
	}
}

var outcomes = map[backend.Action]Outcome{
	backend.Done: OutcomeDone, backend.Retry: OutcomeRetry, backend.Dead: OutcomeDead, backend.Release: OutcomeInterrupted,
	engine.Dropped: OutcomeDropped,
}

func (all observers) dead(ctx context.Context, verdict backend.Outcome) {
	for _, o := range all {
		if o.Dead != nil {
			o.Dead(ctx, DeadTask{Delivery: deliveryOf(verdict.Clone()), Reason: verdict.Reason, DiedAt: time.Now(), Err: verdict.Err})
		}
	}
}

// isFault tells a failure of the backend from an answer, and from a caller who gave up.
func isFault(err error) bool {
	answers := []error{ErrUnsupported, ErrExists, ErrNotFound, ErrRunning, ErrClosed, context.Canceled}
	return err != nil && !slices.ContainsFunc(answers, func(answer error) bool { return errors.Is(err, answer) })
}

func (all observers) failed(ctx context.Context, queue string, err error) {
	for _, o := range all {
		if o.Failed != nil && isFault(err) {
			o.Failed(ctx, queue, err)
		}
	}
}

func (all observers) outage(ctx context.Context, queue string, cause error) (ended func()) {
	var ends []func()
	for _, o := range all {
		if o.Outage != nil {
			if end := o.Outage(ctx, queue, cause); end != nil {
				ends = append(ends, end)
			}
		}
	}
	return func() {
		for _, end := range slices.Backward(ends) {
			end()
		}
	}
}
