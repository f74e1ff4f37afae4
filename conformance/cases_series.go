package conformance

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry"
)

const (
	period      = time.Second
	everyPeriod = "@every 1s"
	hourly      = "@every 1h"
)

var errDeclined = errors.New("the card was declined")

// repeats reports whether the backend keeps series.
func (t *trial) repeats() bool {
	_, err := t.s.Schedule(t.ctx, tarry.Task{Queue: t.queue, ID: "unseen", Repeat: hourly})
	if errors.Is(err, tarry.ErrUnsupported) {
		return false
	}
	t.expect("Schedule with Repeat", err, nil)
	t.expect("Cancel of a series", t.s.Cancel(t.ctx, t.queue, "unseen"), nil)
	return true
}

// expectOccurrences fails the case unless each run is the first attempt at another
// occurrence, of a series that began at start.
func (t *trial) expectOccurrences(runs []run, start time.Time) {
	runs = slices.SortedFunc(slices.Values(runs), func(a, b run) int { return a.started.Compare(b.started) })
	for i, r := range runs {
		t.expectAttempt(r, 1)
		t.expectOnTime(r, r.FirstAt)
		if r.FirstAt.Sub(start.Round(0))%period != 0 {
			t.failf("an occurrence of %q was due at %v, which is not in step with %v", r.ID, r.FirstAt, start)
		}
		if i > 0 && !r.FirstAt.After(runs[i-1].started) {
			t.failf("%q ran for %v, after a run had started at %v", r.ID, r.FirstAt, runs[i-1].started)
		}
	}
}

func (t *trial) expectPayload(r run, want string) {
	if string(r.Payload) != want || r.Headers["version"] != want {
		t.failf("%q ran with the payload %q and the headers %v, want those of %q", r.ID, r.Payload, r.Headers, want)
	}
}

// declare schedules a task with a payload and a header that name its version.
func (t *trial) declare(version string, task tarry.Task) tarry.Task {
	task.Payload, task.Headers = []byte(version), map[string]string{"version": version}
	return t.schedule(task)
}

func series(t *trial) {
	for _, rule := range []string{"61 * * * *", "CRON_TZ=Mars/Olympus @daily", "0 0 30 2 *", "@every 0s"} {
		_, err := t.s.Schedule(t.ctx, tarry.Task{Queue: t.queue, ID: "bad", At: time.Now(), Repeat: rule})
		t.expect("Schedule with the rule "+rule, err, tarry.ErrInvalid)
	}
	if !t.repeats() {
		return
	}
	var running, starts atomic.Int64
	var overlapped atomic.Bool
	handler := func(context.Context, tarry.Delivery) error {
		defer running.Add(-1)
		if running.Add(1) > 1 {
			overlapped.Store(true)
		}
		if starts.Add(1) == 2 {
			time.Sleep(2 * period)
		}
		return nil
	}
	replicas, workers := make([]tarry.Scheduler, 3), make([]*worker, 3)
	for i := range replicas {
		replicas[i], _ = t.peer()
		workers[i] = t.work(replicas[i], handler)
	}
	t.awaitJoined(workers...)
	errs := make([]error, len(replicas))
	var declaring sync.WaitGroup
	for i, s := range replicas {
		declaring.Go(func() { _, errs[i] = s.Schedule(t.ctx, tarry.Task{Queue: t.queue, ID: "report", Repeat: everyPeriod}) })
	}
	declaring.Wait()
	t.expect("declaring a series", errors.Join(errs...), nil)

	t.until("five occurrences", func() bool { return starts.Load() >= 5 })
	var runs []run
	for _, w := range workers {
		runs = append(runs, w.runsOf("report")...)
		w.expectRuns("bad", 0)
	}
	t.expectOccurrences(runs, runs[0].FirstAt)
	if overlapped.Load() || runs[0].Repeat != everyPeriod {
		t.failf("occurrences overlapped: %v; they had the rule %q", overlapped.Load(), runs[0].Repeat)
	}
}

func seriesDeclared(t *trial) {
	if !t.repeats() {
		return
	}
	const week = 7 * 24 * time.Hour
	overdue := t.declare("old", tarry.Task{ID: "overdue", Repeat: hourly, At: time.Now().Add(-week - time.Minute)})
	t.declare("older", tarry.Task{ID: "overdue", Repeat: hourly})
	t.declare("new", tarry.Task{ID: "overdue", Repeat: hourly, IfExists: tarry.Replace})
	pending := t.declare("old", tarry.Task{ID: "pending", Repeat: hourly, Delay: margin})
	t.declare("new", tarry.Task{ID: "pending", Repeat: hourly})
	t.declare("old", tarry.Task{ID: "distant", Repeat: hourly})
	t.declare("new", tarry.Task{ID: "distant", Repeat: hourly, At: time.Now()})
	running := t.declare("old", tarry.Task{ID: "running", Repeat: everyPeriod})

	finish := t.latch()
	w := t.work(t.s, func(ctx context.Context, d tarry.Delivery) error {
		if d.ID == "running" {
			return blockUntil(finish)(ctx, d)
		}
		return nil
	})
	w.await("running", 1)
	t.declare("new", tarry.Task{ID: "running", Repeat: everyPeriod, At: time.Now()})
	w.awaitAll([]tarry.Task{overdue, pending})
	w.waitPast(time.Now().Add(period))
	w.expectRuns("running", 1)
	finish.open()
	runs := w.await("running", 3)
	t.expectOccurrences(runs, running.At)
	t.expectPayload(runs[1], "new")
	t.expectPayload(runs[2], "new")

	w.expectRuns("distant", 0)
	for _, task := range []tarry.Task{overdue, pending} {
		r := w.expectRuns(task.ID, 1)[0]
		t.expectOnTime(r, task.At)
		t.expectPayload(r, "new")
	}
	next, err := tarry.Get(t.ctx, t.s, t.queue, "overdue")
	if want := overdue.At.Add(week + time.Hour); !errors.Is(err, tarry.ErrUnsupported) && (!next.At.Equal(want) || string(next.Payload) != "new" || next.Repeat != hourly) {
		t.failf("Get returned %+v and %v, want the new payload, due at %v", next, err, want)
	}
}

func seriesChanged(t *trial) {
	if !t.repeats() {
		return
	}
	t.declare("old", tarry.Task{ID: "quicker", Repeat: hourly})
	quicker := t.declare("new", tarry.Task{ID: "quicker", Repeat: everyPeriod})
	t.declare("old", tarry.Task{ID: "slower", Repeat: everyPeriod})
	t.declare("new", tarry.Task{ID: "slower", Repeat: hourly})
	t.declare("old", tarry.Task{ID: "once", Repeat: everyPeriod})
	t.declare("new", tarry.Task{ID: "once"})
	t.declare("old", tarry.Task{ID: "again", Repeat: hourly})
	t.expect("Cancel", t.s.Cancel(t.ctx, t.queue, "again"), nil)
	t.declare("new", tarry.Task{ID: "again", Repeat: hourly, At: time.Now()})
	t.declare("old", tarry.Task{ID: "cancelled", Repeat: everyPeriod})

	finish := t.latch()
	w := t.work(t.s, func(ctx context.Context, d tarry.Delivery) error {
		if d.ID == "cancelled" {
			return blockUntil(finish)(ctx, d)
		}
		return nil
	})
	w.await("cancelled", 1)
	if err := t.s.Cancel(t.ctx, t.queue, "cancelled"); !errors.Is(err, tarry.ErrRunning) {
		t.expect("Cancel during a run", err, nil)
	}
	finish.open()
	t.expectPayload(w.await("once", 1)[0], "new")
	t.expectPayload(w.await("again", 1)[0], "new")
	t.expectPayload(w.await("quicker", 2)[0], "new")
	w.waitPast(time.Now().Add(2 * period))
	t.expectOccurrences(w.runsOf("quicker"), quicker.At)
	for id, runs := range map[string]int{"slower": 0, "once": 1, "again": 1, "cancelled": 1} {
		w.expectRuns(id, runs)
	}
}

func seriesDead(t *trial) {
	if !t.repeats() {
		return
	}
	task := t.declare("only", tarry.Task{ID: "renewal", Repeat: everyPeriod})
	w := t.work(t.s, func(_ context.Context, d tarry.Delivery) error {
		if d.Repeat != "" && d.FirstAt.Equal(task.At) {
			return errDeclined
		}
		return nil
	}, tarry.MaxAttempts(2), fixedBackoff(period+period/2))
	runs := w.await(task.ID, 3)
	t.expectAttempt(runs[1], 2)
	dead := t.awaitDead(1)[0]
	if dead.ID != task.ID || dead.Repeat != everyPeriod || dead.Attempt != 2 || !dead.FirstAt.Equal(task.At) || dead.Reason != errDeclined.Error() {
		t.failf("the dead occurrence is %+v, want the second attempt at the one due at %v", dead, task.At)
	}

	t.expect("Revive", tarry.Revive(t.ctx, t.s, dead), nil)
	isRevived := func(r run) bool { return r.Repeat == "" }
	t.until("the revived occurrence to run", func() bool { return slices.ContainsFunc(w.runsOf(task.ID), isRevived) })
	runs = w.await(task.ID, len(w.runsOf(task.ID))+3)[2:]
	i := slices.IndexFunc(runs, isRevived)
	t.expectPayload(runs[i], "only")
	if !runs[i].FirstAt.Equal(task.At) || len(runs[i].Headers) != 1 {
		t.failf("the revived occurrence was delivered as %+v", runs[i].Delivery)
	}
	t.expectOccurrences(slices.Delete(runs, i, i+1), task.At)
}
