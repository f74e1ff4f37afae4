package journal

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/internal/timetable"
)

// A bookingLog is a journal as the log of a rate limit's timetable.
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
