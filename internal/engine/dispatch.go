package engine

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/internal/alarm"
)

// dispatch starts the held jobs that are due, as far as handlers are free. This
// is the one place where a handler starts, and so the never-early check.
func (w *worker) dispatch() {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.signalRoom()
	if w.timer != nil {
		w.timer.Stop()
	}
	if w.taking.Err() != nil {
		for w.held.Len() > 0 {
			w.release(w.unhold(w.held.First().Value))
		}
		return
	}
	for w.running < w.Concurrency && w.held.Len() > 0 {
		now := time.Now()
		if wait := w.held.First().At.Sub(now); wait > 0 {
			w.dispatchIn(alarm.Nap(wait))
			return
		}
		if j := w.unhold(w.held.First().Value); w.isLost(j, now) {
			w.release(j)
		} else {
			w.start(j)
		}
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

func (w *worker) start(j *job) {
	ctx, cancel := context.WithCancelCause(w.base)
	j.cancel = cancel
	w.running++
	w.handlers.Go(func() {
		defer cancel(nil)
		w.attempt(ctx, j)
	})
	if j.claim.Lost != nil {
		go func() {
			select {
			case <-j.claim.Lost:
				cancel(errClaimLost)
			case <-ctx.Done():
			}
		}()
	}
}
