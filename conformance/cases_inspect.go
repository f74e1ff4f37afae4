package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
)

func inspection(t *trial) {
	if _, ok := backend.Optional[backend.Inspector](t.backend); !ok {
		_, statsErr := tarry.Stats(t.ctx, t.s, t.queue)
		t.expect("Stats", statsErr, tarry.ErrUnsupported)
		listing(t)
		return
	}
	w := t.work(t.s, blockUntil(t.latch()), tarry.Concurrency(1), tarry.Grace(0))
	w.await(t.schedule(tarry.Task{ID: "running"}).ID, 1)
	scheduleToList(t)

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
	expectListed(t)
}

// listing is inspection for a backend that cannot count exactly, or tell what is running.
func listing(t *trial) {
	if _, ok := backend.Optional[backend.Lister](t.backend); !ok {
		_, getErr := tarry.Get(t.ctx, t.s, t.queue, "any")
		_, _, listErr := tarry.List(t.ctx, t.s, t.queue, tarry.Page{})
		t.expect("Get", getErr, tarry.ErrUnsupported)
		t.expect("List", listErr, tarry.ErrUnsupported)
		return
	}
	scheduleToList(t)
	if overdue, err := tarry.Get(t.ctx, t.s, t.queue, "overdue"); err != nil || string(overdue.Payload) != "kept" || overdue.Attempt != 1 {
		t.failf("Get returned %+v, %v", overdue, err)
	}
	expectListed(t)
	_, err := tarry.Get(t.ctx, t.s, t.queue, "B")
	t.expect("Get of a cancelled task", err, tarry.ErrNotFound)
}

func scheduleToList(t *trial) {
	t.schedule(tarry.Task{ID: "overdue", At: time.Now().Add(-time.Minute), Payload: []byte("kept")})
	later := time.Now().Add(time.Hour)
	for _, id := range []string{"b", "\xff", "B", "a", "a "} {
		t.schedule(tarry.Task{ID: id, At: later})
	}
}

func expectListed(t *trial) {
	_, err := tarry.Get(t.ctx, t.s, t.queue, "Running")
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

func counting(t *trial) {
	t.queue += ".Of:" + t.queue // a name that few servers take as it is
	if _, err := tarry.Count(t.ctx, t.s, t.queue); errors.Is(err, tarry.ErrUnsupported) {
		return
	}
	w := t.work(t.s, func(context.Context, tarry.Delivery) error { return tarry.Permanent(errHandler) })
	w.awaitAll(t.scheduleMany("dead-", 3, func(int) time.Duration { return 0 }))
	var counts tarry.QueueCounts
	counted := func(overdue int) func() bool {
		return func() bool {
			var err error
			t.sleep(quietPeriod / 4) // a count may be costly
			counts, err = tarry.Count(t.ctx, t.s, t.queue)
			t.expect("Count", err, nil)
			return counts.Dead == 3 && counts.Overdue == overdue
		}
	}
	t.until("three dead tasks to be counted", counted(0))
	w.stop()

	t.scheduleMany("later-", 2, func(int) time.Duration { return time.Hour })
	t.scheduleMany("overdue-", 40, func(int) time.Duration { return 0 })
	t.until("forty overdue tasks to be counted", counted(40))
	if counts.Pending != nil && *counts.Pending != 42 || counts.Running != nil && *counts.Running != 0 || counts.OldestOverdue != nil && *counts.OldestOverdue <= 0 {
		shown, _ := json.Marshal(counts) // it has nothing that could fail
		t.failf("Count returned %s; what is not unknown must be true of 42 pending tasks", shown)
	}
	if queues, err := tarry.Queues(t.ctx, t.s); !slices.Contains(queues, t.queue) {
		t.failf("Queues returned %q, %v", queues, err)
	}
}
