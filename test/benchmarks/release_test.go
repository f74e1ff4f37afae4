package benchmarks

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/usage"
	"github.com/tarry-go/tarry/test/internal/release"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// repeats is how many runs a median is taken of.
const repeats = 3

var (
	baseline = flag.String("baseline", release.Commits[len(release.Commits)-1], "the commit that stands for the release")
	runs     = flag.Int("runs", repeats, "how many runs of each version BenchmarkBesideTheRelease takes a median of")
)

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkBesideTheRelease runs one program built against the last release and
// against the working tree, by turns. Each ratio is today's over the release's.
func BenchmarkBesideTheRelease(b *testing.B) {
	old, today := release.Build(b, *baseline), release.Today(b)
	for _, name := range slices.Concat(stores, brokers) {
		b.Run(name+"/steady", func(b *testing.B) {
			byTurns(b, old, today, func(v release.Version, seed uint64) map[string]float64 {
				p50, p99 := steadyLateness(b, v, isolated(b, name), seed)
				return map[string]float64{"p50-ms": p50, "p99-ms": p99}
			})
		})
		b.Run(name+"/burst", func(b *testing.B) {
			byTurns(b, old, today, func(v release.Version, _ uint64) map[string]float64 {
				return map[string]float64{"burst/s": burstRate(b, v, isolated(b, name))}
			})
		})
	}
}

// byTurns reports the medians of figures, which measure returns by unit.
func byTurns(b *testing.B, old, today release.Version, measure func(v release.Version, seed uint64) map[string]float64) {
	figures := map[release.Version]map[string][]float64{old: {}, today: {}}
	order := []release.Version{old, today}
	for seed := range uint64(*runs) {
		for _, v := range order {
			for unit, figure := range measure(v, seed) {
				figures[v][unit] = append(figures[v][unit], figure)
			}
		}
		slices.Reverse(order)
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range figures[today] {
		b.ReportMetric(median(values), unit)
		b.ReportMetric(median(values)/median(figures[old][unit]), unit+":release")
	}
}

// BenchmarkIdle counts the packets that idle workers of the release and the working tree send,
// over the same ten seconds. SQLite sends none, so there only the processor's time tells.
func BenchmarkIdle(b *testing.B) {
	const settling, idling = 3 * time.Second, 10 * time.Second
	old, today := release.Build(b, *baseline), release.Today(b)
	compare := func(b *testing.B, oldURL, todayURL string) {
		workers := []*release.Process{idleWorker(b, old, oldURL), idleWorker(b, today, todayURL)}
		time.Sleep(settling)
		before := []usage.Usage{workers[0].Usage(), workers[1].Usage()}
		time.Sleep(idling)
		for i, suffix := range []string{"@release", ""} {
			after := workers[i].Usage()
			b.ReportMetric(float64(after.Calls-before[i].Calls)/idling.Seconds(), "calls/s"+suffix)
			b.ReportMetric((after.CPU-before[i].CPU).Seconds()*1000/idling.Seconds(), "cpu-ms/s"+suffix)
		}
		b.ReportMetric(0, "ns/op")
	}
	for _, name := range slices.Concat(stores, brokers) {
		b.Run(name, func(b *testing.B) { compare(b, isolated(b, name), isolated(b, name)) })
		if slices.Contains(journaled, name) && *baseline != release.Commits[0] { // which has no journal
			b.Run(name+"-journal", func(b *testing.B) { compare(b, withJournal(isolated(b, name)), withJournal(isolated(b, name))) })
		}
	}
}

// idleWorker returns one that has run a task, and whose next is far off.
func idleWorker(b *testing.B, v release.Version, url string) *release.Process {
	worker := v.Open(b, url)
	worker.Work(64)
	worker.Schedule(tarry.Task{ID: "now"}, tarry.Task{ID: "later", Delay: 24 * time.Hour})
	tarrytest.Eventually(b, "a task to start", func() bool { return worker.Count() > 0 })
	return worker
}

// steadyLateness runs 200 tasks a second for five seconds, and answers in milliseconds.
func steadyLateness(b *testing.B, v release.Version, url string, seed uint64) (p50, p99 float64) {
	random := rand.New(rand.NewPCG(seed, 0))
	late := latenessOf(b, v, url, 64, 1000, func() time.Duration { return time.Duration(random.Int64N(int64(5 * time.Second))) })
	return late[len(late)/2].Seconds() * 1000, late[len(late)*99/100].Seconds() * 1000
}

// burstRate is the tasks a second from one due time to the last start.
func burstRate(b *testing.B, v release.Version, url string) float64 {
	late := latenessOf(b, v, url, 2000, 20_000, func() time.Duration { return 0 })
	return float64(len(late)) / late[len(late)-1].Seconds()
}

// latenessOf runs n tasks, each due at an offset from when all are stored, and
// returns the sorted lateness of their first starts.
func latenessOf(b *testing.B, v release.Version, url string, concurrency, n int, offset func() time.Duration) []time.Duration {
	producer, worker := v.Open(b, url), v.Open(b, url)
	defer producer.Kill()
	defer worker.Kill()
	worker.Work(concurrency)
	await := func(starts int) {
		tarrytest.Eventually(b, "the tasks to start", func() bool {
			time.Sleep(100 * time.Millisecond)
			return worker.Count() >= starts
		})
	}
	// These warm both processes up, and then show how long storing takes.
	warmUp := slices.Repeat([]tarry.Task{{Payload: make([]byte, 256)}}, 1000)
	producer.Schedule(warmUp...)
	await(len(warmUp))
	began := time.Now()
	producer.Schedule(warmUp...)
	lead := 2*time.Second + 2*time.Since(began)*time.Duration(n/len(warmUp))
	await(2 * len(warmUp))

	first, tasks := time.Now().Add(lead), make([]tarry.Task, n)
	for i := range tasks {
		tasks[i] = tarry.Task{ID: strconv.Itoa(i), Payload: warmUp[0].Payload, At: first.Add(offset())}
	}
	producer.Schedule(tasks...)
	if time.Now().After(first) {
		b.Fatal("the first task fell due before the last was stored; is the machine quiet?")
	}
	time.Sleep(time.Until(first))
	await(2*len(warmUp) + n)

	late := make([]time.Duration, 0, n)
	tarrytest.Eventually(b, "the tasks that repeats stood in for", func() bool {
		seen := map[string]bool{}
		late = late[:0]
		for _, s := range worker.Starts() {
			if _, err := strconv.Atoi(s.ID); err == nil && !seen[s.ID] && !s.At.Before(first) {
				seen[s.ID], late = true, append(late, s.Time.Sub(s.At))
			}
		}
		return len(late) == n
	})
	worker.Stop()
	slices.Sort(late)
	return late
}
