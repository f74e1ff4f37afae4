package benchmarks

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// BenchmarkRateLimit has three workers share a limit on a backlog. It compares with the limit
// their rate, the rate after kill -9 of one, and the most starts in any one second.
func BenchmarkRateLimit(b *testing.B) {
	const withThree, withTwo = 8 * time.Second, 4 * time.Second
	for _, name := range slices.Concat([]string{"memory"}, stores, brokers) {
		for _, limit := range []int{10, 200} {
			b.Run(fmt.Sprint(name, "/", limit), func(b *testing.B) {
				url := isolated(b, name)
				s := tarrytest.Open(b, url)
				// On Kafka and RocketMQ each worker needs a backlog of its own.
				tarrytest.ScheduleMany(b, s, 90*limit, tarry.Task{Payload: make([]byte, 256)})
				var workers [3]*timedWorker
				for i := range workers {
					if name == "memory" {
						workers[i] = runLimited(b, s, limit)
					} else {
						workers[i] = startWorker(b, workerSpec{URL: url, Limit: limit})
					}
				}
				for _, w := range workers {
					tarrytest.Eventually(b, "each worker to start a task", func() bool { return len(w.starts()) > 0 })
				}
				began := time.Now()
				time.Sleep(withThree)
				workers[0].kill()
				killed := time.Now()
				time.Sleep(withTwo)

				var starts []time.Time
				for _, w := range workers {
					w.kill()
					starts = append(starts, w.starts()...)
				}
				slices.SortFunc(starts, time.Time.Compare)
				peak := 0
				for _, start := range starts {
					peak = max(peak, countWithin(starts, start, time.Second))
				}
				b.ReportMetric(float64(countWithin(starts, began, withThree))/withThree.Seconds()/float64(limit), "rate/limit")
				b.ReportMetric(float64(countWithin(starts, killed, withTwo))/withTwo.Seconds()/float64(limit), "after-kill/limit")
				b.ReportMetric(float64(peak)/float64(limit), "peak/limit")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

func countWithin(sorted []time.Time, from time.Time, d time.Duration) int {
	first, _ := slices.BinarySearchFunc(sorted, from, time.Time.Compare)
	end, _ := slices.BinarySearchFunc(sorted, from.Add(d), time.Time.Compare)
	return end - first
}

// runLimited is for the memory backend, whose workers share a process and can only be stopped.
func runLimited(b *testing.B, s tarry.Scheduler, limit int) *timedWorker {
	w := &timedWorker{}
	worker := tarrytest.Work(b, s, "", func(context.Context, tarry.Delivery) error {
		w.add(time.Now())
		return nil
	}, tarry.RateLimit(limit, time.Second))
	w.kill = func() { tarrytest.Must(b, worker.Stop()) }
	return w
}
