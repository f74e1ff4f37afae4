package journal

import (
	"errors"
	"time"
)

// A task that has waited long, as after an outage, needs older marks than a worker keeps.

// needs has the time of the oldest marks that such tasks have needed, in this period and
// the one before. A zero time is none.
type needs struct {
	oldest    [2]time.Time
	periodEnd time.Time
}

func (n *needs) turn(now time.Time, period time.Duration) {
	if now.After(n.periodEnd) {
		n.oldest, n.periodEnd = [2]time.Time{1: n.oldest[0]}, now.Add(period)
	}
}

// keepFrom notes that a task needs the marks from a time on. The caller holds r.mu.
func (r *Reader) keepFrom(from, now time.Time) {
	if !from.Before(r.usualStart(now)) {
		return
	}
	r.needs.turn(now, r.Horizon+r.margin())
	if oldest := &r.needs.oldest[0]; oldest.IsZero() || from.Before(*oldest) {
		*oldest = from
		r.wake.Send()
	}
}

// usualStart allows for a task that comes out of its longest hop a margin late.
func (r *Reader) usualStart(now time.Time) time.Time {
	return now.Add(-r.Horizon - 2*r.margin()).Round(0)
}

// reach returns from when the index must have marks, and from when it is best to. Tasks that
// were held up with an old one may be a horizon older still. The caller holds r.mu.
func (r *Reader) reach(now time.Time) (needed, ample time.Time) {
	r.needs.turn(now, r.Horizon+r.margin())
	needed, ample = r.usualStart(now), r.usualStart(now)
	for _, oldest := range r.needs.oldest {
		if !oldest.IsZero() && oldest.Before(needed) {
			needed, ample = oldest, oldest.Add(-r.Horizon)
		}
	}
	return needed, ample
}

// A replay is an index, and the cursor that fills it.
type replay struct {
	index  *index
	cursor Cursor
}

func (r *Reader) newReplay(from time.Time) *replay {
	return &replay{&index{from: from, span: r.Horizon / 8, margin: r.margin()}, r.Log.Open(r.queue, from)}
}

// rewind reads a second index, while the first goes on serving the tasks that it can.
func (r *Reader) rewind(from time.Time) {
	older := r.newReplay(from)
	r.newTracker().Retry(r.life, func() error {
		err := older.cursor.ReadToEnd(r.life, func(e Entry) { older.index.add(e, time.Now().Round(0)) })
		if errors.Is(err, ErrBroken) {
			older.cursor.Close()
			older = r.newReplay(from)
		}
		return err
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rewinding, r.rewound = false, older
	r.wake.Send()
}
