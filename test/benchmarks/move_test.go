package benchmarks

import (
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/usage"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// BenchmarkMove moves 1,000,000 tasks from Redis to PostgreSQL, beside storing as many there
// with ScheduleBatch. It reads the live heap after each 100,000.
func BenchmarkMove(b *testing.B) {
	const n, stretch = 1_000_000, 100_000
	from, to := tarrytest.Open(b, isolated(b, "redis")), tarrytest.Open(b, isolated(b, "postgres"))
	fill(b, from, n)
	began := time.Now()
	fill(b, tarrytest.Open(b, isolated(b, "postgres")), n)
	scheduling := time.Since(began)

	var heaps []float64
	began = time.Now()
	report, err := tarry.Move(b.Context(), from, to, tarry.MoveProgress(func(r tarry.MoveReport) {
		if r.Pending >= (len(heaps)+1)*stretch {
			heaps = append(heaps, usage.LiveHeap())
		}
	}))
	moving := time.Since(began)
	if err != nil || report.Pending != n {
		b.Fatal(report, err)
	}
	b.ReportMetric(n/moving.Seconds(), "tasks/s")
	b.ReportMetric(scheduling.Seconds()/moving.Seconds(), "move/batch")
	b.ReportMetric(heaps[0]/(1<<20), "heap@100k-MiB")
	b.ReportMetric(heaps[len(heaps)-2]/(1<<20), "heap@900k-MiB")
	b.ReportMetric(0, "ns/op")
}
