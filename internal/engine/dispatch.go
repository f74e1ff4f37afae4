package engine

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/internal/wake"
)

// dispatch starts the held jobs that are due, as far as the gate admits them. This
// is the one place where a handler starts, and so the never-early check.
func (w *worker) dispatch() {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.roomMade.Send()
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.taking.Err() != nil {
		for w.held.Len() > 0 {
			w.release(w.unhold(w.held.First().Value))
		}
		return
	}
	for w.gate.free() > 0 && w.held.Len() > 0 {
		now := time.Now()
		if wait := w.held.First().At.Sub(now); wait > 0 {
			w.dispatchIn(wake.Nap(wait))
			return
		}
		j := w.unhold(w.held.First().Value)
		w.expireIfDue(j, now)
		if j.isLost() {
			w.release(j)
		} else {
			w.start(j, now)
		}
	}
	if w.held.Len() > 0 {
		w.watchSurplus()
	}
}

func (w *worker) dispatchIn(d time.Duration) {
	if w.timer == nil {
		w.timer = time.AfterFunc(d, w.dispatch)
		return
	}
	w.timer.Reset(d)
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

// start prefers a goroutine that has run a handler before, since growing a new
// one's stack is a fifth of the cost of a short task.
func (w *worker) start(j *job, now time.Time) {
	j.started, j.verifying = now, j.claim.Verify != nil
	w.watchOverruns(w.overrunLimit())
	j.ctx, j.cancel = context.WithCancelCause(w.base)
	w.gate.enter()
	w.handlers.Add(1)
	select {
	case w.toIdle <- j:
	default:
		go w.serve(j)
	}
	if j.claim.Lost != nil {
		j.watch = time.AfterFunc(watchAfter, func() {
			select {
			case <-j.claim.Lost:
				j.cancel(errClaimLost)
			case <-j.ctx.Done():
			}
		})
	}
}

func (w *worker) serve(j *job) {
	const maxIdle = 256
	for {
		w.attempt(j)
		if w.idle.Add(1) > maxIdle {
			w.idle.Add(-1)
			return
		}
		select {
		case j = <-w.toIdle:
			w.idle.Add(-1)
		case <-w.taking.Done():
			return
		}
	}
}
