package engine

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/repeat"
	"github.com/tarry-go/tarry/internal/retry"
)

// A series is one task. The end of an occurrence is a Retry with a new FirstAt, and so one
// step on every backend.

// unreadableWait is how long a series waits for a worker that can read its rule.
const unreadableWait = 10 * time.Second

// readRule reports whether the attempt may go on. A worker that cannot tell when a series
// is next due, as for want of a zone database, leaves the occurrence to one that can.
func (a *attempt) readRule() bool {
	c := a.job.claim
	if c.Repeat == "" {
		return true
	}
	var err error
	if a.rule, err = repeat.Parse(c.Repeat); err != nil {
		a.logger.Error("tarry: this worker cannot read a series' rule, so the occurrence waits for one that can", "id", c.ID, "error", err)
		a.retry(c.Attempt, unreadableWait)
	}
	return err == nil
}

// goOn returns the outcome to record in place of an occurrence's Done or Dead.
func (a *attempt) goOn() backend.Outcome {
	c := a.job.claim
	if a.outcome.Action == backend.Dead && !a.keepDead() {
		return backend.Outcome{Claim: c, Action: backend.Release}
	}
	after := time.Now().Round(0)
	if c.FirstAt.After(after) { // the clock has been set back
		after = c.FirstAt
	}
	next := a.rule.Next(c.Start, after)
	if next.IsZero() {
		return backend.Outcome{Claim: c, Action: backend.Done}
	}
	c.At, c.FirstAt, c.Attempt = next, next, 1
	return backend.Outcome{Claim: c, Action: backend.Retry}
}

// keepDead stores a dead occurrence before its series goes on, so that a crash between the
// two loses neither. It reports false if the worker was stopped or lost its claim first.
func (a *attempt) keepDead() bool {
	writer, ok := backend.Optional[backend.DeadWriter](a.backend)
	dead := backend.DeadRecord{Record: a.job.claim.Record, Reason: a.outcome.Reason, DiedAt: time.Now()}
	err := a.slip("Info.Repeats needs a DeadWriter")
	if ok {
		a.outageWhile("settling").Retry(a.job.ctx, func() error {
			ctx, cancel := context.WithTimeout(a.job.ctx, retry.CallTimeout)
			defer cancel()
			err = writer.PutDead(ctx, a.queue, []backend.DeadRecord{dead})
			if isRefused(err) && !escapeReason(&dead.Reason) {
				return nil
			}
			return err
		})
	}
	if err != nil && a.job.ctx.Err() == nil {
		a.logger.Error("tarry: the backend refuses to keep a dead occurrence; its series goes on", "id", dead.ID, "error", err)
	}
	return a.job.ctx.Err() == nil || err == nil
}
