package journal

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/timetable"
)

// Book implements backend.Limiter. It uses a queue's journal as its log, whether or not any
// task follows that.
func (j *Journal) Book(ctx context.Context, queue string, b backend.Booking) (time.Time, bool, error) {
	return j.bookings.Book(ctx, queue, b)
}

type bookingLog struct {
	log    Log
	queue  string
	cursor Cursor
}

func (j *Journal) openBookings(queue string, from time.Time) timetable.Log {
	return bookingLog{j.Log, queue, j.Log.Open(queue, from)}
}

func (l bookingLog) Append(ctx context.Context, entry []byte) error {
	return l.log.Append(ctx, l.queue, entry)
}

func (l bookingLog) ReadToEnd(ctx context.Context, visit func(entry []byte)) error {
	return l.cursor.ReadToEnd(ctx, func(e Entry) { visit(e.Body) })
}

func (l bookingLog) Close() { l.cursor.Close() }
