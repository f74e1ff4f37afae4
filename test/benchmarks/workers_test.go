package benchmarks

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// BenchmarkWorkers has one, two and four processes drain a burst with handlers of 50 ms, at the
// default Concurrency. Each has 5,000 tasks' work, and all three take their turns three times.
func BenchmarkWorkers(b *testing.B) {
	for _, name := range slices.Concat(stores, brokers) {
		b.Run(name, func(b *testing.B) {
			rates := map[int][]float64{}
			var gains []float64
			for turn := range 3 {
				for _, n := range []int{1, 2, 4} {
					rates[n] = append(rates[n], drainRate(b, isolated(b, name), n))
				}
				gains = append(gains, rates[4][turn]/rates[1][turn])
			}
			for n, rate := range rates {
				b.ReportMetric(median(rate), fmt.Sprint("tasks/s@", n))
			}
			slices.Sort(gains)
			for i, unit := range []string{"4/1-min", "4/1", "4/1-max"} {
				b.ReportMetric(gains[i], unit)
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}

// drainRate is from the due time to the last start.
func drainRate(b *testing.B, url string, processes int) float64 {
	s := tarrytest.Open(b, url)
	workers := make([]*timedWorker, processes)
	for i := range workers {
		workers[i] = startWorker(b, workerSpec{URL: url, Handler: 50 * time.Millisecond})
		defer workers[i].kill()
	}
	startsAfter := func(t time.Time) (starts []time.Time) {
		for _, w := range workers {
			starts = append(starts, slices.DeleteFunc(w.starts(), t.After)...)
		}
		return starts
	}
	// A broker shares out its queue only some time after a worker has joined.
	for _, w := range workers {
		tarrytest.Eventually(b, "each worker to start a task", func() bool {
			_, err := s.ScheduleBatch(b.Context(), make([]tarry.Task, 128))
			tarrytest.Must(b, err)
			time.Sleep(200 * time.Millisecond)
			return len(w.starts()) > 0
		})
	}
	due := time.Now().Add(4 * time.Second)
	tasks := tarrytest.ScheduleMany(b, s, 5000*processes, tarry.Task{At: due, Payload: make([]byte, 256)})
	if time.Now().After(due) {
		b.Fatal("the tasks were not all stored before they were due")
	}
	tarrytest.Eventually(b, "the burst to drain", func() bool {
		time.Sleep(500 * time.Millisecond) // to look takes time from the workers
		return len(startsAfter(due)) >= len(tasks)
	})
	return float64(len(tasks)) / slices.MaxFunc(startsAfter(due), time.Time.Compare).Sub(due).Seconds()
}
