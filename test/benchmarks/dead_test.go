package benchmarks

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// BenchmarkDead lists many dead tasks, and large ones. It compares a first page with
// that among 101, and the second half of a walk with the first. Memory is the peak
// resident size of the tarry command, as it lists all, idles as a worker, and discards all.
func BenchmarkDead(b *testing.B) {
	command := buildCommand(b)
	for _, load := range []struct{ tasks, size int }{{100_000, 100}, {1000, limits.MaxPayload}} {
		b.Run(fmt.Sprintf("%dx%dB", load.tasks, load.size), func(b *testing.B) {
			each(b, slices.Concat(stores, brokers), func(b *testing.B, url string) {
				const few = 101
				s := tarrytest.Open(b, url, tarry.Logger(slog.New(slog.DiscardHandler)))
				bury(b, s, few, load.size)
				amongFew := timeFirstPage(b, s)
				bury(b, s, load.tasks-few, load.size)
				amongAll := timeFirstPage(b, s)
				b.ReportMetric(amongAll*1000, "page-ms")
				b.ReportMetric(amongAll/amongFew, "page/few")

				first, second := timeHalves(b, s, load.tasks)
				b.ReportMetric(first+second, "walk-s")
				b.ReportMetric(second/first, "second/first")

				b.ReportMetric(peakMiB(b, 0, command, "dead", "-u", url, "--limit=0"), "list-MiB")
				b.ReportMetric(peakMiB(b, 20*time.Second, command, "work", "-u", url, "--", "true"), "idle-MiB")
				b.ReportMetric(peakMiB(b, 0, command, "dead", "discard", "-u", url, "--all"), "discard-MiB")
			})
		})
	}
}

func bury(b *testing.B, s tarry.Scheduler, n, size int) {
	var died atomic.Int64
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- s.Run(ctx, "", func(context.Context, tarry.Delivery) error { return tarry.Permanent(errors.New("card declined")) },
			tarry.Concurrency(500), tarry.OnDead(func(context.Context, tarry.DeadTask) { died.Add(1) }))
	}()
	for sent := 0; sent < n; {
		tasks := make([]tarry.Task, min(n-sent, 1000, 8<<20/size))
		for i := range tasks {
			tasks[i].Payload = make([]byte, size)
			rand.Read(tasks[i].Payload) // so that no server compresses it
		}
		_, err := s.ScheduleBatch(ctx, tasks)
		tarrytest.Must(b, err)
		sent += len(tasks)
		tarrytest.Eventually(b, "the tasks to die", func() bool { return died.Load() >= int64(sent) })
	}
	stop()
	tarrytest.Must(b, <-ended)
}

// timeFirstPage returns the median, in seconds.
func timeFirstPage(b *testing.B, s tarry.Scheduler) float64 {
	var seconds []float64
	for range 9 {
		began := time.Now()
		_, _, err := tarry.ListDead(b.Context(), s, "", tarry.Page{Limit: 10})
		tarrytest.Must(b, err)
		seconds = append(seconds, time.Since(began).Seconds())
	}
	return median(seconds)
}

// timeHalves returns the seconds that each half of a walk through all n takes.
func timeHalves(b *testing.B, s tarry.Scheduler, n int) (first, second float64) {
	began, seen := time.Now(), 0
	for page := (tarry.Page{}); seen == 0 || page.After != ""; {
		tasks, next, err := tarry.ListDead(b.Context(), s, "", page)
		tarrytest.Must(b, err)
		if len(tasks) == 0 {
			break
		}
		seen, page.After = seen+len(tasks), next
		if seen <= n/2 {
			first = time.Since(began).Seconds()
		}
	}
	if seen != n {
		b.Fatalf("listed %d of %d dead tasks", seen, n)
	}
	return first, time.Since(began).Seconds() - first
}
