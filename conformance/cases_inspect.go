package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
)

func deadTasks(t *trial) {
	const count = 5
	var healed atomic.Bool
	var hooked atomic.Int64
	w := t.work(t.s, func(context.Context, tarry.Delivery) error {
		if healed.Load() {
			return nil
		}
		return tarry.Permanent(errors.New("card declined"))
	}, tarry.OnDead(func(_ context.Context, task tarry.DeadTask) {
		if task.Reason == "card declined" {
			hooked.Add(1)
		}
	}))
	for i := range count { // the last two share an ID
		id := string(rune('a' + min(i, count-2)))
		t.schedule(tarry.Task{ID: id, Payload: []byte{byte(i)}, Headers: map[string]string{"k": "v"}})
		t.until("OnDead", func() bool { return hooked.Load() == int64(i+1) })
		if _, ok := t.backend.(backend.DeadKeeper); !ok {
			_, _, err := tarry.ListDead(t.ctx, t.s, t.queue, tarry.Page{})
			t.expect("ListDead", err, tarry.ErrUnsupported)
			return
		}
		t.awaitDead(i + 1)
	}

	dead := t.awaitDead(count)
	for i, task := range dead {
		if task.Payload[0] != byte(i) || task.Headers["k"] != "v" || task.Reason != "card declined" || task.Attempt != 1 ||
			task.Queue != t.queue || task.Err != nil || time.Since(task.DiedAt).Abs() > time.Hour {
			t.failf("dead task %d is %+v", i, task)
		}
	}
	healed.Store(true)
	t.expect("Discard", tarry.Discard(t.ctx, t.s, dead[0], dead[3]), nil)
	t.expect("a second Discard", tarry.Discard(t.ctx, t.s, dead[0]), nil)
	t.expect("Revive", tarry.Revive(t.ctx, t.s, dead[1]), nil)
	if r := w.await(dead[1].ID, 2)[1]; r.Attempt != 1 || r.Payload[0] != 1 || r.Headers["k"] != "v" {
		t.failf("the revived task ran as %+v", r.Delivery)
	}
	if t.info.Capabilities.ExactCancel {
		t.schedule(tarry.Task{ID: dead[2].ID, Delay: time.Hour})
		t.expect("Revive of an ID that is pending", tarry.Revive(t.ctx, t.s, dead[2]), tarry.ErrExists)
	}
	if left := t.awaitDead(2); left[0].Key != dead[2].Key || left[1].Key != dead[4].Key {
		t.failf("the tasks that are still dead are %+v", left)
	}
}

// awaitDead lists in small pages, and sorts by payload.
func (t *trial) awaitDead(n int) (all []tarry.DeadTask) {
	t.until("the dead tasks to be listed", func() bool {
		all = nil
		for page := (tarry.Page{Limit: 2}); ; {
			tasks, next, err := tarry.ListDead(t.ctx, t.s, t.queue, page)
			t.expect("ListDead", err, nil)
			if all, page.After = append(all, tasks...), next; next == "" {
				return len(all) == n
			}
		}
	})
	slices.SortFunc(all, func(a, b tarry.DeadTask) int { return slices.Compare(a.Payload, b.Payload) })
	return all
}

func inspection(t *trial) {
	if _, ok := t.backend.(backend.Inspector); !ok {
		_, statsErr := tarry.Stats(t.ctx, t.s, t.queue)
		_, getErr := tarry.Get(t.ctx, t.s, t.queue, "any")
		_, _, listErr := tarry.List(t.ctx, t.s, t.queue, tarry.Page{})
		for _, err := range []error{statsErr, getErr, listErr} {
			t.expect("inspection", err, tarry.ErrUnsupported)
		}
		return
	}
	w := t.work(t.s, blockUntil(t.latch()), tarry.Concurrency(1), tarry.Grace(0))
	w.await(t.schedule(tarry.Task{ID: "running"}).ID, 1)
	t.schedule(tarry.Task{ID: "overdue", At: time.Now().Add(-time.Minute), Payload: []byte("kept")})
	later := time.Now().Add(time.Hour)
	for _, id := range []string{"b", "\xff", "B", "a", "a "} {
		t.schedule(tarry.Task{ID: id, At: later})
	}

	stats, err := tarry.Stats(t.ctx, t.s, t.queue)
	if age := stats.OldestOverdue; err != nil || age < time.Minute || age > time.Minute+patience ||
		stats != (tarry.QueueStats{Pending: 6, Overdue: 1, Running: 1, OldestOverdue: age}) {
		t.failf("Stats returned %+v, %v", stats, err)
	}
	if queues, err := tarry.Queues(t.ctx, t.s); !slices.Contains(queues, t.queue) {
		t.failf("Queues returned %q, %v", queues, err)
	}
	running, runningErr := tarry.Get(t.ctx, t.s, t.queue, "running")
	overdue, overdueErr := tarry.Get(t.ctx, t.s, t.queue, "overdue")
	if !running.Running || overdue.Running || string(overdue.Payload) != "kept" || overdue.Attempt != 1 {
		t.failf("Get returned %+v, %v and %+v, %v", running, runningErr, overdue, overdueErr)
	}
	_, err = tarry.Get(t.ctx, t.s, t.queue, "Running")
	t.expect("Get of an unknown ID", err, tarry.ErrNotFound)

	var ids []string
	for page := (tarry.Page{Limit: 2}); len(ids) == 0 || page.After != ""; {
		var tasks []tarry.StoredTask
		tasks, page.After, err = tarry.List(t.ctx, t.s, t.queue, page)
		t.expect("List", err, nil)
		for _, task := range tasks {
			ids = append(ids, task.ID)
		}
		// The next page must not depend on the task that this one ended with.
		t.expect("Cancel", t.s.Cancel(t.ctx, t.queue, ids[len(ids)-1]), nil)
	}
	if got, want := strings.Join(ids, ","), "overdue,B,a,a ,b,\xff"; got != want {
		t.failf("List returned %q, want %q", got, want)
	}
}
