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

	// RateQueue has each backend.Timetable, with its End in first_at and its Interval
	// in token. No index has those, so a booking is a cheap write.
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
func (b *Backend) Book(ctx context.Context, queue string, booking backend.Booking) (first time.Time, _ error) {
	var end int64
	err := b.untilUncontended(ctx, "book starts", func() (err error) {
		end, err = b.store.Book(ctx, queue, booking)
		return err
	})
	if err != nil {
		return time.Time{}, err
	}
	return time.Unix(0, end).Add(-booking.Length()), nil
}

// BookingTimes returns a booking in nanoseconds. latest is as far as slots that were
// booked at another rate may put it off.
func BookingTimes(b backend.Booking) (from, length, interval, latest int64) {
	return b.From.UnixNano(), int64(b.Length()), int64(b.Interval), b.From.Add(backend.RateChangeWait).UnixNano()
}
