// Package memory is a backend for tests. It keeps tasks in the process and uses
// only the time package, so under testing/synctest a delay passes at once.
//
// # URL
//
//	memory://
//
// Every Open and New makes a separate, empty store.
//
// # Guarantees
//
// Cancel, Replace and ExactCancel.
//
// # Limits
//
// It is not durable. A worker cannot die without the store, so the lease
// parameter has no effect.
package memory

import (
	"cmp"
	"container/heap"
	"context"
	"fmt"
	"sync"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/alarm"
)

func init() {
	backend.Register(backend.Driver{Schemes: []string{"memory"}, Open: open})
}

func open(_ context.Context, src backend.Source) (backend.Backend, error) {
	if src.URL != "memory://" && src.URL != "memory:" {
		return nil, fmt.Errorf("%w URL: memory:// takes no host, path or parameter but namespace and lease", backend.ErrInvalid)
	}
	return New(), nil
}

// New returns an empty store.
func New() backend.Backend {
	return &store{queues: map[string]*queue{}}
}

type store struct {
	alarms alarm.Registry

	mu     sync.Mutex
	queues map[string]*queue
	serial uint64 // the last number given to a task, a claim or a death
}

type queue struct {
	tasks   map[string]*task // pending and claimed, by ID
	pending byDueTime
	dead    []backend.DeadRecord

	paused    bool
	timetable backend.Timetable
}

// A task is pending until it has a holder.
type task struct {
	backend.Record
	serial uint64 // orders the tasks that are due together
	index  int    // in the heap, while pending
	holder *consumer
	token  uint64

	lastError string
}

func (t *task) isPending() bool { return t.holder == nil }

func (s *store) Info() backend.Info {
	return backend.Info{
		Name:         "memory",
		Capabilities: backend.Capabilities{Cancel: true, Replace: true, ExactCancel: true},
		Repeats:      true,
	}
}

func (s *store) Put(_ context.Context, records []backend.Record) []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := make([]error, len(records))
	for i, r := range records {
		q := s.queue(r.Queue)
		old := q.tasks[r.ID]
		sameSeries := old != nil && r.Repeat != "" && r.Repeat == old.Repeat
		switch {
		case r.IfExists == backend.Keep && old != nil && (old.isPending() || sameSeries):
			errs[i] = backend.ErrExists
		case r.IfExists == 0 && sameSeries:
			old.Payload, old.Headers, old.serial = r.Payload, r.Headers, s.nextSerial()
			if old.isPending() {
				heap.Fix(&q.pending, old.index)
			}
		default:
			s.put(q, r)
		}
	}
	return errs
}

func (s *store) Cancel(_ context.Context, queue, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch t := s.queue(queue).remove(id); {
	case t == nil:
		return backend.ErrNotFound
	case !t.isPending():
		return backend.ErrRunning
	}
	return nil
}

func (s *store) Consume(_ context.Context, queue string) (backend.Consumer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return &consumer{store: s, name: queue, queue: s.queue(queue), alarm: s.alarms.Add(queue)}, nil
}

func (s *store) Close() error { return nil }

func (s *store) queue(name string) *queue {
	q := s.queues[name]
	if q == nil {
		q = &queue{tasks: map[string]*task{}}
		s.queues[name] = q
	}
	return q
}

func (s *store) nextSerial() uint64 {
	s.serial++
	return s.serial
}

// put makes r pending, in place of any task with its ID.
func (s *store) put(q *queue, r backend.Record) *task {
	q.remove(r.ID)
	t := &task{Record: r, serial: s.nextSerial()}
	heap.Push(&q.pending, t)
	q.tasks[r.ID] = t
	s.alarms.Set(r.Queue, r.At)
	return t
}

// requeue makes t pending, with the times and the attempt of next.
func (s *store) requeue(q *queue, t *task, next backend.Record, reason string) {
	r := t.Record
	r.At, r.FirstAt, r.Attempt = next.At, next.FirstAt, next.Attempt
	if again := s.put(q, r); r.Attempt > 1 {
		again.lastError = cmp.Or(reason, t.lastError)
	}
}

func (q *queue) remove(id string) *task {
	t := q.tasks[id]
	if t != nil && t.isPending() {
		heap.Remove(&q.pending, t.index)
	}
	delete(q.tasks, id)
	return t
}
