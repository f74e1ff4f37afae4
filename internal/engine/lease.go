package engine

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

// A lease is lost only by running out, so the worker learns of a loss from its
// own clock. That works while the server cannot be reached, and it does not
// take a task that was cancelled or replaced while it ran for a lost one. Only for
// a claim that a lock has kept past its lease does it ask the driver as well.

var errClaimLost = errors.New("tarry: the claim on the task was lost")

// leaseLeft is how much longer j is safe from other workers. The caller holds w.mu.
func (w *worker) leaseLeft(j *job, now time.Time) time.Duration {
	// The monotonic clock stands still while the machine is suspended.
	age := func(t time.Time) time.Duration { return max(now.Sub(t), now.Round(0).Sub(t)) }
	left := w.info.Lease - age(j.since)
	if !j.seenLocked.IsZero() {
		left = max(left, w.info.LockGrace-age(j.seenLocked))
	}
	return left
}

// expireIfDue lapses j if its lease has run out. The caller holds w.mu.
func (w *worker) expireIfDue(j *job, now time.Time) {
	if w.info.Lease > 0 && !j.lapsed && w.leaseLeft(j, now) <= 0 {
		j.lapse()
	}
}

// isLost reports whether another worker may have j, as of the last expireIfDue.
func (j *job) isLost() bool { return j.lapsed || isClosed(j.claim.Lost) }

// lapse gives up the claim for good, and cancels its handler if that has started.
func (j *job) lapse() {
	j.lapsed = true
	if j.cancel != nil {
		j.cancel(errClaimLost)
	}
}

// expireLeases cancels each handler as its lease runs out, until ctx ends.
func (w *worker) expireLeases(ctx context.Context) {
	for pause := w.info.Lease / 8; retry.Sleep(ctx, pause) == nil; {
		pause = w.info.Lease / 8
		w.mu.Lock()
		now := time.Now()
		for j := range w.jobs {
			w.expireIfDue(j, now)
			if !j.isLost() {
				pause = min(pause, w.leaseLeft(j, now))
			}
		}
		w.mu.Unlock()
	}
}

// renewLeases extends the leases that are a quarter spent, until ctx ends. It does
// not queue behind other outcomes, and short tasks never need it.
func (w *worker) renewLeases(ctx context.Context) {
	var size batchSize
	for retry.Sleep(ctx, w.renewalPause()) == nil {
		for jobs := w.leasesToRenew(); len(jobs) > 0; {
			some := jobs[:min(len(jobs), size.get())]
			jobs = jobs[len(some):]
			errs := bisect(some, isRefused, func(jobs []*job) []error { return w.renew(ctx, jobs) })
			var fault error
			if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !isLocked(err) }); i >= 0 {
				fault = errs[i]
			}
			if fault != nil && ctx.Err() == nil {
				w.logger.Warn("tarry: renewing leases failed", "error", fault)
				w.health.Failed(ctx, fault, !isRefused(fault))
			}
			if isRefused(fault) {
				continue // the others went through
			}
			size.adjust(len(some), fault)
			if fault != nil {
				break
			}
		}
	}
}

// renewalPause is shorter while a task that was locked is yet to be renewed.
func (w *worker) renewalPause() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	for j := range w.jobs {
		if w.info.LockGrace > 0 && j.wasLocked() && !j.lapsed {
			return min(w.info.Lease, w.info.LockGrace) / 8
		}
	}
	return w.info.Lease / 8
}

func (j *job) wasLocked() bool { return j.seenLocked.After(j.since) }

func (w *worker) renew(ctx context.Context, jobs []*job) []error {
	outcomes := make([]backend.Outcome, len(jobs))
	takenOver := make([]atomic.Bool, len(jobs))
	w.mu.Lock()
	for i, j := range jobs {
		outcomes[i] = backend.Outcome{Claim: j.claim, Action: backend.Extend}
		if j.wasLocked() && time.Since(j.since) >= w.info.Lease {
			outcomes[i].OnStale = func() { takenOver[i].Store(true) }
		}
	}
	w.mu.Unlock()
	// A stalled call must leave time for another.
	ctx, cancel := context.WithTimeout(ctx, w.info.Lease/3)
	defer cancel()
	sent := time.Now()
	errs := w.send(ctx, outcomes)

	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for i, j := range jobs {
		w.expireIfDue(j, now)
		switch {
		case j.isLost():
		case takenOver[i].Load():
			j.lapse()
		case errs[i] == nil:
			j.since = sent
		case isLocked(errs[i]):
			j.seenLocked = sent
		}
	}
	return errs
}

// leasesToRenew lapses those that it is too late for.
func (w *worker) leasesToRenew() (jobs []*job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for j := range w.jobs {
		w.expireIfDue(j, now)
		if !j.isLost() && now.Sub(j.since) >= w.info.Lease/4 {
			jobs = append(jobs, j)
		}
	}
	return jobs
}
