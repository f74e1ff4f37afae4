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

// overlaps reports whether it was under way at some time between two others.
func (in *incident) overlaps(from, to time.Time) bool {
	return !from.After(in.mended) && !to.Before(in.began)
}

// suspects returns the incidents that can have caused a repeat, the likeliest first,
// from those of a run, in order. A repeat comes a lease or more after its cause,
// often during the next incident.
func suspects(incidents []*incident, r repeat, isBroker bool) []*incident {
	var direct, copying []*incident
	latest := incidents[0]
	for _, in := range incidents {
		switch {
		case in.overlaps(r.previous.Time, r.start.Time) && (!in.graceful || in.struck(r.previous.Worker)):
			direct = append(direct, in)
		case isBroker && !in.graceful && in.overlaps(r.asked, r.start.Time):
			// A fault can copy a broker's task as it is sent, moved or retried. Copies
			// look alike, so the previous start may have been another's.
			copying = append(copying, in)
		}
		if !r.start.Time.Before(in.began) {
			latest = in
		}
	}
	if !isBroker {
		direct = direct[:min(1, len(direct))]
	}
	if all := slices.Concat(direct, copying); len(all) > 0 {
		return all
	}
	return []*incident{latest}
}

// blame charges each repeat to its first suspect whose bound has room, or else to
// the likeliest. It returns the starts that each incident has caused.
func blame(incidents []*incident, bounds map[*incident]int, repeats []repeat, isBroker bool) map[*incident][]event {
	type charge struct {
		start    event
		possible []*incident
	}
	charges := make([]charge, len(repeats))
	for i, r := range repeats {
		charges[i] = charge{r.start, suspects(incidents, r, isBroker)}
	}
	// Those with a choice go last, or they could fill the only bound that another has.
	slices.SortStableFunc(charges, func(a, b charge) int { return len(a.possible) - len(b.possible) })
	blamed := map[*incident][]event{}
	for _, c := range charges {
		cause := c.possible[max(0, slices.IndexFunc(c.possible, func(in *incident) bool { return len(blamed[in]) < bounds[in] }))]
		blamed[cause] = append(blamed[cause], c.start)
	}
	return blamed
}
