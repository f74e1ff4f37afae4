package memory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/tarry-go/tarry/backend"
)

func (s *store) Queues(context.Context) (names []string, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, q := range s.queues {
		if len(q.tasks)+len(q.dead) > 0 {
			names = append(names, name)
		}
	}
	return names, nil
}

func (s *store) Stats(_ context.Context, queue string, now time.Time) (backend.Stats, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queue(queue)
	stats := backend.Stats{Pending: q.pending.Len(), Running: len(q.tasks) - q.pending.Len(), Dead: len(q.dead)}
	for _, t := range q.tasks {
		if t.isPending() && !t.At.After(now) {
			stats.Overdue++
			stats.OldestOverdue = max(stats.OldestOverdue, now.Sub(t.At))
		}
	}
	return stats, nil
}

func (s *store) CountDue(_ context.Context, queue string, times []time.Time) ([]int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make([]int, len(times))
	for _, t := range s.queue(queue).tasks {
		for i, by := range times {
			if t.isPending() && !t.At.After(by) {
				counts[i]++
			}
		}
	}
	return counts, nil
}

func (s *store) Get(_ context.Context, queue, id string) (backend.Stored, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.queue(queue).tasks[id]
	if t == nil {
		return backend.Stored{}, backend.ErrNotFound
	}
	return t.stored(), nil
}

func (t *task) stored() backend.Stored {
	return backend.Stored{Record: t.Clone(), Running: !t.isPending(), LastError: t.lastError, Token: t.serial}
}

func (s *store) List(_ context.Context, queue string, after backend.Cursor, limit int) ([]backend.Stored, error) {
	return s.list(queue, false, after, limit), nil
}

func (s *store) ListRunning(_ context.Context, queue string, after backend.Cursor, limit int) ([]backend.Stored, error) {
	return s.list(queue, true, after, limit), nil
}

func (s *store) list(queue string, running bool, after backend.Cursor, limit int) (found []backend.Stored) {
	s.mu.Lock()
	defer s.mu.Unlock()
	order := func(a, b backend.Record) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.ID, b.ID)) }
	for _, t := range s.queue(queue).tasks {
		if t.isPending() != running && order(t.Record, backend.Record{At: after.At, ID: after.ID}) > 0 {
			found = append(found, t.stored())
		}
	}
	slices.SortFunc(found, func(a, b backend.Stored) int { return order(a.Record, b.Record) })
	return found[:min(limit, len(found))]
}

func (s *store) ListDead(_ context.Context, queue, after string, limit int) ([]backend.DeadRecord, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dead := s.queue(queue).dead
	dead = dead[sort.Search(len(dead), func(i int) bool { return dead[i].Key > after }):]
	found := slices.Clone(dead[:min(limit, len(dead))])
	for i := range found {
		found[i].Record = found[i].Clone()
	}
	return found, nil
}

func (s *store) Discard(_ context.Context, queue string, keys []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queue(queue)
	q.dead = slices.DeleteFunc(q.dead, func(r backend.DeadRecord) bool { return slices.Contains(keys, r.Key) })
	return nil
}

func (s *store) Remove(_ context.Context, queue string, tasks []backend.Stored) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	q, errs := s.queue(queue), make([]error, len(tasks))
	for i, listed := range tasks {
		if t := q.tasks[listed.ID]; t != nil && t.isPending() && t.serial == listed.Token {
			q.remove(listed.ID)
		} else {
			errs[i] = backend.ErrNotFound
		}
	}
	return errs
}

func (s *store) PutDead(_ context.Context, queue string, tasks []backend.DeadRecord) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range tasks {
		s.addDead(s.queue(queue), t.Clone(), t.Reason, t.DiedAt)
	}
	return nil
}

func (s *store) addDead(q *queue, r backend.Record, reason string, diedAt time.Time) {
	key := fmt.Sprintf("%012d", s.nextSerial()) // so the keys are in order
	q.dead = append(q.dead, backend.DeadRecord{Record: r, Key: key, Reason: reason, DiedAt: diedAt})
}
