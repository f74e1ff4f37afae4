package benchmarks

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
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
				var workers [3]*limitedWorker
				for i := range workers {
					if name == "memory" {
						workers[i] = runLimited(b, s, limit)
					} else {
						workers[i] = startLimited(b, url, limit)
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

// A limitedWorker keeps the times at which a worker's handlers start.
type limitedWorker struct {
	kill func()

	mu    sync.Mutex
	times []time.Time
}

func (w *limitedWorker) add(start time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.times = append(w.times, start)
}

func (w *limitedWorker) starts() []time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.times)
}

// runLimited is for the memory backend, whose workers share a process and can only be stopped.
func runLimited(b *testing.B, s tarry.Scheduler, limit int) *limitedWorker {
	w := &limitedWorker{}
	worker := tarrytest.Work(b, s, "", func(context.Context, tarry.Delivery) error {
		w.add(time.Now())
		return nil
	}, tarry.RateLimit(limit, time.Second))
	w.kill = func() { tarrytest.Must(b, worker.Stop()) }
	return w
}

// These make the test binary a limited worker.
const (
	limitedURL   = "TARRY_BENCH_LIMITED_URL"
	limitedLimit = "TARRY_BENCH_LIMIT"
)

func startLimited(b *testing.B, url string, limit int) *limitedWorker {
	self, err := os.Executable()
	tarrytest.Must(b, err)
	cmd := exec.CommandContext(b.Context(), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), limitedURL+"="+url, fmt.Sprint(limitedLimit, "=", limit)), os.Stderr
	stdout, err := cmd.StdoutPipe()
	tarrytest.Must(b, err)
	tarrytest.Must(b, cmd.Start())
	w := &limitedWorker{}
	var reading sync.WaitGroup
	reading.Go(func() {
		for nanoseconds := int64(0); ; w.add(time.Unix(0, nanoseconds)) {
			if _, err := fmt.Fscanln(stdout, &nanoseconds); err != nil {
				return
			}
		}
	})
	w.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // it may have ended already
		reading.Wait()
		_ = cmd.Wait() // it reports the signal
	})
	b.Cleanup(w.kill)
	return w
}

// serveLimited writes the time of each start, until it is killed.
func serveLimited(ctx context.Context, url string, out io.Writer) error {
	limit, err := strconv.Atoi(os.Getenv(limitedLimit))
	if err != nil {
		return err
	}
	s, err := tarry.Open(ctx, url)
	if err != nil {
		return err
	}
	return s.Run(ctx, "", func(context.Context, tarry.Delivery) error {
		_, err := fmt.Fprintln(out, time.Now().UnixNano())
		return err
	}, tarry.RateLimit(limit, time.Second))
}
