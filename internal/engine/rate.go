package engine

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/wake"
)

// A rate limit cuts time into slots, one for each start. A worker books slots in the
// queue's timetable, only for due tasks that it has in hand and only just ahead. So workers
// need not know of each other, an idle one takes nothing, and one that stops wastes little.

// A Rate is so many starts in any period.
type Rate struct {
	Starts int
	Per    time.Duration
}

const (
	// bookAhead is how much of the timetable a worker may have at once, if bookings are quick.
	bookAhead = 200 * time.Millisecond
	// claimPatience is how long a worker that claims on demand keeps a task while it has no
	// slot. It learns of a pause only by claiming.
	claimPatience = 2 * time.Second
	// A slot that is further off than an interval and this was booked by a wrong clock.
	clockTolerance = time.Minute
)

// slots are those that a worker has booked and not used. A nil value sets no limit. The
// worker's mutex guards it.
type slots struct {
	interval time.Duration
	slack    time.Duration // how late a slot may be used
	most     int           // that are booked at once
	times    []time.Time   // ascending
	askAt    time.Time     // before which the timetable is full
	wanted   wake.Signal
}

func newSlots(r *Rate) *slots {
	if r == nil {
		return nil
	}
	// The period is stretched by the slack, so that a start that is late and one that is
	// not are never too close. Only a very short period gets more slack than that.
	stretch := min(r.Per/40, time.Second)
	interval := (r.Per+stretch-1)/time.Duration(r.Starts) + 1
	s := &slots{interval: interval, slack: max(stretch, 10*time.Millisecond), wanted: wake.NewSignal()}
	s.fit(0)
	return s
}

// fit sets how many are booked at once, so that half of them outlast a booking.
func (s *slots) fit(bookingTakes time.Duration) {
	least := time.Duration(2)
	if s.interval > backend.BookingHorizon {
		least = 1
	}
	s.most = int(min(max(max(bookAhead, 4*bookingTakes)/s.interval, least), maxWaiting))
}

func (s *slots) isMissed(slot, now time.Time) bool { return s != nil && now.Sub(slot) > s.slack }

// isOpen drops the slots that were missed, and reports whether one can be used now.
func (s *slots) isOpen(now time.Time) bool {
	if s == nil {
		return true
	}
	for len(s.times) > 0 && s.isMissed(s.times[0], now) {
		s.times = s.times[1:]
	}
	return len(s.times) > 0 && !s.times[0].After(now)
}

func (s *slots) take() (slot time.Time) {
	if s != nil {
		slot, s.times = s.times[0], s.times[1:]
	}
	return slot
}

// add takes a slot that is new, or in which no handler started after all.
func (s *slots) add(slot time.Time) {
	if s != nil {
		i, _ := slices.BinarySearchFunc(s.times, slot, time.Time.Compare)
		s.times = slices.Insert(s.times, i, slot)
	}
}

// untilNear is how long it is until a task should be in hand for the next slot.
func (s *slots) untilNear(now time.Time) time.Duration {
	switch {
	case s == nil:
		return 0
	case len(s.times) == 0:
		return s.askAt.Sub(now.Add(surplusWait))
	}
	return s.times[0].Sub(now) - surplusWait
}

// awaitSlot has slots booked, and dispatch called at the next. A worker that claims on
// demand keeps no task for a slot that is far off. The caller holds w.mu.
func (w *worker) awaitSlot() {
	s, now := w.gate.slots, time.Now()
	open := s.isOpen(now)
	if w.intake == onDemand && len(s.times) == 0 && w.held.Len() > 0 && now.Sub(w.held.First().Value.taken) > claimPatience {
		w.releaseHeld()
	}
	if w.held.Len() > 0 && len(s.times) <= s.most/2 && !s.askAt.After(now) {
		s.wanted.Send()
	}
	switch wait := s.untilNear(now); {
	case wait > 0 && w.intake == onDemand:
		w.releaseHeld()
		w.timer.Set(now.Add(wait))
	case open && w.gate.free() > 0 && w.held.Len() > 0: // it has opened just now
		w.timer.Set(now)
	case !open && len(s.times) > 0 && w.held.Len() > 0:
		w.timer.Set(s.times[0])
	case !open && s.askAt.After(now) && w.held.Len() > 0:
		w.timer.Set(s.askAt)
	}
}

// slotsToBook waits until half of the slots are used, so that bookings are few.
func (w *worker) slotsToBook() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	waiting, ahead := w.backlog(now)
	want, have := w.gate.soon(min(len(waiting), w.gate.free()+ahead)), len(w.gate.slots.times)
	if have > want/2 || w.gate.slots.askAt.After(now) {
		return 0
	}
	return want - have
}

// bookSlots books what dispatch asks for, until ctx ends. While that fails, nothing starts.
func (w *worker) bookSlots(ctx context.Context) {
	s, failures := w.gate.slots, w.outageWhile("booking starts")
	// A slot that came sooner than lead would be over before the answer.
	var lead, lastTook time.Duration
	for {
		select {
		case <-s.wanted:
		case <-ctx.Done():
			return
		}
		n := w.slotsToBook()
		if n == 0 {
			continue
		}
		began := time.Now()
		first, booked, err := w.book(ctx, began.Round(0).Add(lead), n)
		took := time.Since(began)
		switch {
		case err != nil:
			failures.Pause(ctx, err)
		case booked:
			failures.End()
			lead, lastTook = (lead+min(took, max(lastTook, time.Second)))/2, took // one slow answer is no trend
			w.addSlots(first, n, lead)
		default:
			failures.End()
			w.askAgain(first.Add(-lead))
		}
		w.dispatch()
	}
}

func (w *worker) book(ctx context.Context, from time.Time, n int) (first time.Time, booked bool, _ error) {
	ctx, cancel := retry.Linger(ctx)
	defer cancel()
	return w.limiter.Book(ctx, w.queue, backend.Booking{From: from, Slots: n, Interval: w.gate.slots.interval})
}

// askAgain puts the next booking off until just before a slot is free. Chance decides which
// worker asks first, or the nearest to the server would always win.
func (w *worker) askAgain(free time.Time) {
	s := w.gate.slots
	if time.Until(free) > s.interval+clockTolerance {
		w.logger.Error("tarry: starts are booked far ahead, and none can begin until then; check the workers' clocks", "until", free)
	}
	const margin = backend.BookingHorizon / 5
	w.mu.Lock()
	defer w.mu.Unlock()
	s.askAt = free.Add(-margin - rand.N(backend.BookingHorizon-margin))
}

func (w *worker) addSlots(first time.Time, n int, bookingTakes time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.gate.slots.fit(bookingTakes)
	for i := range n {
		w.gate.slots.add(first.Add(time.Duration(i) * w.gate.slots.interval))
	}
}
