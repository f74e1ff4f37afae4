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
func (s *store) Book(ctx context.Context, queue string, b backend.Booking) (time.Time, error) {
	length := (b.Length() + time.Microsecond - 1).Microseconds()
	c := s.newCall(bookScript, queue, sequence{}, scoreOf(b.From), length, backend.RateChangeWait.Microseconds(), b.Interval.Nanoseconds())
	c.keys[len(c.keys)-1], c.upkeep = s.timetableKey(queue), true
	first, err := s.run(ctx, c).Int64()
	if err != nil {
		return time.Time{}, describe("book starts", err)
	}
	return time.UnixMicro(first), nil
}

func (s *store) timetableKey(queue string) string { return s.key(queue, "rate") }
