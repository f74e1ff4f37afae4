// Package timetable implements backend.Limiter for a broker, which has no register that a
// worker could change in one step. Workers append their bookings to a log, and each
// works out the timetable from the log's order.
package timetable

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

// A Log is one queue's bookings, among which there may be other entries. One goroutine uses it.
type Log interface {
	// Append returns once a ReadToEnd would see the entry. It creates the log if need be.
	Append(ctx context.Context, entry []byte) error
	// ReadToEnd goes on from where the last call ended.
	ReadToEnd(ctx context.Context, visit func(entry []byte)) error
	Close()
}

// idleLimit is how long a log stays open with no booking. It also bounds what is read
// at the next.
const idleLimit = 30 * time.Second

// Logs is one backend's use of its queues' logs. It is safe for concurrent use.
type Logs struct {
	// Open returns a queue's log at the entries from a time on, or earlier. It does not block.
	Open func(queue string, from time.Time) Log

	readers sync.Map // of *reader, by queue
}

// A reader follows one queue's log.
type reader struct {
	turn      chan struct{} // holds a value while the rest is in use
	log       Log           // nil while it is closed
	timetable backend.Timetable
	idle      *time.Timer
}

// Book implements backend.Limiter.
func (l *Logs) Book(ctx context.Context, queue string, b backend.Booking) (first time.Time, booked bool, err error) {
	known, _ := l.readers.LoadOrStore(queue, &reader{turn: make(chan struct{}, 1)})
	r, _ := known.(*reader)
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return first, false, ctx.Err()
	}
	if r.log == nil {
		r.log, r.timetable = l.Open(queue, time.Now().Add(-idleLimit-b.Interval)), backend.Timetable{}
		r.idle = time.AfterFunc(idleLimit, r.close)
	}
	r.idle.Reset(idleLimit)
	if first, booked, err = r.book(ctx, b); err != nil {
		r.closeLog()
	}
	return first, booked, err
}

var errMissing = errors.New("tarry: a booking did not come back from the broker's log")

func (r *reader) book(ctx context.Context, b backend.Booking) (first time.Time, booked bool, err error) {
	nonce := rand.Uint64()
	apply := func(entry []byte) {
		if e, ok := codec.DecodeBooking(entry); ok {
			if at, added := r.timetable.Book(backend.Booking{From: e.From, Slots: e.Slots, Interval: e.Interval}); e.Nonce == nonce {
				first, booked = at, added
			}
		}
	}
	if err := r.log.ReadToEnd(ctx, apply); err != nil {
		return first, false, err
	}
	trial := r.timetable
	expected, fits := trial.Book(b)
	if !fits && b.Slots > 0 { // one with no slots is there to try the right to append
		return expected, false, nil
	}
	// With the start that it expects, a booking tells a reader that began late what it has missed.
	entry := codec.Booking{From: expected, Nonce: nonce, Slots: b.Slots, Interval: b.Interval}
	if err := r.log.Append(ctx, codec.EncodeBooking(entry)); err != nil {
		return first, false, err
	}
	if err = r.log.ReadToEnd(ctx, apply); err == nil && first.IsZero() {
		err = errMissing
	}
	return first, booked, err
}

func (r *reader) close() {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	r.closeLog()
}

func (r *reader) closeLog() {
	if r.log != nil {
		r.idle.Stop()
		r.log.Close()
		r.log = nil
	}
}

// Close closes the logs. No call may run beside it.
func (l *Logs) Close() {
	for _, known := range l.readers.Range {
		r, _ := known.(*reader)
		r.close()
	}
}
