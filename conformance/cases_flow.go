package conformance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
)

// noticeTime outlasts the default scan and sweep.
const noticeTime = 6 * time.Second

func pause(t *trial) {
	if _, err := tarry.Paused(t.ctx, t.s, t.queue); errors.Is(err, tarry.ErrUnsupported) {
		t.expect("Pause", tarry.Pause(t.ctx, t.s, t.queue), tarry.ErrUnsupported)
		return
	}
	operator, _ := t.peer()
	expectPaused := func(want bool) {
		if paused, err := tarry.Paused(t.ctx, t.s, t.queue); paused != want || err != nil {
			t.failf("Paused returned %v and %v, want %v", paused, err, want)
		}
	}
	t.expect("Resume of a queue that is not paused", tarry.Resume(t.ctx, operator, t.queue), nil)
	expectPaused(false)
	old := t.work(t.s, nil, tarry.MaxAttempts(1))
	t.awaitJoined(old)
	t.expect("Pause", tarry.Pause(t.ctx, operator, t.queue), nil)
	expectPaused(true)
	c := t.startClock()
	t.until("the worker to have had time to notice", func() bool { return c.now() > noticeTime })

	tasks := t.scheduleMany("task-", 100, func(i int) time.Duration { return time.Duration(i%2) * margin })
	replica, _ := t.peer()
	added := t.work(replica, nil, tarry.MaxAttempts(1))
	elsewhere := t.workOn(t.s, t.queue+"-other", nil)
	elsewhere.waitPast(time.Now().Add(2 * margin))
	if n := old.count("task-") + added.count("task-"); n > 0 {
		t.failf("%d tasks started while their queue was paused", n)
	}
	if stats, err := tarry.Stats(t.ctx, t.s, t.queue); err == nil && stats.Running > 0 {
		t.failf("paused workers keep %d claims", stats.Running)
	}

	t.expect("Resume", tarry.Resume(t.ctx, operator, t.queue), nil)
	expectPaused(false)
	t.awaitFirstAttempts(tasks, old, added)
}

// awaitFirstAttempts returns when each task started, in order, once each has.
func (t *trial) awaitFirstAttempts(tasks []tarry.Task, workers ...*worker) (starts []time.Time) {
	for _, task := range tasks {
		var runs []run
		t.until("a run of "+task.ID, func() bool {
			for _, w := range workers {
				runs = append(runs, w.runsOf(task.ID)...)
			}
			return len(runs) > 0
		})
		t.expectAttempt(runs[0], 1)
		t.expectOnTime(runs[0], task.At)
		starts = append(starts, runs[0].started)
	}
	slices.SortFunc(starts, time.Time.Compare)
	return starts
}

func rateLimit(t *trial) {
	const perSecond, backlog = 20, 120
	limit := tarry.RateLimit(perSecond, time.Second)
	nothing := func(context.Context, tarry.Delivery) error { return nil }
	t.expect("Run with a rate of 0", t.s.Run(t.ctx, t.queue, nothing, tarry.RateLimit(0, time.Second)), tarry.ErrInvalid)
	if _, ok := backend.Optional[backend.Limiter](t.backend); !ok {
		t.expect("Run with a RateLimit", t.s.Run(t.ctx, t.queue, nothing, limit), tarry.ErrUnsupported)
		return
	}
	workers := make([]*worker, 3)
	for i := range workers {
		s, _ := t.peer()
		workers[i] = t.work(s, nil, limit, tarry.MaxAttempts(1))
	}
	t.awaitJoined(workers...)
	began := time.Now()
	tasks := t.scheduleMany("task-", backlog, atOnce)
	t.until("half of the backlog to start", func() bool {
		return workers[0].count("task-")+workers[1].count("task-")+workers[2].count("task-") >= backlog/2
	})
	workers[0].stop()
	// A busy machine bunches the starts that it delays, so each is measured from the beginning.
	for i, started := range t.awaitFirstAttempts(tasks, workers...) {
		if took := started.Sub(began); took < time.Duration(i-1)*time.Second/perSecond {
			t.failf("%d tasks started in %v, at a limit of %d a second", i+1, took, perSecond)
		}
	}
}
