package conformance

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/retry"
)

// maxLateness is how late the contract lets a deploy make a task.
const maxLateness = 2 * time.Second

// A stream is a steady flow of quick tasks, each of which must run once and
// within maxLateness. The time that Schedule takes counts.
type stream struct {
	t     *trial
	clock *clock
	stop  func()

	mu      sync.Mutex
	waiting map[string]time.Duration // when each is due on the clock, by ID
	fault   error                    // the first
}

func (t *trial) newStream() *stream {
	return &stream{t: t, clock: t.startClock(), waiting: map[string]time.Duration{}}
}

// start schedules tasks on the queues in turn, until finish.
func (s *stream) start(queues ...string) {
	flowing, stop := context.WithCancel(s.t.ctx)
	var producer sync.WaitGroup
	producer.Go(func() {
		for i := 0; retry.Sleep(flowing, 25*time.Millisecond) == nil; i++ {
			s.send(tarry.Task{Queue: queues[i%len(queues)], ID: fmt.Sprint("stream-", i), Delay: time.Duration(i%3) * 400 * time.Millisecond})
		}
	})
	s.stop = stop
	s.t.cleanups = append(s.t.cleanups, producer.Wait)
}

func (s *stream) send(task tarry.Task) {
	s.mu.Lock()
	s.waiting[task.ID] = s.clock.now() + task.Delay
	s.mu.Unlock()
	if _, err := s.t.s.Schedule(s.t.ctx, task); err != nil {
		s.report(fmt.Errorf("scheduling %q: %w", task.ID, err))
	}
}

// handle is the handler of the stream's tasks.
func (s *stream) handle(_ context.Context, d tarry.Delivery) error {
	s.mu.Lock()
	_, first := s.waiting[d.ID]
	delete(s.waiting, d.ID)
	s.mu.Unlock()
	if !first {
		s.report(fmt.Errorf("%q ran again after it had finished", d.ID))
	}
	return nil
}

// report fails the case at its next check. Any goroutine may call it.
func (s *stream) report(fault error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = cmp.Or(s.fault, fault)
}

// check fails the case if anything has gone wrong, and counts the tasks that have
// yet to run.
func (s *stream) check(while string) (waiting int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fault != nil {
		s.t.failf("%s, %v", while, s.fault)
	}
	now := s.clock.now()
	for id, due := range s.waiting {
		if now-due > maxLateness {
			s.t.failf("%s, %q was more than %v late", while, id, maxLateness)
		}
	}
	return len(s.waiting)
}

// watch checks the stream for a time.
func (s *stream) watch(while string, d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); s.t.sleep(tick) {
		s.check(while)
	}
}

// finish ends the flow, and sees the last tasks through.
func (s *stream) finish(while string) {
	s.stop()
	s.t.until("the stream's last tasks", func() bool { return s.check(while) == 0 })
	s.watch(while, quietPeriod)
}
