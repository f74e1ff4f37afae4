package redisexpiry

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// SetPaused implements backend.Pauser.
func (s *store) SetPaused(ctx context.Context, queue string, paused bool) error {
	err := s.write(ctx, pauseScript, queue, paused).Err()
	if !paused {
		s.alarms.Set(queue, time.Now())
	}
	return describe("pause or resume a queue", err)
}

// Paused implements backend.Pauser.
func (s *store) Paused(ctx context.Context, queue string) (bool, error) {
	paused, err := s.read(ctx, pausedScript, queue).Bool()
	return paused, describe("look for a pause", err)
}

// Book implements backend.Limiter. It rounds up, so that slots are never too close.
func (s *store) Book(ctx context.Context, queue string, b backend.Booking) (time.Time, bool, error) {
	roundUp := func(d time.Duration) int64 { return (d + time.Microsecond - 1).Microseconds() }
	from := scoreOf(b.From)
	latest, interval := from+backend.BookingHorizon.Microseconds(), roundUp(b.Interval)
	span := roundUp(b.Span()+b.Interval) - interval
	c := s.newCall(bookScript, queue, sequence{}, from, latest, interval, span)
	c.keys[len(c.keys)-1], c.upkeep = s.timetableKey(queue), true
	first, err := s.run(ctx, c).Int64()
	if err != nil {
		return time.Time{}, false, describe("book starts", err)
	}
	return time.UnixMicro(first), first <= latest, nil
}

func (s *store) timetableKey(queue string) string { return s.key(queue, "rate") }
