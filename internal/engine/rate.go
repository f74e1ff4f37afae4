package engine

import (
	"context"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/wake"
)

// A rate limit cuts time into slots, one for each start. A worker books slots in the
// queue's timetable, and only for due tasks that it has in hand. So workers need not know
// of each other, an idle one takes nothing, and one that dies wastes only its last booking.

// A Rate is so many starts in any period.
type Rate struct {
	Starts int
	Per    time.Duration
}

// bookAhead is how much of the timetable a worker may have at once.
const bookAhead = 200 * time.Millisecond

// slots are those that a worker has booked and not used. A nil value sets no limit. The
// worker's mutex guards it.
type slots struct {
	interval time.Duration
	slack    time.Duration // how late a slot may be used
	most     int           // that are booked at once
	times    []time.Time   // ascending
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
	return &slots{
		interval: interval, slack: max(stretch, 10*time.Millisecond),
		most: int(min(max(bookAhead/interval, 2), maxHeld)), wanted: wake.NewSignal(),
	}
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
	if s == nil || len(s.times) == 0 {
		return 0
	}
	return s.times[0].Sub(now) - surplusWait
}

// awaitSlot has slots booked, and dispatch called at the next. A worker that claims on
// demand keeps no task for a slot that is far off. The caller holds w.mu.
func (w *worker) awaitSlot() {
	s, now := w.gate.slots, time.Now()
	open := s.isOpen(now)
	if w.held.Len() > 0 && len(s.times) <= s.most/2 {
		s.wanted.Send()
	}
	switch wait := s.untilNear(now); {
	case wait > 0 && w.intake == onDemand:
		w.releaseHeld()
		w.dispatchIn(wake.Nap(wait))
	case open && w.gate.free() > 0 && w.held.Len() > 0: // it has opened just now
		w.dispatchIn(0)
	case !open && len(s.times) > 0 && w.held.Len() > 0:
		w.dispatchIn(wake.Nap(s.times[0].Sub(now)))
	}
}

// slotsToBook waits until half of the slots are used, so that bookings are few.
func (w *worker) slotsToBook() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	waiting, ahead := w.backlog(time.Now())
	want, have := w.gate.soon(min(len(waiting), w.gate.free()+ahead)), len(w.gate.slots.times)
	if have > want/2 {
		return 0
	}
	return want - have
}

// bookSlots books what dispatch asks for, until ctx ends. While that fails, nothing starts.
func (w *worker) bookSlots(ctx context.Context) {
	s, failures := w.gate.slots, w.outageWhile("booking starts")
	var lead time.Duration // a slot that came sooner would be over before the answer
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
		first, err := w.book(ctx, began.Round(0).Add(lead), n)
		if err != nil {
			failures.Pause(ctx, err)
		} else {
			failures.End()
			lead = (lead + min(time.Since(began), time.Second)) / 2
			w.addSlots(first, n)
		}
		w.dispatch()
	}
}

func (w *worker) book(ctx context.Context, from time.Time, n int) (time.Time, error) {
	ctx, cancel := retry.Linger(ctx)
	defer cancel()
	return w.limiter.Book(ctx, w.queue, backend.Booking{From: from, Slots: n, Interval: w.gate.slots.interval})
}

func (w *worker) addSlots(first time.Time, n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range n {
		w.gate.slots.add(first.Add(time.Duration(i) * w.gate.slots.interval))
	}
}
