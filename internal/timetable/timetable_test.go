package timetable

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// Each broker's conformance tests book on its real log. This one needs minutes to pass.

type entries struct {
	mu     sync.Mutex
	bodies [][]byte
	times  []time.Time
}

type cursor struct {
	*entries
	next int
}

func (e *entries) open(_ string, from time.Time) Log {
	e.mu.Lock()
	defer e.mu.Unlock()
	first, _ := slices.BinarySearchFunc(e.times, from, time.Time.Compare)
	return &cursor{e, first}
}

func (c *cursor) Append(_ context.Context, entry []byte) error {
	time.Sleep(time.Millisecond)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bodies, c.times = append(c.bodies, entry), append(c.times, time.Now())
	return nil
}

func (c *cursor) ReadToEnd(_ context.Context, visit func([]byte)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; c.next < len(c.bodies); c.next++ {
		visit(c.bodies[c.next])
	}
	return nil
}

func (*cursor) Close() {}

func TestWorkersThatJoinABusyTimetableShareNoSlot(t *testing.T) {
	for _, interval := range []time.Duration{100 * time.Millisecond, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			var log entries
			slots := make([][]time.Time, 4)
			var working sync.WaitGroup
			for i := range slots {
				working.Go(func() {
					logs := Logs{Open: log.open}
					defer logs.Close()
					time.Sleep(time.Duration(i) * 600 * interval)
					for len(slots[i]) < 2000 {
						slot, booked, err := logs.Book(t.Context(), "q", backend.Booking{From: time.Now(), Slots: 1, Interval: interval})
						if err != nil {
							t.Error(err)
							return
						}
						if booked {
							slots[i] = append(slots[i], slot)
						} else {
							slot = slot.Add(-backend.BookingHorizon / 2)
						}
						time.Sleep(time.Until(slot))
					}
				})
			}
			working.Wait()
			all := slices.SortedFunc(slices.Values(slices.Concat(slots...)), time.Time.Compare)
			for i := 1; i < len(all); i++ {
				if gap := all[i].Sub(all[i-1]); gap != interval {
					t.Fatalf("slot %d is %v after the one before, want %v", i, gap, interval)
				}
			}
		})
	}
}
