package conformance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
)

func onCall(t *trial) {
	if err := tarry.Ping(t.ctx, t.s); !errors.Is(err, tarry.ErrUnsupported) {
		t.expect("Ping", err, nil)
	}
	purge(t)
	t.queue += "-rescheduled"
	reschedule(t)
	t.queue += "-running"
	listRunning(t)
	t.queue += "-due"
	countDue(t)
}

func countDue(t *trial) {
	now := time.Now().Truncate(time.Second)
	times := []time.Time{now.Add(2 * time.Hour), {}, now, now.Add(time.Hour - time.Millisecond), now.Add(time.Hour), now.AddDate(1000, 0, 0)}
	counts, err := tarry.CountDue(t.ctx, t.s, t.queue, times...)
	if _, ok := backend.Optional[backend.DueCounter](t.backend); !ok {
		t.expect("CountDue", err, tarry.ErrUnsupported)
		return
	}
	if !slices.Equal(counts, make([]int, len(times))) || err != nil {
		t.failf("CountDue of a new queue returned %v and %v, want zeros", counts, err)
	}
	for _, delay := range []time.Duration{-time.Hour, time.Hour, time.Hour, 2 * time.Hour, 100 * time.Hour} {
		t.schedule(tarry.Task{At: now.Add(delay)})
	}
	t.schedule(tarry.Task{Queue: t.queue + "-other"})
	want := []int{4, 0, 1, 1, 3, 5}
	if counts, err = tarry.CountDue(t.ctx, t.s, t.queue, times...); !slices.Equal(counts, want) || err != nil {
		t.failf("CountDue returned %v and %v, want %v", counts, err, want)
	}
}

func purge(t *trial) {
	if _, ok := backend.Optional[backend.Remover](t.backend); !ok {
		_, err := tarry.Purge(t.ctx, t.s, t.queue)
		t.expect("Purge", err, tarry.ErrUnsupported)
		return
	}
	want := len(t.scheduleMany("task-", 100, func(i int) time.Duration { return time.Duration(i%2) * time.Hour }))
	if t.repeats() {
		t.declare("old", tarry.Task{ID: "task-series", Repeat: everyPeriod})
		t.declare("new", tarry.Task{ID: "task-series", Repeat: everyPeriod})
		want++
	}
	spared := t.schedule(tarry.Task{Queue: t.queue + "-other", Delay: time.Hour})
	for _, want := range []int{want, 0} {
		if n, err := tarry.Purge(t.ctx, t.s, t.queue); n != want || err != nil {
			t.failf("Purge returned %d and %v, want %d", n, err, want)
		}
	}
	_, err := tarry.Get(t.ctx, t.s, spared.Queue, spared.ID)
	t.expect("Get of another queue's task", err, nil)
	w := t.work(t.s, nil)
	w.waitPast(time.Now().Add(period))
	if n := w.count("task-"); n > 0 {
		t.failf("%d tasks ran after Purge", n)
	}
}

func reschedule(t *trial) {
	err := tarry.Reschedule(t.ctx, t.s, t.queue, "unknown", time.Now())
	if _, ok := backend.Optional[backend.Rescheduler](t.backend); !ok {
		t.expect("Reschedule", err, tarry.ErrUnsupported)
		return
	}
	t.expect("Reschedule of an unknown ID", err, tarry.ErrNotFound)
	t.declare("kept", tarry.Task{ID: "later"})
	t.expect("Reschedule", tarry.Reschedule(t.ctx, t.s, t.queue, "later", time.Now().Add(time.Hour)), nil)
	tasks := []tarry.Task{t.declare("kept", tarry.Task{ID: "sooner", Delay: time.Hour})}
	if t.repeats() {
		tasks = append(tasks, t.declare("kept", tarry.Task{ID: "series", Repeat: hourly}))
	}
	w := t.work(t.s, nil)
	t.awaitJoined(w)
	for _, task := range tasks {
		at := time.Now().Add(quietPeriod)
		t.expect("Reschedule", tarry.Reschedule(t.ctx, t.s, t.queue, task.ID, at), nil)
		r := w.await(task.ID, 1)[0]
		t.expectOnTime(r, at)
		t.expectPayload(r, "kept")
	}
	for _, series := range tasks[1:] {
		t.declare("kept", tarry.Task{ID: series.ID, Repeat: hourly})
		t.until("the series to be due as its rule says", func() bool {
			next, err := tarry.Get(t.ctx, t.s, t.queue, series.ID)
			return err == nil && next.At.Equal(series.At)
		})
	}
	w.waitPast(time.Now())
	w.expectRuns("later", 0)
	w.expectRuns("sooner", 1)
}

func listRunning(t *trial) {
	if _, ok := backend.Optional[backend.RunningLister](t.backend); !ok {
		_, _, err := tarry.ListRunning(t.ctx, t.s, t.queue, tarry.Page{})
		t.expect("ListRunning", err, tarry.ErrUnsupported)
		return
	}
	finish := t.latch()
	w := t.work(t.s, func(ctx context.Context, d tarry.Delivery) error {
		if d.ID == "failing" {
			return errDeclined
		}
		return blockUntil(finish)(ctx, d)
	}, fixedBackoff(time.Hour), tarry.Grace(0))
	t.schedule(tarry.Task{ID: "failing"})
	w.awaitAll(t.scheduleMany("running-", 3, atOnce))
	var failing tarry.StoredTask
	t.until("a retry to be stored", func() bool {
		failing, _ = tarry.Get(t.ctx, t.s, t.queue, "failing") // the condition says enough
		return failing.Attempt == 2
	})
	if failing.LastError != "" && failing.LastError != errDeclined.Error() {
		t.failf("the task's LastError is %q, want %q or none", failing.LastError, errDeclined)
	}
	first, next, firstErr := tarry.ListRunning(t.ctx, t.s, t.queue, tarry.Page{Limit: 2})
	rest, _, restErr := tarry.ListRunning(t.ctx, t.s, t.queue, tarry.Page{After: next})
	if len(first) != 2 || len(rest) != 1 || rest[0].ID != "running-2" || !rest[0].Running {
		t.failf("ListRunning returned %+v, %v and then %+v, %v", first, firstErr, rest, restErr)
	}
	if err := tarry.Reschedule(t.ctx, t.s, t.queue, "running-0", time.Now()); !errors.Is(err, tarry.ErrUnsupported) {
		t.expect("Reschedule of a running task", err, tarry.ErrRunning)
	}
	t.schedule(tarry.Task{ID: "failing", Delay: time.Hour})
	if replaced, err := tarry.Get(t.ctx, t.s, t.queue, "failing"); replaced.LastError != "" || err != nil {
		t.failf("Get of a replacement returned %+v and %v, want no LastError", replaced, err)
	}
}
