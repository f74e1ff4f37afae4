package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/repeat"
)

// An attempt is one run of a job, from its start to the last of the user's hooks.
// Its steps are deferred, so that each is taken even if the user's function in the
// one before has panicked or called runtime.Goexit.
type attempt struct {
	*worker
	job  *job
	rule repeat.Rule // of a series, once its occurrence is sure to run

	err     error // the handler's
	outcome backend.Outcome
	pause   time.Duration // before a retry
	ended   func(backend.Outcome, error)
}

// Dropped takes the place of a Retry that will not come, since the task was replaced
// or cancelled as it ran. Only OnAttempt's function sees it.
const Dropped backend.Action = 0

// attempt runs the handler, and settles the job however the handler ends.
func (w *worker) attempt(j *job) {
	verdict := w.verify(j)
	if verdict == heldAgain {
		return
	}
	a := attempt{worker: w, job: j}
	defer a.conclude()
	switch c := j.claim; {
	case c.Err != nil:
		a.markDead(c.Err)
	case verdict != 0:
		a.outcome = backend.Outcome{Claim: c, Action: verdict}
	case !a.readRule():
	case c.Attempt > w.MaxAttempts:
		a.markDead(fmt.Errorf("no attempt left after %d; the last may have killed its worker", c.Attempt-1))
	default:
		a.handle()
	}
}

var errGoexit = errors.New("the handler called runtime.Goexit")

func (a *attempt) handle() {
	defer func() {
		if p := recover(); p != nil {
			a.err = fmt.Errorf("panic: %v\n\n%s", p, debug.Stack())
		}
		a.decide()
	}()
	a.err = errGoexit // unless it returns
	ctx, cancel := context.WithTimeout(a.job.ctx, a.Timeout)
	defer cancel()
	if annotate := a.job.claim.Annotate; annotate != nil {
		ctx = annotate(ctx)
	}
	record := a.job.claim.Clone()
	if a.OnAttempt != nil {
		ctx, a.ended = a.OnAttempt(ctx, record)
	}
	a.err = a.handler(ctx, record)
}

func (a *attempt) conclude() {
	if a.outcome.Action == backend.Retry {
		a.concludeRetry()
		return
	}
	defer func() {
		s := settlement{job: a.job, outcome: a.outcome}
		if a.rule != nil && a.outcome.Action != backend.Release {
			s.outcome = a.goOn()
		}
		a.finish(s)
	}()
	if a.outcome.Action == backend.Dead && a.OnDead != nil {
		defer a.reportDeath()
	}
	a.report()
}

// concludeRetry frees the handler's slot, but reports only after the backend's
// first answer. Until then nobody knows whether the retry will come.
func (a *attempt) concludeRetry() {
	answer, dropped := make(chan bool, 1), false
	if a.finish(settlement{job: a.job, outcome: a.outcome, dropped: answer}) {
		defer a.reports.Done()
		dropped = <-answer
	}
	switch c := a.job.claim; {
	case dropped:
		a.outcome.Action = Dropped
		a.logger.Warn("tarry: retry dropped; the task was replaced or cancelled as it ran", "id", c.ID, "attempt", c.Attempt, "error", a.err)
	case a.outcome.Attempt > c.Attempt:
		a.logger.Warn("tarry: attempt failed", "id", c.ID, "attempt", c.Attempt, "retry_in", a.pause, "error", a.err)
	}
	a.report()
}

func (a *attempt) report() {
	if a.ended != nil {
		defer a.logPanic("an observer")
		a.ended(a.outcome, a.err)
	}
}

func (a *attempt) reportDeath() {
	defer a.logPanic("OnDead")
	ctx, cancel := context.WithTimeout(a.job.ctx, a.Timeout)
	defer cancel()
	a.OnDead(ctx, a.outcome)
}

// logPanic is deferred around a call of one of the user's functions.
func (a *attempt) logPanic(function string) {
	if p := recover(); p != nil {
		a.logger.Error("tarry: "+function+" panicked", "id", a.job.claim.ID, "panic", p, "stack", string(debug.Stack()))
	}
}

// finish frees a running job's slot, and reports whether the outcome was queued.
// It is not if a shutdown has given the task back already.
func (w *worker) finish(s settlement) (queued bool) {
	defer w.handlers.Done()
	w.mu.Lock()
	w.stopRunning(s.job)
	w.pace.add(time.Since(s.job.started))
	queued = w.settle(s)
	w.mu.Unlock()
	w.dispatch()
	return queued
}

// stopRunning undoes start. The caller holds w.mu.
func (w *worker) stopRunning(j *job) {
	j.cancel(nil)
	if j.watch != nil {
		j.watch.Stop()
	}
	w.gate.leave()
}
