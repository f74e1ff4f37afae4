package engine

import "time"

// Nothing can stop a handler that ignores its context, and giving its task to
// another would run that twice at once. So it keeps the task, and is logged.

// watchOverruns has one timer serve all running handlers. The caller holds w.mu.
func (w *worker) watchOverruns(in time.Duration) {
	if w.overruns == nil {
		w.overruns = time.AfterFunc(in, w.logOverruns)
	}
}

func (w *worker) overrunLimit() time.Duration { return max(w.Timeout, w.Timeout+cancelWait) }

func (w *worker) logOverruns() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.overruns = nil
	var next time.Duration
	for j := range w.jobs {
		if j.started.IsZero() || j.settling || j.overran {
			continue
		}
		left := w.overrunLimit() - time.Since(j.started)
		if j.overran = left <= 0; j.overran {
			w.logger.Warn("tarry: a handler has outlasted its Timeout, and keeps its task until it returns", "id", j.claim.ID, "timeout", w.Timeout)
		} else if next == 0 || left < next {
			next = left
		}
	}
	if next > 0 {
		w.watchOverruns(next)
	}
}

func (w *worker) stopWatchingOverruns() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.overruns != nil {
		w.overruns.Stop()
	}
}
