package conformance

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
)

// These cases check the parts of the driver contract that the engine would hide.

// The shortest lease that a backend must accept, and one that outlasts any case.
const shortLease, longLease = 100 * time.Millisecond, time.Hour

// controlsClaims reports whether a case can choose who claims a task, and for how long.
// That takes leases, a backend that can be opened again with another, and a driver
// that takes nothing unasked.
func (t *trial) controlsClaims() bool {
	return t.info.Lease > 0 && t.info.Capabilities.Durable && !t.info.Prefetches
}

func fetchLimit(t *trial) {
	const tasks, limit = 200, 7
	t.scheduleMany("task-", tasks, atOnce)
	// Where any consumer can claim any task, two take turns and settle nothing. Other
	// servers deal tasks out in advance, and may send no more until some are settled.
	var consumers []*consumer
	shared := t.controlsClaims()
	if shared {
		consumers = append(consumers, t.consume(longLease), t.consume(longLease))
	} else {
		consumers = append(consumers, t.consume(backend.DefaultLease))
	}
	seen := map[string]bool{}
	for turn := 0; len(seen) < tasks; turn++ {
		c := consumers[turn%len(consumers)]
		claims := c.fetch(limit)
		for _, claim := range claims {
			if seen[claim.ID] {
				t.failf("%q was claimed twice", claim.ID)
			}
			seen[claim.ID] = true
		}
		if !shared {
			c.settle(backend.Done, claims...)
		}
	}
}

func staleOutcomes(t *trial) {
	if !t.controlsClaims() {
		return // StaleWorker still has a claim lost, through the engine
	}
	t.schedule(tarry.Task{})
	stale := t.consume(shortLease)
	lost := stale.fetch(1)[0]
	heir := t.consume(longLease)
	held := heir.fetch(1)[0]
	if held.Attempt != 2 {
		t.failf("the task was taken over as attempt %d, want 2", held.Attempt)
	}
	lost.At = time.Now().Add(time.Hour)
	for _, action := range []backend.Action{backend.Extend, backend.Retry, backend.Release, backend.Dead, backend.Done} {
		stale.settle(action, lost)
	}
	// Only if the heir's claim is intact does this bring the task back.
	held.Attempt = 7
	heir.settle(backend.Retry, held)
	heir.settle(backend.Done, held) // spent, as a repeated outcome would be
	if got := heir.fetch(1)[0]; got.Attempt != 7 {
		t.failf("the task came back as attempt %d, want 7", got.Attempt)
	}
}

// lapsedLeases looks at a queue whose worker has died, with no other to take its
// tasks back.
func lapsedLeases(t *trial) {
	if _, ok := backend.Optional[backend.Inspector](t.backend); !ok || !t.controlsClaims() {
		return
	}
	now := time.Now()
	put := func(id string, due time.Duration) { t.schedule(tarry.Task{ID: id, At: now.Add(due)}) }
	put("held", -time.Hour)
	t.consume(longLease).fetch(1)
	put("lapsed-1", -4*time.Minute)
	put("lapsed-2", -2*time.Minute)
	doomed := t.consume(shortLease)
	for claimed := map[string]bool{}; !claimed["lapsed-1"] || !claimed["lapsed-2"]; {
		for _, claim := range doomed.fetch(2) {
			claimed[claim.ID] = true
		}
	}
	put("overdue", -3*time.Minute)
	put("later", time.Hour)
	t.sleep(quietPeriod)

	stats, err := tarry.Stats(t.ctx, t.s, t.queue)
	t.expect("Stats", err, nil)
	if age := stats.OldestOverdue; age < 4*time.Minute || age > 4*time.Minute+patience ||
		stats != (tarry.QueueStats{Pending: 4, Overdue: 3, Running: 1, OldestOverdue: age}) {
		t.failf("got %+v, want 4 pending, 3 of them overdue by up to 4m, and 1 running", stats)
	}
	due, err := tarry.CountDue(t.ctx, t.s, t.queue, now.Add(-3*time.Minute), now.Add(24*time.Hour))
	if !errors.Is(err, tarry.ErrUnsupported) && !slices.Equal(due, []int{2, 4}) {
		t.failf("CountDue returned %v and %v, want 2 and 4", due, err)
	}
	for id, running := range map[string]bool{"held": true, "lapsed-1": false} {
		if task, err := tarry.Get(t.ctx, t.s, t.queue, id); err != nil || task.Running != running {
			t.failf("Get(%q) has Running %v and the error %v, want %v", id, task.Running, err, running)
		}
	}
	want := []string{"lapsed-1", "overdue", "lapsed-2", "later"}
	var listed []string
	for page := (tarry.Page{Limit: 1}); len(listed) <= len(want); {
		tasks, next, err := tarry.List(t.ctx, t.s, t.queue, page)
		t.expect("List", err, nil)
		for _, task := range tasks {
			if task.Running {
				t.failf("%q is listed as running", task.ID)
			}
			listed = append(listed, task.ID)
		}
		if next == "" {
			break
		}
		page.After = next
	}
	if !slices.Equal(listed, want) {
		t.failf("List returned %q, want %q", listed, want)
	}
}

// tarrysFailure matches what tarry logs when a call fails, and no line of a driver's own.
var tarrysFailure = regexp.MustCompile(`msg="tarry: .*(failed|backend refuses)`)

// contention has many writers and workers fight over a few tasks.
func contention(t *trial) {
	const writers, rounds, ids = 4, 40, 25
	if has := t.info.Capabilities; !has.Replace || !has.ExactCancel {
		return
	}
	schedulers, workers := make([]tarry.Scheduler, writers), make([]*worker, writers)
	for i := range writers {
		schedulers[i], _ = t.peer()
		workers[i] = t.work(schedulers[i], nil)
	}
	errs := make([]error, writers)
	var writing sync.WaitGroup
	for writer, s := range schedulers {
		writing.Go(func() {
			for round := 0; round < rounds && errs[writer] == nil; round++ {
				tasks := make([]tarry.Task, ids)
				for i := range tasks {
					tasks[i] = tarry.Task{Queue: t.queue, ID: fmt.Sprint((i*7 + writer + round) % ids), Payload: fmt.Append(nil, round)}
				}
				_, errs[writer] = s.ScheduleBatch(t.ctx, tasks)
			}
		})
	}
	writing.Wait()
	t.expect("ScheduleBatch", errors.Join(errs...), nil)
	isLast := func(r run) bool { return string(r.Payload) == fmt.Sprint(rounds-1) }
	for id := range ids {
		t.until("the last version of each task", func() bool {
			return slices.ContainsFunc(workers, func(w *worker) bool { return slices.ContainsFunc(w.runsOf(fmt.Sprint(id)), isLast) })
		})
	}
	if tarrysFailure.MatchString(t.log.String()) {
		t.failf("contention reached the log")
	}
}
