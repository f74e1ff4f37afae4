package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/tarry-go/tarry/internal/retry"
)

const (
	batchSize = 1000
	// giveUp is how long after the last start the remaining tasks count as lost.
	giveUp = 20 * time.Second
)

var payload = make([]byte, 256)

// A trial is one run of a workload, on a new System.
type trial struct {
	System
	subject Subject
	ctx     context.Context
	stop    context.CancelCauseFunc
	full    bool
	seeds   int
	random  *rand.Rand

	figures map[string]float64
	samples map[string][]float64 // of a figure that one trial takes for every seed
	curve   []Point

	working sync.WaitGroup
	watch   atomic.Pointer[watch]
	serial  atomic.Int64
}

func newTrial(ctx context.Context, subject Subject, w workload, opts Options, seed uint64) (*trial, error) {
	system, err := subject.Open(ctx, w.concurrency)
	if err != nil {
		return nil, err
	}
	t := &trial{System: system, subject: subject, full: opts.Full, seeds: opts.Seeds, random: rand.New(rand.NewPCG(seed, 0))}
	t.figures, t.samples = map[string]float64{}, map[string][]float64{}
	t.ctx, t.stop = context.WithCancelCause(ctx)
	return t, nil
}

func (t *trial) close() error {
	t.stop(nil)
	t.working.Wait()
	return t.Close()
}

// size chooses between a quick run's value and a full one's.
func size[T any](t *trial, quick, full T) T {
	if t.full {
		return full
	}
	return quick
}

func (t *trial) between(low, high time.Duration) time.Duration {
	return low + time.Duration(t.random.Int64N(int64(high-low)+1))
}

func (t *trial) sleep(d time.Duration) error {
	if retry.Sleep(t.ctx, d) != nil {
		return context.Cause(t.ctx)
	}
	return nil
}

// work starts the worker, and waits until it has run a task.
func (t *trial) work() error {
	t.working.Go(func() {
		t.stop(t.Work(t.ctx, func(id string) {
			now := time.Now()
			if w := t.watch.Load(); w != nil {
				w.start(id, now)
			}
		}))
	})
	w := t.expect(1, func(int) time.Duration { return 300 * time.Millisecond })
	if err := t.Schedule(t.ctx, w.tasks...); err != nil {
		return err
	}
	if result, err := t.await(w); err != nil || result.lost > 0 {
		return errors.Join(err, errors.New("the worker ran no task"))
	}
	return nil
}

// distant returns tasks that no trial lives to see.
func (t *trial) distant(n int) []Task {
	tasks, last := make([]Task, n), t.serial.Add(int64(n))
	for i := range tasks {
		serial := last - int64(n-i)
		tasks[i] = Task{ID: fmt.Sprintf("d%010d", serial), At: time.Now().Add(time.Hour + time.Duration(serial)*time.Millisecond), Payload: payload}
	}
	return tasks
}

// scheduleAll uses four goroutines.
func (t *trial) scheduleAll(tasks []Task) error {
	batches := make(chan []Task, len(tasks)/batchSize+1)
	for batch := range slices.Chunk(tasks, batchSize) {
		batches <- batch
	}
	close(batches)
	return together(4, func() error {
		for batch := range batches {
			if err := t.Schedule(t.ctx, batch...); err != nil {
				return err
			}
		}
		return nil
	})
}

func together(n int, f func() error) error {
	errs := make([]error, n)
	var running sync.WaitGroup
	for i := range errs {
		running.Go(func() { errs[i] = f() })
	}
	running.Wait()
	return cmp.Or(errs...)
}

// A watch notes when each task of a load starts.
type watch struct {
	prefix  string
	tasks   []Task
	starts  []atomic.Int64 // Unix nanoseconds
	excused []atomic.Bool  // cancelled
	left    atomic.Int64
	repeats atomic.Int64
}

// expect makes a load of n tasks, and watches for them.
func (t *trial) expect(n int, delay func(i int) time.Duration) *watch {
	w := &watch{prefix: fmt.Sprint("t", t.serial.Add(1), "-"), tasks: make([]Task, n), starts: make([]atomic.Int64, n), excused: make([]atomic.Bool, n)}
	now := time.Now().Round(0)
	for i := range w.tasks {
		w.tasks[i] = Task{ID: fmt.Sprintf("%s%06d", w.prefix, i), At: now.Add(delay(i)), Payload: payload}
	}
	w.left.Store(int64(n))
	t.watch.Store(w)
	return w
}

func (w *watch) start(id string, now time.Time) {
	number, ours := strings.CutPrefix(id, w.prefix)
	i, err := strconv.Atoi(number)
	switch {
	case !ours || err != nil:
	case !w.starts[i].CompareAndSwap(0, now.UnixNano()):
		w.repeats.Add(1)
	case !w.excused[i].Load():
		w.left.Add(-1)
	}
}

func (w *watch) excuse(i int) {
	w.excused[i].Store(true)
	if w.starts[i].Load() == 0 {
		w.left.Add(-1)
	}
}

// A result describes the starts of a load. Early ones count as on time in lateness.
type result struct {
	lateness              *hdrhistogram.Histogram // in microseconds
	early, lost, repeated int
}

func (t *trial) await(w *watch) (result, error) {
	lastDue := slices.MaxFunc(w.tasks, func(a, b Task) int { return a.At.Compare(b.At) }).At
	if err := t.sleep(time.Until(lastDue)); err != nil {
		return result{}, err
	}
	for left, since := int64(-1), time.Now(); w.left.Load() > 0 && time.Since(since) < giveUp; {
		if now := w.left.Load(); now != left {
			left, since = now, time.Now()
		}
		if err := t.sleep(50 * time.Millisecond); err != nil {
			return result{}, err
		}
	}
	r := result{lateness: hdrhistogram.New(1, time.Hour.Microseconds(), 3), repeated: int(w.repeats.Load())}
	for i, task := range w.tasks {
		switch start := w.starts[i].Load(); {
		case w.excused[i].Load():
		case start == 0:
			r.lost++
		default:
			late := time.Unix(0, start).Sub(task.At)
			if late < 0 {
				r.early++
			}
			if err := r.lateness.RecordValue(max(0, late.Microseconds())); err != nil {
				return r, err
			}
		}
	}
	return r, nil
}

func (r result) millis(percentile float64) float64 {
	return float64(r.lateness.ValueAtPercentile(percentile)) / 1000
}

// note adds a result to the trial's figures.
func (t *trial) note(prefix string, r result) {
	for name, percentile := range map[string]float64{"p50": 50, "p99": 99, "p999": 99.9, "max": 100} {
		t.figures[prefix+name] = r.millis(percentile)
	}
	t.figures["early"] += float64(r.early)
	t.figures["lost"] += float64(r.lost)
	t.figures["repeated"] += float64(r.repeated)
}

func isCount(figure string) bool {
	return strings.HasSuffix(figure, ".early") || strings.HasSuffix(figure, ".lost") || strings.HasSuffix(figure, ".repeated")
}
