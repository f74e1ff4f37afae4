package benchmarks

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/usage"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

var journaled = []string{"rabbitmq", "rocketmq"}

func withJournal(url string) string { return tarrytest.With(url, "journal=true") }

// BenchmarkJournalSteady's tasks have the caller's IDs, as do those of the others here.
func BenchmarkJournalSteady(b *testing.B) {
	each(b, journaled, func(b *testing.B, url string) {
		s := tarrytest.Open(b, withJournal(url))
		reportLateness(b, s, s, steadyLoad())
	})
}

// besideNoJournal reports the medians of a rate with the journal and without, taken by turns.
func besideNoJournal(b *testing.B, rate func(b *testing.B, s tarry.Scheduler, turn int) float64) {
	const turns = 5
	for _, name := range journaled {
		b.Run(name, func(b *testing.B) {
			plain, journal := tarrytest.Open(b, isolated(b, name)), tarrytest.Open(b, withJournal(isolated(b, name)))
			var with, ratios []float64
			for turn := range 1 + turns {
				without, got := rate(b, plain, turn), rate(b, journal, turn)
				if turn > 0 { // the first warms up
					with, ratios = append(with, got), append(ratios, got/without)
				}
			}
			slices.Sort(with)
			slices.Sort(ratios)
			b.ReportMetric(with[turns/2], "tasks/s")
			b.ReportMetric(ratios[turns/2], "journal/plain")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkJournalSchedule has 16 goroutines schedule one task a call.
func BenchmarkJournalSchedule(b *testing.B) {
	besideNoJournal(b, func(b *testing.B, s tarry.Scheduler, turn int) float64 {
		var stored atomic.Int64
		var callers sync.WaitGroup
		began := time.Now()
		for range 16 {
			callers.Go(func() {
				for time.Since(began) < 2*time.Second {
					task := tarry.Task{ID: fmt.Sprint(turn, "-", stored.Add(1)), Payload: make([]byte, 256), Delay: time.Hour}
					if _, err := s.Schedule(b.Context(), task); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
		callers.Wait()
		return float64(stored.Load()) / time.Since(began).Seconds()
	})
}

// BenchmarkJournalBurst has 50,000 tasks fall due at one instant.
func BenchmarkJournalBurst(b *testing.B) {
	besideNoJournal(b, func(b *testing.B, s tarry.Scheduler, turn int) float64 {
		const n, lead = 50_000, 12 * time.Second
		var started atomic.Int64
		ctx, stop := context.WithCancel(b.Context())
		ended := make(chan error)
		go func() {
			ended <- s.Run(ctx, "", func(context.Context, tarry.Delivery) error {
				if started.Add(1) == n {
					stop()
				}
				return nil
			}, tarry.Concurrency(2000))
		}()
		due := time.Now().Add(lead)
		tarrytest.ScheduleMany(b, s, n, tarry.Task{ID: fmt.Sprint(turn, "-"), Payload: make([]byte, 256), At: due})
		if time.Now().After(due) {
			b.Fatal("the tasks were not all stored before they were due")
		}
		<-ctx.Done()
		took := time.Since(due)
		tarrytest.Must(b, <-ended)
		return n / took.Seconds()
	})
}

// BenchmarkJournalWorkerMemory has a worker start on a journal of 1,000,000 cancels.
func BenchmarkJournalWorkerMemory(b *testing.B) {
	const marks, callers = 1_000_000, 1000
	each(b, journaled, func(b *testing.B, url string) {
		s := tarrytest.Open(b, withJournal(url))
		cancelMany(b, s, marks, callers)
		before, began := usage.LiveHeap(), time.Now()
		tarrytest.Work(b, s, "", nil).Await(tarrytest.Schedule(b, s, tarry.Task{}).ID, 1)
		b.ReportMetric(time.Since(began).Seconds(), "start-s")
		b.ReportMetric((usage.LiveHeap()-before)/marks, "B/mark")
	})
}

// BenchmarkJournalWorkerStart has workers start on a journal whose marks came a few at a
// time, as they do in a service. The first finds no trace of any other, and the rest follow it.
func BenchmarkJournalWorkerStart(b *testing.B) {
	const marks, callers, turns = 200_000, 4, 3
	each(b, journaled, func(b *testing.B, url string) {
		s := tarrytest.Open(b, withJournal(url))
		cancelMany(b, s, marks, callers)
		var took []float64
		for range 1 + turns {
			began := time.Now()
			w := tarrytest.Work(b, s, "", nil)
			w.Await(tarrytest.Schedule(b, s, tarry.Task{}).ID, 1)
			took = append(took, time.Since(began).Seconds())
			tarrytest.Must(b, w.Stop())
		}
		first, later := took[0], slices.Sorted(slices.Values(took[1:]))[turns/2]
		b.ReportMetric(first, "first-s")
		b.ReportMetric(later, "later-s")
		b.ReportMetric(later/first, "later/first")
		b.ReportMetric(0, "ns/op")
	})
}

func cancelMany(b *testing.B, s tarry.Scheduler, n, callers int) {
	var cancelling sync.WaitGroup
	for caller := range callers {
		cancelling.Go(func() {
			for i := range n / callers {
				if err := s.Cancel(b.Context(), "", fmt.Sprint(caller, "-", i)); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	cancelling.Wait()
}
