package scanner

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// What is stored about a queue is a row of the task table, so it needs no DDL and no
// further right. The row's id is the queue's name, and its queue is one of these, which
// no real queue can be named.
const (
	// PausedQueue has a row for each queue that is paused.
	PausedQueue = "/paused"

	// RateQueue has each backend.Timetable, with its Last in first_at. Its token is the
	// answer to the last booking. No index has those, so a booking is a cheap write.
	RateQueue = "/rate"
)

// pauseTopic is the name under which a queue's pauses are announced. It is not the
// queue's own, so that new tasks do not wake a paused worker.
func pauseTopic(queue string) string { return PausedQueue + "/" + queue }

// SetPaused implements backend.Pauser.
func (b *Backend) SetPaused(ctx context.Context, queue string, paused bool) error {
	err := b.untilUncontended(ctx, "pause or resume a queue", func() (err error) {
		if paused {
			_, err = b.store.Put(ctx, []Row{{Queue: PausedQueue, ID: []byte(queue)}}, Replace)
		} else if _, err = b.store.Delete(ctx, PausedQueue, []byte(queue)); errors.Is(err, sql.ErrNoRows) {
			return nil
		}
		return err
	})
	if err == nil {
		b.announce(pauseTopic(queue), time.Unix(0, 0)) // which is past on every clock
	}
	return err
}

// Paused implements backend.Pauser.
func (b *Backend) Paused(ctx context.Context, queue string) (paused bool, err error) {
	err = b.query(ctx, "SELECT 1 FROM {tasks} WHERE queue = ? AND id = ?", []any{PausedQueue, []byte(queue)}, []any{new(int)}, func() { paused = true })
	return paused, err
}

// Book implements backend.Limiter.
func (b *Backend) Book(ctx context.Context, queue string, booking backend.Booking) (time.Time, bool, error) {
	from := booking.From.UnixNano()
	asked := Booking{From: from, Latest: from + int64(backend.BookingHorizon), Interval: int64(booking.Interval), Span: int64(booking.Span())}
	var first int64
	err := b.untilUncontended(ctx, "book starts", func() (err error) {
		first, err = b.store.Book(ctx, queue, asked)
		return err
	})
	if err != nil {
		return time.Time{}, false, err
	}
	return time.Unix(0, first), first <= asked.Latest, nil
}

// A Booking is a backend.Booking in nanoseconds, with the latest that it may begin.
type Booking struct{ From, Latest, Interval, Span int64 }
