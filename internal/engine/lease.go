package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// A lease is lost only by running out, so the worker learns of a loss from its
// own clock. That works while the server cannot be reached, and it does not
// take a task that was cancelled or replaced while it ran for a lost one.

var errClaimLost = errors.New("tarry: the claim on the task was lost")

// isLost reports whether another worker may have j. The caller holds w.mu.
func (w *worker) isLost(j *job, now time.Time) bool {
	if w.info.Lease > 0 && !j.lapsed {
		// The monotonic clock stands still while the machine is suspended.
		age := max(now.Sub(j.since), now.Round(0).Sub(j.since))
		if j.lapsed = age >= w.info.Lease; j.lapsed && j.cancel != nil {
			j.cancel(errClaimLost)
		}
	}
	return j.lapsed || isClosed(j.claim.Lost)
}

func (w *worker) expireLeases() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for j := range w.jobs {
		w.isLost(j, now)
	}
}

// renewLeases extends the leases that are a quarter spent. It does not queue
// behind other outcomes, and short tasks never need it.
func (w *worker) renewLeases(ctx context.Context) {
	for items := range slices.Chunk(w.ageingLeases(), maxCallItems) {
		sent := time.Now()
		// A stalled call must leave time for another.
		call, cancel := context.WithTimeout(ctx, w.info.Lease/3)
		errs := w.send(call, items)
		cancel()
		w.mu.Lock()
		now := time.Now()
		for i, item := range items {
			if errs[i] == nil && !w.isLost(item.job, now) {
				item.job.since = sent
			}
		}
		w.mu.Unlock()
		if err := cmp.Or(errs...); err != nil && ctx.Err() == nil {
			w.logger.Warn("tarry: renewing leases failed", "error", err)
		}
	}
}

func (w *worker) ageingLeases() []settlement {
	w.mu.Lock()
	defer w.mu.Unlock()
	var items []settlement
	now := time.Now()
	for j := range w.jobs {
		if !w.isLost(j, now) && now.Sub(j.since) >= w.info.Lease/4 {
			items = append(items, settlement{j, backend.Outcome{Claim: j.claim, Action: backend.Extend}})
		}
	}
	return items
}
