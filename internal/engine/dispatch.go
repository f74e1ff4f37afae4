package engine

import (
	"context"
	"time"
)

// dispatch starts the held jobs that are due, as far as the gate admits them. This
// is the one place where a handler starts, and so the never-early check.
func (w *worker) dispatch() {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.roomMade.Send()
	if w.taking.Err() != nil {
		w.timer.Stop()
		w.releaseHeld()
		return
	}
	for w.gate.free() > 0 && w.held.Len() > 0 {
		now := time.Now()
		if due := w.held.First().At; due.After(now) {
			w.timer.Set(due)
			return
		}
		if !w.gate.slots.isOpen(now) {
			break
		}
		j := w.unhold(w.held.First().Value)
		w.expireIfDue(j, now)
		if j.isLost() {
			w.release(j)
		} else {
			w.start(j, now)
		}
	}
	if w.gate.slots != nil {
		w.awaitSlot()
	}
	if w.held.Len() > 0 {
		w.watchSurplus()
	}
}

// releaseHeld gives back every job that has not started. The caller holds w.mu.
func (w *worker) releaseHeld() {
	for w.held.Len() > 0 {
		w.release(w.unhold(w.held.First().Value))
	}
}

func (w *worker) unhold(j *job) *job {
	w.held.Remove(j.entry)
	w.heldBytes -= j.claim.Size()
	j.entry = nil
	return j
}

// releaseHeldFor gives back the jobs that have long been waiting for a handler.
// A broker that limits a handler's time counts that wait as well.
func (w *worker) releaseHeldFor(age time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for j := range w.jobs {
		if j.entry != nil && time.Since(j.since) >= max(age, 2*w.info.Lead) {
			w.release(w.unhold(j))
		}
	}
}

// watchAfter spares a quick handler the goroutine that would watch its claim.
const watchAfter = 10 * time.Millisecond

// start gives j a handler's place, and has it attempted. The caller holds w.mu.
func (w *worker) start(j *job, now time.Time) {
	j.started, j.verifying = now, needsVerifying(j.claim)
	w.watchOverruns(w.overrunLimit())
	j.ctx, j.cancel = context.WithCancelCause(w.base)
	j.slot = w.gate.enter()
	w.handlers.Add(1)
	if lost, ctx, cancel := j.claim.Lost, j.ctx, j.cancel; lost != nil {
		j.watch = time.AfterFunc(watchAfter, func() {
			select {
			case <-lost:
				cancel(errClaimLost)
			case <-ctx.Done():
			}
		})
	}
	w.crew.run(j)
}
