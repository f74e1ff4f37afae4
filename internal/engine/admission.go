package engine

import (
	"time"

	"github.com/tarry-go/tarry/backend"
)

// A gate admits handlers, by concurrency, pause and rate. It is asked by dispatch, which
// starts them, by room, which claims tasks for them, and by load, which a driver that
// prefetches follows. So a limit that is added here holds for all three.
//
// The worker's mutex guards it. Whoever opens it further calls dispatch, which also
// wakes the fetcher.
type gate struct {
	concurrency int
	running     int
	paused      bool
	slots       *slots // nil if there is no rate limit
}

// free is how many more handlers may run now. Each also needs a slot, to start.
func (g *gate) free() int {
	if g.paused {
		return 0
	}
	return g.concurrency - g.running
}

// enter returns the slot that it has used, if any.
func (g *gate) enter() time.Time {
	g.running++
	return g.slots.take()
}

func (g *gate) leave() { g.running-- }

// pausedIntake is how many due tasks a paused worker takes at a time from a driver that
// prefetches. It gives them back after surplusWait. So the queue turns over slowly: the
// hops behind them go on, and no message outlives its broker's retention.
const pausedIntake = 32

// soon returns how many of some tasks, for which there will be handlers, can soon start.
func (g *gate) soon(tasks int) int {
	switch {
	case g.paused:
		return 0
	case g.slots != nil:
		return min(tasks, g.slots.most)
	}
	return tasks
}

// isBackedUp reports whether some tasks, were they due, would be more than can soon start.
func (g *gate) isBackedUp(tasks int) bool {
	return tasks > 0 && (g.free() <= 0 || g.slots != nil && tasks >= g.slots.most)
}

// setPaused is called by the driver, at any time.
func (w *worker) setPaused(paused bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gate.paused = paused
	if w.held.Len() > 0 {
		w.timer.Set(time.Now())
	}
	w.roomMade.Send()
}

// Bounds on what a worker keeps beside its running tasks.
const (
	// maxHeld has room for all that a broker delivers early, or one that is due first could be left out.
	maxHeld      = 32768
	maxWaiting   = 8192 // of those, how many that are due it takes on purpose
	maxHeldBytes = 64 << 20
	maxSettling  = 2 * maxCallItems
	// fetchAhead limits how far one Fetch can overshoot maxHeldBytes.
	fetchAhead = 256
)

// An intake is how far ahead of its gate a worker takes claims. It follows from how
// the driver delivers them, whatever kind of server it has.
type intake int

const (
	// onDemand is for claims that are due when they come. The worker takes only what
	// it can start at once, and leaves the rest to other workers.
	onDemand intake = iota
	// untilBacklog is for claims that come early, and so need no handler yet. The
	// worker takes them until one that is due has to wait.
	untilBacklog
	// everything is for a driver that has taken the tasks from its server already,
	// and limits that by the worker's load.
	everything
)

func intakeOf(info backend.Info) intake {
	switch {
	case info.Prefetches:
		return everything
	case info.Lead > 0:
		return untilBacklog
	}
	return onDemand
}

// room is how many more claims the worker may take.
func (w *worker) room() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	held := w.held.Len()
	settling := len(w.jobs) - held - w.gate.running
	switch {
	case settling >= max(maxSettling, w.Concurrency):
		return 0
	case w.intake == onDemand && w.gate.slots.untilNear(time.Now()) > 0:
		return 0
	case w.intake == onDemand:
		return w.gate.soon(w.gate.free()) - held - w.claiming
	case w.intake == untilBacklog && w.gate.isBackedUp(held) && !w.held.First().At.After(time.Now()):
		return 0
	case w.heldBytes >= maxHeldBytes:
		return 0
	}
	return min(maxHeld-held, fetchAhead)
}
