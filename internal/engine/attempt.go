package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/limits"
)

const maxReasonBytes = 4 << 10

// A SnoozeError asks for the same attempt again later.
type SnoozeError struct{ Delay time.Duration }

func (e *SnoozeError) Error() string { return "tarry: snoozed for " + e.Delay.String() }

// A PermanentError asks for no more attempts.
type PermanentError struct{ Err error }

func (e *PermanentError) Error() string { return e.Err.Error() }
func (e *PermanentError) Unwrap() error { return e.Err }

// attempt runs the handler, and settles the job however the handler ends.
func (w *worker) attempt(ctx context.Context, j *job) {
	var outcome backend.Outcome
	var err error
	var ended func(backend.Outcome, error)
	defer func() {
		if outcome.Action == 0 {
			err = errors.New("the handler called runtime.Goexit")
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v\n\n%s", p, debug.Stack())
			}
			outcome = w.judge(ctx, j.claim, err)
		}
		w.conclude(ctx, j, outcome, err, ended)
	}()
	switch c := j.claim; {
	case c.Err != nil:
		outcome = w.bury(c, c.Err)
	case c.Attempt > w.MaxAttempts:
		outcome = w.bury(c, fmt.Errorf("no attempt left after %d; the last may have killed its worker", c.Attempt-1))
	default:
		timed, cancel := context.WithTimeout(ctx, w.Timeout)
		defer cancel()
		if c.Annotate != nil {
			timed = c.Annotate(timed)
		}
		record := c.Clone()
		if w.OnAttempt != nil {
			timed, ended = w.OnAttempt(timed, record)
		}
		err = w.handler(timed, record)
		outcome = w.judge(ctx, c, err)
	}
}

// conclude calls the user's hooks, and settles the job however they end.
func (w *worker) conclude(ctx context.Context, j *job, outcome backend.Outcome, err error, ended func(backend.Outcome, error)) {
	defer func() {
		j.cancel(nil)
		w.mu.Lock()
		if j.watch != nil {
			j.watch.Stop()
		}
		w.running--
		w.settle(j, outcome)
		w.mu.Unlock()
		w.dispatch()
		w.handlers.Done()
	}()
	if ended == nil && outcome.Action != backend.Dead {
		return
	}
	defer func() {
		if p := recover(); p != nil {
			w.logger.Error("tarry: a hook panicked", "id", j.claim.ID, "panic", p, "stack", string(debug.Stack()))
		}
	}()
	if ended != nil {
		ended(outcome, err)
	}
	if outcome.Action == backend.Dead && w.OnDead != nil {
		timed, cancel := context.WithTimeout(ctx, w.Timeout)
		defer cancel()
		w.OnDead(timed, outcome)
	}
}

// judge turns a handler's result into an outcome. ctx has ended only if the
// worker itself cut the attempt short, which is no fault of the task's.
func (w *worker) judge(ctx context.Context, c backend.Claim, err error) backend.Outcome {
	if err == nil {
		return backend.Outcome{Claim: c, Action: backend.Done}
	}
	snooze, snoozed := errors.AsType[*SnoozeError](err)
	_, permanent := errors.AsType[*PermanentError](err)
	switch {
	case snoozed && !permanent:
		return retryIn(c, snooze.Delay)
	case ctx.Err() != nil:
		w.logger.Warn("tarry: attempt interrupted", "id", c.ID, "attempt", c.Attempt, "cause", context.Cause(ctx))
		return backend.Outcome{Claim: c, Action: backend.Release}
	case permanent || c.Attempt >= w.MaxAttempts:
		return w.bury(c, err)
	}
	pause := w.Backoff(c.Attempt)
	w.logger.Warn("tarry: attempt failed", "id", c.ID, "attempt", c.Attempt, "retry_in", pause, "error", err)
	c.Attempt++
	return retryIn(c, pause)
}

func retryIn(c backend.Claim, pause time.Duration) backend.Outcome {
	c.At = time.Now().Round(0).Add(min(max(pause, 0), limits.MaxDelay))
	return backend.Outcome{Claim: c, Action: backend.Retry}
}

func (w *worker) bury(c backend.Claim, err error) backend.Outcome {
	w.logger.Error("tarry: task is dead", "id", c.ID, "attempt", c.Attempt, "error", err)
	// Servers refuse NUL and broken UTF-8 in text, and would refuse for ever.
	reason := strings.ReplaceAll(strings.ToValidUTF8(fmt.Sprint(err), "\uFFFD"), "\x00", "\uFFFD")
	reason = strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")
	return backend.Outcome{Claim: c, Action: backend.Dead, Reason: reason}
}
