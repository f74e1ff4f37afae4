package conformance

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry"
)

func shutdown(t *trial) {
	const slots = 2
	finish := t.latch()
	var started, interrupted atomic.Int64
	first := t.work(t.s, func(ctx context.Context, d tarry.Delivery) error {
		started.Add(1)
		if blockUntil(finish)(ctx, d) != nil {
			interrupted.Add(1)
		}
		return nil
	}, tarry.Concurrency(slots))
	tasks := t.scheduleMany("task-", 12, spacedBy(50*time.Millisecond))
	t.until("the handlers to start", func() bool { return started.Load() >= slots })
	first.stop()
	t.sleep(quietPeriod)
	if first.ended.Load() != nil {
		t.failf("Run returned while handlers were running")
	}
	finish.open()
	t.expect("Run", first.wait(), nil)
	if started.Load() != slots || interrupted.Load() != 0 {
		t.failf("%d handlers started and %d were cancelled, want %d and 0", started.Load(), interrupted.Load(), slots)
	}

	second := t.work(t.s, nil)
	rest := slices.DeleteFunc(tasks, func(task tarry.Task) bool { return len(first.runsOf(task.ID)) > 0 })
	for _, task := range rest {
		t.expectAttempt(second.await(task.ID, 1)[0], 1)
	}
}

func grace(t *trial) {
	unstick := t.latch()
	first := t.work(t.s, func(ctx context.Context, d tarry.Delivery) error {
		if d.ID == "deaf" {
			<-unstick.opened
		}
		<-ctx.Done()
		return ctx.Err()
	}, tarry.Grace(100*time.Millisecond), tarry.MaxAttempts(1))
	tasks := []tarry.Task{t.schedule(tarry.Task{ID: "obedient"}), t.schedule(tarry.Task{ID: "deaf"})}
	first.awaitAll(tasks)
	first.stop()
	if first.wait() == nil {
		t.failf("Run cancelled its handlers and returned nil, want an error")
	}
	second := t.work(t.s, nil, tarry.MaxAttempts(1))
	for _, task := range tasks {
		t.expectAttempt(second.await(task.ID, 1)[0], 1)
	}
}

func closing(t *trial) {
	s, _ := t.peer()
	finish := t.latch()
	w := t.work(s, func(ctx context.Context, _ tarry.Delivery) error {
		<-finish.opened
		_, err := s.Schedule(ctx, tarry.Task{Queue: t.queue, ID: "from-the-drain"})
		return err
	})
	w.await(t.schedule(tarry.Task{}).ID, 1)
	closed := make(chan error, 1)
	go func() { closed <- s.Close() }()
	t.sleep(quietPeriod)
	if len(closed) > 0 {
		t.failf("Close returned while a handler was running")
	}
	finish.open()
	t.expect("Run", w.wait(), tarry.ErrClosed)
	t.expect("Close", <-closed, nil)

	_, err := s.Schedule(t.ctx, tarry.Task{Queue: t.queue})
	t.expect("Schedule after Close", err, tarry.ErrClosed)
	_, err = s.ScheduleBatch(t.ctx, []tarry.Task{{Queue: t.queue}})
	t.expect("ScheduleBatch after Close", err, tarry.ErrClosed)
	t.expect("Run after Close", t.work(s, nil).wait(), tarry.ErrClosed)
	t.work(t.s, nil).await("from-the-drain", 1)
}
