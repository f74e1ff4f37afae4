package tarrytest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
)

// A Worker is a call of Run that records deliveries, and fails the test if one
// is early.
type Worker struct {
	// Stop ends the worker, and returns what Run returned.
	Stop func() error

	tb   testing.TB
	mu   sync.Mutex
	runs map[string][]tarry.Delivery
}

// Work runs h, which may be nil, on a queue until the test ends.
func Work(tb testing.TB, s tarry.Scheduler, queue string, h tarry.Handler, opts ...tarry.RunOption) *Worker {
	ctx, cancel := context.WithCancel(tb.Context())
	w := &Worker{tb: tb, runs: map[string][]tarry.Delivery{}}
	result := make(chan error, 1)
	go func() {
		result <- s.Run(ctx, queue, func(ctx context.Context, d tarry.Delivery) error {
			if early := time.Until(d.At); early > 0 {
				tb.Errorf("%q started %v early", d.ID, early)
			}
			w.mu.Lock()
			w.runs[d.ID] = append(w.runs[d.ID], d)
			w.mu.Unlock()
			if h == nil {
				return nil
			}
			return h(ctx, d)
		}, opts...)
	}()
	w.Stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	tb.Cleanup(func() {
		if err := w.Stop(); err != nil {
			tb.Logf("Run returned: %v", err)
		}
	})
	return w
}

// Runs returns the deliveries of an ID so far.
func (w *Worker) Runs(id string) []tarry.Delivery {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.runs[id])
}

// Distinct counts the IDs that have run.
func (w *Worker) Distinct() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.runs)
}

// Await waits for the nth delivery of an ID, from 1, and returns it.
func (w *Worker) Await(id string, n int) tarry.Delivery {
	w.tb.Helper()
	Eventually(w.tb, fmt.Sprintf("run %d of %q", n, id), func() bool { return len(w.Runs(id)) >= n })
	return w.Runs(id)[n-1]
}

// AwaitAll waits until the workers, between them, have run every task, and counts
// the repeats.
func AwaitAll(tb testing.TB, tasks []tarry.Task, workers ...*Worker) (repeats int) {
	tb.Helper()
	runs := func(id string) (n int) {
		for _, w := range workers {
			n += len(w.Runs(id))
		}
		return n
	}
	for _, task := range tasks {
		Eventually(tb, "a run of "+task.ID, func() bool { return runs(task.ID) > 0 })
	}
	for _, task := range tasks {
		repeats += runs(task.ID) - 1
	}
	return repeats
}

// ExpectOnce is AwaitAll that fails the test if a task ran twice.
func ExpectOnce(tb testing.TB, tasks []tarry.Task, workers ...*Worker) {
	tb.Helper()
	if repeats := AwaitAll(tb, tasks, workers...); repeats > 0 {
		tb.Fatalf("%d runs were repeats", repeats)
	}
}

// ScheduleMany stores n copies of a task, each with its index after the ID.
func ScheduleMany(tb testing.TB, p tarry.Producer, n int, template tarry.Task) []tarry.Task {
	tb.Helper()
	tasks := slices.Repeat([]tarry.Task{template}, n)
	for i := range tasks {
		tasks[i].ID += strconv.Itoa(i)
	}
	tasks, err := p.ScheduleBatch(tb.Context(), tasks)
	Must(tb, err)
	return tasks
}
