package backend

import (
	"context"
	"time"
)

// A Pauser is a Backend that can keep a queue's workers from starting tasks.
//
// Once a consumer has learnt of a pause, its Fetch returns nothing until the queue is
// resumed. A driver that must go on taking tasks from its server uses [PauseOf] instead.
// Either way, a consumer knows of an earlier pause before it returns its first claim.
type Pauser interface {
	// SetPaused stores whether a queue is paused. The queue need not have been used.
	SetPaused(ctx context.Context, queue string, paused bool) error

	// Paused returns what was last stored.
	Paused(ctx context.Context, queue string) (bool, error)
}

type pauseKey struct{}

// WithPause returns a context in which [PauseOf] finds set. The engine calls Consume with one.
func WithPause(ctx context.Context, set func(paused bool)) context.Context {
	return context.WithValue(ctx, pauseKey{}, set)
}

// PauseOf returns the function that pauses and resumes the worker whose Consume was given
// ctx. It does not block. A paused worker has a small [Load], and gives back the claims that
// fall due. Where the caller of Consume is no worker, the function does nothing.
func PauseOf(ctx context.Context) func(paused bool) {
	if set, ok := ctx.Value(pauseKey{}).(func(bool)); ok {
		return set
	}
	return func(bool) {}
}

// A Limiter is a Backend that can share a rate limit between a queue's workers. It keeps a
// [Timetable] for each queue.
type Limiter interface {
	// Book applies Timetable.Book in one step, and returns its results. It is a worker's
	// upkeep, so it must not wait behind callers. To apply a booking twice only wastes
	// its slots. An ErrInvalid from a worker's first call ends that worker.
	Book(ctx context.Context, queue string, b Booking) (first time.Time, booked bool, err error)
}

// A Booking asks for consecutive slots, in each of which one task may start.
type Booking struct {
	From     time.Time     // the earliest that the first may be, by the worker's clock
	Slots    int           // none, if the worker only checks its rights
	Interval time.Duration // from one slot to the next
}

// Span is the time from the first slot to the last.
func (b Booking) Span() time.Duration { return time.Duration(b.Slots-1) * b.Interval }

// BookingHorizon is how long after From a booking may begin. A slot is lost if its worker
// stops, so none is given out long before its time.
const BookingHorizon = time.Second

// A Timetable is how far a queue's slots are booked. The zero value has no bookings.
type Timetable struct {
	Last time.Time // the last slot
}

// Book returns the time of the first slot that b can have, and adds b if that is within
// [BookingHorizon]. Each slot keeps its own booking's distance from the one before, so
// workers with different limits together stay within the highest.
func (t *Timetable) Book(b Booking) (first time.Time, booked bool) {
	if first = t.Last.Add(b.Interval); first.Before(b.From) {
		first = b.From
	}
	if booked = first.Sub(b.From) <= BookingHorizon; booked {
		t.Last = first.Add(b.Span())
	}
	return first, booked
}
