package tarrytest

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/overlap"
)

// ScheduleStream stores n tasks that fall due one after another, from a second ahead.
func ScheduleStream(tb testing.TB, p tarry.Producer, n int, gap time.Duration) []tarry.Task {
	tb.Helper()
	tasks := make([]tarry.Task, n)
	for i := range tasks {
		tasks[i] = tarry.Task{ID: strconv.Itoa(i), Delay: time.Second + time.Duration(i)*gap}
	}
	tasks, err := p.ScheduleBatch(tb.Context(), tasks)
	Must(tb, err)
	return tasks
}

// OverlappingClaims checks that a store some milliseconds away has several claims in flight,
// and that each task comes with one of them, once it is due.
func OverlappingClaims(t *testing.T, distantURL string) {
	url, _ := Isolate(t, distantURL)
	tasks := ScheduleStream(t, Open(t, url), 500, 4*time.Millisecond)
	c, ok := Consume(t, url, "default").(overlap.Consumer)
	if !ok {
		t.Fatal("the consumer's claims cannot overlap")
	}
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	var mu sync.Mutex
	var inFlight, most int
	claimed := map[string]bool{}
	claim := func(call overlap.Call) {
		mu.Lock()
		inFlight++
		most = max(most, inFlight)
		mu.Unlock()
		claims, err := c.Claim(t.Context(), call)
		mu.Lock()
		defer mu.Unlock()
		inFlight--
		if err != nil || len(claims) > call.Limit {
			t.Errorf("a claim for %d took %d: %v", call.Limit, len(claims), err)
		}
		for _, c := range claims {
			if claimed[c.ID] || c.At.After(call.DueBy) {
				t.Errorf("task %s came twice or early", c.ID)
			}
			claimed[c.ID] = true
		}
		if len(claimed) == len(tasks) {
			cancel()
		}
	}
	var overlapping sync.WaitGroup
	for call, err := c.Await(ctx, 64); err == nil; call, err = c.Await(ctx, 64) {
		if call.Overlaps {
			overlapping.Go(func() { claim(call) })
		} else {
			claim(call)
		}
	}
	overlapping.Wait()
	if len(claimed) != len(tasks) || most < 2 {
		t.Errorf("%d of %d tasks came, with at most %d claims in flight", len(claimed), len(tasks), most)
	}
}
