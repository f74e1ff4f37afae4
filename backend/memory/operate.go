package memory

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/backend"
)

func (s *store) Ping(context.Context) error { return nil }

func (s *store) SetPaused(_ context.Context, queue string, paused bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue(queue).paused = paused
	s.alarms.Set(queue, time.Now())
	return nil
}

func (s *store) Paused(_ context.Context, queue string) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queue(queue).paused, nil
}

func (s *store) Book(_ context.Context, queue string, b backend.Booking) (time.Time, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, booked := s.queue(queue).timetable.Book(b)
	return first, booked, nil
}

func (s *store) Reschedule(_ context.Context, queue, id string, at time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queue(queue)
	t := q.tasks[id]
	switch {
	case t == nil:
		return backend.ErrNotFound
	case !t.isPending():
		return backend.ErrRunning
	}
	next := t.Record
	next.At = at
	if next.Attempt == 1 {
		next.FirstAt = at
	}
	s.requeue(q, t, next, "")
	return nil
}
