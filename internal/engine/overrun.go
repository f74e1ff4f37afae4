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
	for _, id := range w.newOverruns() {
		w.logger.Warn("tarry: an attempt has outlasted its Timeout, and keeps its task until it returns", "id", id, "timeout", w.Timeout)
	}
}

func (w *worker) newOverruns() (ids []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.overruns = nil
	var next time.Duration
	for j := range w.jobs {
		if j.started.IsZero() || j.verifying || j.settling || j.overran {
			continue
		}
		left := w.overrunLimit() - time.Since(j.started)
		j.overran = left <= 0
		if j.overran {
			ids = append(ids, j.claim.ID)
		} else if next == 0 || left < next {
			next = left
		}
	}
	if next > 0 {
		w.watchOverruns(next)
	}
	return ids
}

func (w *worker) stopWatchingOverruns() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.overruns != nil {
		w.overruns.Stop()
	}
}
