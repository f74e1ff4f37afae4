package engine

import (
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
)

const (
	// soon is how long a due task is expected to wait for a handler, at most.
	soon = 500 * time.Millisecond
	// surplusWait is how long it may in fact wait, if the worker has too many.
	surplusWait = 2 * soon
)

// A pace is how long a worker's recent handlers took.
type pace struct {
	mean    time.Duration
	samples int
}

func (p *pace) add(took time.Duration) {
	const recent = 32
	p.samples = min(p.samples+1, recent)
	p.mean += (took - p.mean) / time.Duration(p.samples)
}

// starts is how many more tasks a handler will soon start, if its present one has
// run for age. One that has outlasted the mean is taken to need as long again.
func (p *pace) starts(age time.Duration) float64 {
	if p.samples == 0 {
		return 0
	}
	return float64(soon) / float64(max(p.mean, age, time.Microsecond))
}

func (w *worker) load() backend.Load {
	w.mu.Lock()
	defer w.mu.Unlock()
	waiting, ahead := w.backlog(time.Now())
	more := w.gate.soon(w.gate.free() + ahead)
	if w.gate.paused {
		more = pausedIntake
	}
	return backend.Load{Due: w.gate.running + len(waiting), Capacity: w.gate.running + more}
}

// backlog returns the due jobs that wait for a handler, and how many such jobs the
// handlers can soon start. The caller holds w.mu.
func (w *worker) backlog(now time.Time) (waiting []*job, ahead int) {
	starts := float64(w.gate.free()) * w.pace.starts(0)
	for j := range w.jobs {
		switch {
		case j.entry != nil && !j.entry.At.After(now):
			waiting = append(waiting, j)
		case j.cancel != nil && !j.settling:
			starts += w.pace.starts(now.Sub(j.started))
		}
	}
	return waiting, int(min(starts, maxWaiting))
}

// watchSurplus is called while tasks are held and the gate admits none. The caller
// holds w.mu.
func (w *worker) watchSurplus() {
	if w.intake == everything && w.surplus == nil {
		w.surplus = time.AfterFunc(surplusWait/4, w.releaseSurplus)
	}
}

// releaseSurplus gives back the due tasks that the driver took before they were due,
// or before the handlers slowed down. It keeps twice what a driver aims at, since a
// task that is given back loses its place in the queue.
func (w *worker) releaseSurplus() {
	defer w.dispatch()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.surplus = nil
	now := time.Now()
	waiting, ahead := w.backlog(now)
	keep := min(w.gate.free()+2*ahead, 2*w.gate.soon(maxWaiting))
	if len(waiting) <= keep {
		return
	}
	slices.SortFunc(waiting, func(a, b *job) int { return a.entry.At.Compare(b.entry.At) })
	for _, j := range waiting[keep:] {
		if min(now.Sub(j.entry.At), now.Sub(j.since)) >= surplusWait {
			w.release(w.unhold(j))
		}
	}
}
