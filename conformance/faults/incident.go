package faults

import (
	"slices"
	"time"
)

// An incident is one occurrence of a fault. It may repeat the tasks that it found
// in flight, once each, and no others.
type incident struct {
	name          string
	began, mended time.Time
	workers       []int // the processes that it struck; nil means all
	handlers      int   // how many those can run at once
	graceful      bool  // it may repeat nothing
}

func (in *incident) struck(worker int) bool {
	return in.workers == nil || slices.Contains(in.workers, worker)
}

// bound counts what can have been in flight: a task for each handler, and each
// start whose outcome may have gone unrecorded. An outcome has a lease's time to
// be recorded, and none need be while the fault lasts.
func (in *incident) bound(starts []event, lease time.Duration) int {
	if in.graceful {
		return 0
	}
	n := in.handlers
	for _, e := range starts {
		if in.struck(e.Worker) && e.Time.After(in.began.Add(-lease)) && !e.Time.After(in.mended) {
			n++
		}
	}
	return n
}

// blame returns the incident that caused a repeat, from those of a run, in order.
// A repeat comes a lease or more after its cause, often during the next incident.
func blame(incidents []*incident, r repeat, isBroker bool) *incident {
	between := func(from, to event) int {
		return slices.IndexFunc(incidents, func(in *incident) bool {
			return !from.Time.After(in.mended) && !to.Time.Before(in.began) && (!in.graceful || in.struck(from.Worker))
		})
	}
	if i := between(r.previous, r.start); i >= 0 {
		return incidents[i]
	}
	// A fault can copy a broker's task before it starts: as it is sent, or moved.
	if i := between(event{Time: r.asked}, r.previous); i >= 0 && isBroker {
		return incidents[i]
	}
	latest := incidents[0]
	for _, in := range incidents {
		if !r.start.Time.Before(in.began) {
			latest = in
		}
	}
	return latest
}
