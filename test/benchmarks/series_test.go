package benchmarks

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/usage"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

var seriesCount = flag.Int("series", 1_000_000, "how many series BenchmarkSeries stores")

// BenchmarkSeries stores series, and by turns as many plain tasks with the same IDs, payloads
// and due times. Each ratio is the series' over the plain tasks'. Memory is a store's own, and
// on a broker the heap of a worker that has caught up. It also times the Count that telemetry samples.
func BenchmarkSeries(b *testing.B) {
	const turns = 20
	for _, name := range slices.Concat([]string{"memory"}, stores, brokers) {
		b.Run(name, func(b *testing.B) {
			plain, series := newStock(b, name, ""), newStock(b, name, "@every 1mo", "0 2 * * *")
			order, batch, first := []*stock{plain, series}, *seriesCount/turns, time.Now().Add(24*time.Hour)
			var ratios []float64
			for turn := range turns {
				for _, s := range order {
					s.add(b, turn*batch, batch, first)
				}
				ratios = append(ratios, series.seconds[turn]/plain.seconds[turn])
				slices.Reverse(order)
			}
			began := time.Now()
			_, err := tarry.Count(b.Context(), plain.s, "")
			tarrytest.Must(b, err)
			b.ReportMetric(time.Since(began).Seconds()*1000, "count-ms")
			if slices.Contains(brokers, name) {
				plain.bytes, series.bytes = workerHeap(b, plain.s), workerHeap(b, series.s)
			}
			b.ReportMetric(float64(batch)/median(series.seconds), "series/s")
			b.ReportMetric(median(ratios), "time/plain")
			b.ReportMetric(series.bytes/float64(turns*batch), "B/series")
			b.ReportMetric(series.bytes/plain.bytes, "memory/plain")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// A stock is a namespace that is being filled, and what that has cost.
type stock struct {
	s     tarry.Scheduler
	rules []string
	size  func() float64

	seconds []float64 // of each turn
	bytes   float64
}

func newStock(b *testing.B, name string, rules ...string) *stock {
	url := isolated(b, name)
	if slices.Contains(journaled, name) {
		url = withJournal(url)
	}
	return &stock{s: tarrytest.Open(b, url), rules: rules, size: gauge(b, name, url)}
}

func (s *stock) add(b *testing.B, from, n int, first time.Time) {
	before := s.size()
	tasks, payload := make([]tarry.Task, n), make([]byte, 256)
	for i := range tasks {
		at := first.Add(time.Duration(from+i) * 100 * time.Millisecond)
		tasks[i] = tarry.Task{ID: fmt.Sprint("subscription-", from+i), Payload: payload, At: at, Repeat: s.rules[i%len(s.rules)]}
	}
	began := time.Now()
	_, err := s.s.ScheduleBatch(b.Context(), tasks)
	tarrytest.Must(b, err)
	s.seconds = append(s.seconds, time.Since(began).Seconds())
	s.bytes += s.size() - before
}

// workerHeap is what a new worker holds once it has run a task from every partition.
func workerHeap(b *testing.B, s tarry.Scheduler) float64 {
	last, before := tarrytest.ScheduleMany(b, s, 200, tarry.Task{ID: "last"}), usage.LiveHeap()
	w := tarrytest.Work(b, s, "", nil)
	tarrytest.AwaitAll(b, last, w)
	return usage.LiveHeap() - before
}
