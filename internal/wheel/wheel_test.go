package wheel_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tarry-go/tarry/internal/timeheap"
	"github.com/tarry-go/tarry/internal/usage"
	"github.com/tarry-go/tarry/internal/wheel"
)

func TestAgainstAHeap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var w wheel.Wheel[int]
		var model timeheap.Heap[wheel.Handle]
		set := map[wheel.Handle]*timeheap.Entry[wheel.Handle]{}
		now := time.UnixMilli(rapid.Int64Range(1<<40, 1<<42).Draw(t, "start"))
		span := func(t *rapid.T) time.Duration { // of any size, from a nanosecond to years
			return time.Duration(rapid.Int64Range(-1<<6, 1<<10).Draw(t, "span") << rapid.IntRange(0, 48).Draw(t, "scale"))
		}
		pick := func(t *rapid.T) wheel.Handle {
			if len(set) == 0 {
				t.Skip()
			}
			h := rapid.SampledFrom(slices.Sorted(maps.Keys(set))).Draw(t, "timer")
			model.Remove(set[h])
			delete(set, h)
			return h
		}
		start := func(t *rapid.T, h wheel.Handle) {
			at := now.Add(span(t))
			w.Set(h, at)
			*w.Value(h) = int(h)
			set[h] = model.Push(at.Add(time.Microsecond-1).Truncate(time.Microsecond), h)
		}
		t.Repeat(map[string]func(*rapid.T){
			"add":    func(t *rapid.T) { start(t, w.Add(0)) },
			"reset":  func(t *rapid.T) { start(t, pick(t)) },
			"remove": func(t *rapid.T) { w.Remove(pick(t)) },
			"pass": func(t *rapid.T) {
				now = now.Add(span(t))
				want := map[wheel.Handle]bool{}
				for h, ok := model.PopDue(now); ok; h, ok = model.PopDue(now) {
					want[h] = true
					delete(set, h)
				}
				for h := w.Pop(now); h != 0; h = w.Pop(now) {
					if !want[h] || *w.Value(h) != int(h) {
						t.Fatalf("timer %d came early, twice or with the value %d", h, *w.Value(h))
					}
					delete(want, h)
					w.Remove(h)
				}
				next, ok := w.Next()
				if len(want) > 0 || ok != (len(set) > 0) || ok && (!next.After(now) || next.After(model.First().At)) {
					t.Fatalf("at %v, %d timers are overdue and Next is %v, %t", now, len(want), next, ok)
				}
			},
			"": func(t *rapid.T) {
				if w.Len() != len(set) {
					t.Fatalf("Len is %d, want %d", w.Len(), len(set))
				}
			},
		})
	})
}

func TestSparseTimersTakeOneWakeEach(t *testing.T) {
	var w wheel.Wheel[int]
	now := time.Unix(1_800_000_000, 0)
	w.Pop(now)
	const timers = 1000
	for i := range timers {
		w.Set(w.Add(i), now.Add(time.Duration(i+1)*5001*time.Microsecond))
	}
	wakes := 0
	for next, ok := w.Next(); ok; next, ok = w.Next() {
		wakes++
		for h := w.Pop(next); h != 0; h = w.Pop(next) {
			if want := now.Add(time.Duration(*w.Value(h)+1) * 5001 * time.Microsecond); !next.Equal(want) {
				t.Fatalf("a timer for %v came at %v", want, next)
			}
		}
	}
	if wakes > timers*11/10 {
		t.Errorf("%d timers took %d wakes", timers, wakes)
	}
}

// BenchmarkTimers adds timers over the next day, and then removes them in another
// order. Run it with -benchtime=1x.
func BenchmarkTimers(b *testing.B) {
	for _, n := range []int{1_000_000, 10_000_000} {
		var w wheel.Wheel[int]
		var h timeheap.Heap[int] // container/heap
		now := time.Now().Round(0)
		w.Pop(now)
		measure(b, "wheel", n, func(d time.Duration) wheel.Handle {
			timer := w.Add(0)
			w.Set(timer, now.Add(d))
			return timer
		}, w.Remove)
		measure(b, "heap", n, func(d time.Duration) *timeheap.Entry[int] { return h.Push(now.Add(d), 0) }, h.Remove)
		measure(b, "AfterFunc", n, func(d time.Duration) *time.Timer { return time.AfterFunc(d, func() {}) }, func(t *time.Timer) { t.Stop() })
	}
}

func measure[Timer any](b *testing.B, name string, n int, add func(time.Duration) Timer, remove func(Timer)) {
	b.Run(fmt.Sprintf("%s/%dM", name, n/1_000_000), func(b *testing.B) {
		timers := make([]Timer, n)
		before, began := usage.LiveHeap(), time.Now()
		for i := range timers {
			timers[i] = add(time.Hour + rand.N(24*time.Hour))
		}
		b.ReportMetric(float64(time.Since(began))/float64(n), "ns/add")
		b.ReportMetric((usage.LiveHeap()-before)/float64(n), "B/timer")
		rand.Shuffle(n, func(i, j int) { timers[i], timers[j] = timers[j], timers[i] })
		began = time.Now()
		for _, timer := range timers {
			remove(timer)
		}
		b.ReportMetric(float64(time.Since(began))/float64(n), "ns/remove")
		b.ReportMetric(0, "ns/op")
	})
}
