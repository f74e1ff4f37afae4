package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
)

// errInBulk fails tasks by the thousand, and is left out of the case's log.
var errInBulk = errors.New("the handler failed, as all of them do")

func failureStorm(t *trial) {
	const count, attempts = 3000, 2
	tasks := t.scheduleMany("task-", count, atOnce)
	s, faults := t.peer()
	w := t.work(s, func(context.Context, tarry.Delivery) error { return errInBulk },
		tarry.Concurrency(1000), tarry.MaxAttempts(attempts), fixedBackoff(0))
	// All the first attempts may come before any death.
	t.reachSteadily("first runs and deaths", 2*count, func() int { return w.count("task-") + faults.buried.count() })
	if _, ok := t.backend.(backend.Inspector); ok {
		t.reachSteadily("tasks were counted as dead", count, func() int {
			stats, err := tarry.Stats(t.ctx, t.s, t.queue)
			t.expect("Stats", err, nil)
			return stats.Dead
		})
	}
	w.outwait(time.Now())
	for _, task := range tasks {
		if n := len(w.runsOf(task.ID)); n > attempts {
			t.failf("%q ran %d times, and had %d attempts", task.ID, n, attempts)
		}
	}
}

func manyDead(t *trial) {
	if _, ok := t.backend.(backend.DeadKeeper); !ok {
		_, _, err := tarry.ListDead(t.ctx, t.s, t.queue, tarry.Page{})
		t.expect("ListDead", err, tarry.ErrUnsupported)
		return
	}
	s, faults := t.peer()
	t.work(s, func(context.Context, tarry.Delivery) error { return tarry.Permanent(errInBulk) }, tarry.Concurrency(500))
	buryUpTo := func(total int) {
		t.scheduleMany(fmt.Sprint("of-", total, "-"), total-faults.buried.count(), atOnce)
		t.reachSteadily("tasks died", total, faults.buried.count)
	}

	const few = 100
	buryUpTo(few)
	t.until("the dead tasks to be listed", func() bool {
		tasks, _, err := tarry.ListDead(t.ctx, t.s, t.queue, tarry.Page{Limit: few})
		t.expect("ListDead", err, nil)
		return len(tasks) == few
	})
	start := time.Now()
	t.deadPage(t.ctx, "")
	amongFew := time.Since(start)

	// The first step spares the server of a backend that is going to fail.
	for _, many := range []int{2000, 10_000} {
		buryUpTo(many)
		limit := 5*amongFew + 5*tick
		if took := t.timeDeadPage(limit); took > limit {
			t.failf("a first page took %v among %d dead tasks, and at best %v among %d", amongFew, few, took, many)
		}
	}

	first, next := t.deadPage(t.ctx, "")
	second, _ := t.deadPage(t.ctx, next)
	keys := slices.Concat(first, second)
	if slices.Sort(keys); len(slices.Compact(keys)) != len(first)+len(second) {
		t.failf("the first two pages repeat a task: %q and %q", first, second)
	}
}

// timeDeadPage returns the best time of a first page. Noise only adds time, so it
// tries for a while, and stops at an answer within limit.
func (t *trial) timeDeadPage(limit time.Duration) time.Duration {
	const minTries, minTime = 2, 3 * time.Second
	ctx, cancel := context.WithTimeout(t.ctx, minTries*limit+minTime+soon)
	defer cancel()
	c, best := t.startClock(), patience
	for tries := 0; best > limit && (tries < minTries || c.now() < minTime); tries++ {
		start := c.now()
		t.deadPage(ctx, "")
		best = min(best, c.now()-start)
	}
	return best
}

// deadPage lists a page that must be full, and not the last.
func (t *trial) deadPage(ctx context.Context, after string) (keys []string, next string) {
	const size = 10
	tasks, next, err := tarry.ListDead(ctx, t.s, t.queue, tarry.Page{Limit: size, After: after})
	t.expect(fmt.Sprintf("listing %d dead tasks", size), err, nil)
	if len(tasks) != size || next == "" {
		t.failf("a page has %d dead tasks and the cursor %q, want %d and more to come", len(tasks), next, size)
	}
	for _, task := range tasks {
		if task.Queue != t.queue || task.ID == "" || task.Reason != errInBulk.Error() || task.Err != nil {
			t.failf("a dead task was listed as %+v", task)
		}
		keys = append(keys, task.Key)
	}
	return keys, next
}
