package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/retry"
)

const maxReasonBytes = 4 << 10

// DefaultBackoff is also the pause after a Backoff of the user's has panicked.
var DefaultBackoff = retry.Backoff{First: time.Second, Limit: time.Hour}

// A SnoozeError asks for the same attempt again later.
type SnoozeError struct{ Delay time.Duration }

func (e *SnoozeError) Error() string { return "tarry: snoozed for " + e.Delay.String() }

// A PermanentError asks for no more attempts.
type PermanentError struct{ Err error }

func (e *PermanentError) Error() string { return e.Err.Error() }
func (e *PermanentError) Unwrap() error { return e.Err }

// decide turns the handler's result into an outcome. The job's context has ended
// only if the worker itself cut the attempt short, which is no fault of the task's.
func (a *attempt) decide() {
	c := a.job.claim
	if a.err == nil {
		a.outcome = backend.Outcome{Claim: c, Action: backend.Done}
		return
	}
	// This stands if one of the user's functions below does not return.
	a.fail(DefaultBackoff.After(c.Attempt))
	switch snooze, permanent := a.readError(); {
	case snooze != nil && !permanent:
		a.retry(c.Attempt, snooze.Delay)
	case a.job.ctx.Err() != nil:
		a.logger.Warn("tarry: attempt interrupted", "id", c.ID, "attempt", c.Attempt, "cause", context.Cause(a.job.ctx))
		a.outcome = backend.Outcome{Claim: c, Action: backend.Release}
	case permanent || c.Attempt >= a.MaxAttempts:
		a.markDead(a.err)
	default:
		defer a.logPanic("Backoff")
		a.fail(a.Backoff(c.Attempt))
	}
}

// readError finds what the handler's error asks for, which calls the error's methods.
func (a *attempt) readError() (snooze *SnoozeError, permanent bool) {
	defer a.logPanic("a method of the handler's error")
	snooze, _ = errors.AsType[*SnoozeError](a.err)
	_, permanent = errors.AsType[*PermanentError](a.err)
	return snooze, permanent
}

func (a *attempt) fail(pause time.Duration) {
	a.retry(a.job.claim.Attempt+1, pause)
	a.outcome.Reason = reasonOf(a.err)
}

func (a *attempt) retry(number int, pause time.Duration) {
	a.pause = min(max(pause, 0), limits.MaxDelay)
	a.outcome = backend.Outcome{Claim: a.job.claim, Action: backend.Retry}
	a.outcome.Attempt, a.outcome.At = number, time.Now().Round(0).Add(a.pause)
}

func (a *attempt) markDead(err error) {
	c := a.job.claim
	a.logger.Error("tarry: task is dead", "id", c.ID, "attempt", c.Attempt, "error", err)
	a.outcome = backend.Outcome{Claim: c, Action: backend.Dead, Reason: reasonOf(err)}
}

// reasonOf replaces NUL and broken UTF-8, which servers refuse in text.
func reasonOf(err error) string {
	return limits.Shorten(strings.ReplaceAll(strings.ToValidUTF8(fmt.Sprint(err), "\uFFFD"), "\x00", "\uFFFD"), maxReasonBytes)
}
