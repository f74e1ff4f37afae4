package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/internal/usage"
)

type workload struct {
	name        string
	method      string
	run         func(*trial) error
	concurrency int
	slow        bool // a quick run leaves it out
	once        bool // it takes one seed, however many are asked for
}

// The first is tarry's default. A burst is quicker with many, because a store claims no more than that.
const fewHandlers, manyHandlers = 64, 2000

var workloads = []workload{
	{name: "steady", run: steady, concurrency: fewHandlers,
		method: "3,000 tasks due uniformly 2 to 17 s ahead (quick: 1,000 to 7 s), all scheduled beforehand."},
	{name: "burst", run: burst, concurrency: manyHandlers,
		method: "50,000 tasks (quick: 20,000) due at one instant; the rate from then to the last start."},
	{name: "drain", run: burst, concurrency: fewHandlers, slow: true,
		method: "A burst at the default Concurrency."},
	{name: "schedule", run: func(t *trial) error { return t.writeRate("rate", 16, 1) },
		method: "16 goroutines schedule one task a call."},
	{name: "batch", run: func(t *trial) error { return t.writeRate("rate", 4, batchSize) },
		method: "4 goroutines schedule 1,000 tasks a call."},
	{name: "ramp", run: ramp, concurrency: manyHandlers,
		method: "Tasks fall due at rising rates, 2 s each, until p99 passes 10 ms; the last rate that held."},
	{name: "mixed", run: mixed, concurrency: fewHandlers, once: true,
		method: "400 tasks a second are scheduled as others run; half due in 0.1 to 3 s, half in an hour."},
	{name: "orders", run: orders, concurrency: fewHandlers, once: true,
		method: "400 orders a second, each due in 3 s; 80% are cancelled after 1 s, where that is possible."},
	{name: "idle", run: idle, concurrency: fewHandlers,
		method: "A worker with nothing due: packets sent to the server, and CPU time (Linux only)."},
	{name: "pending", run: pending, concurrency: fewHandlers, slow: true, once: true,
		method: "A quick steady and schedule beside 100,000 and then 1,000,000 distant tasks; memory for each."},
}

var warmUp = workload{name: "warm-up", concurrency: manyHandlers, once: true, run: func(t *trial) error {
	if err := cmp.Or(t.work(), t.writeRate("rate", 16, 1)); err != nil {
		return err
	}
	_, err := t.steadyLoad(40_000, 22*time.Second)
	return err
}}

func (t *trial) steadyLoad(n int, to time.Duration) (result, error) {
	w := t.expect(n, func(int) time.Duration { return t.between(2*time.Second, to) })
	if err := t.scheduleAll(w.tasks); err != nil {
		return result{}, err
	}
	return t.await(w)
}

func steady(t *trial) error {
	if err := t.work(); err != nil {
		return err
	}
	r, err := t.steadyLoad(size(t, 1000, 3000), size(t, 7*time.Second, 17*time.Second))
	if err != nil {
		return err
	}
	t.note("", r)
	for _, percentile := range []float64{1, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99, 99.9, 100} {
		t.curve = append(t.curve, Point{Percentile: percentile, Millis: r.millis(percentile)})
	}
	return nil
}

// leadFor measures how far ahead n tasks must be due for all to be stored first.
func (t *trial) leadFor() (func(n int) time.Duration, error) {
	const sample = 4 * batchSize
	w, began := t.expect(sample, func(int) time.Duration { return 500 * time.Millisecond }), time.Now()
	err := t.scheduleAll(w.tasks)
	each := time.Since(began) / sample
	if err == nil {
		_, err = t.await(w)
	}
	return func(n int) time.Duration { return 1500*time.Millisecond + 2*time.Duration(n)*each }, err
}

var errSlowToStore = errors.New("the tasks were not all stored before they were due")

func burst(t *trial) error {
	if err := t.work(); err != nil {
		return err
	}
	n := size(t, 20_000, 50_000)
	leadFor, err := t.leadFor()
	if err != nil {
		return err
	}
	// Some systems prepare tasks only every five seconds.
	lead := max(leadFor(n), size(t, 0, 7*time.Second))
	w := t.expect(n, func(int) time.Duration { return lead })
	if err := t.scheduleAll(w.tasks); err != nil || time.Now().After(w.tasks[0].At) {
		return cmp.Or(err, errSlowToStore)
	}
	r, err := t.await(w)
	if err == nil {
		t.note("", r)
		t.figures["rate"] = float64(n-r.lost) / max(r.millis(100), 1) * 1000
	}
	return err
}

// writeRate leaves its first half second out, for connections and caches.
func (t *trial) writeRate(figure string, goroutines, perCall int) error {
	if err := t.Schedule(t.ctx, t.distant(1)...); err != nil {
		return err
	}
	var stored atomic.Int64
	var began time.Time
	for _, period := range []time.Duration{500 * time.Millisecond, 2 * time.Second} {
		stored.Store(0)
		began = time.Now()
		err := together(goroutines, func() error {
			for time.Since(began) < period {
				if err := t.Schedule(t.ctx, t.distant(perCall)...); err != nil {
					return err
				}
				stored.Add(int64(perCall))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	t.figures[figure] = float64(stored.Load()) / time.Since(began).Seconds()
	return nil
}

func ramp(t *trial) error {
	const step, limit = 2 * time.Second, 10.0
	if err := t.work(); err != nil {
		return err
	}
	leadFor, err := t.leadFor()
	if err != nil {
		return err
	}
	t.figures["rate"] = 0
	for _, rate := range size(t, []int{1000, 3000, 10_000}, []int{1000, 2000, 3000, 4000, 5000, 10_000, 20_000}) {
		n := rate * int(step.Seconds())
		lead := leadFor(n)
		w := t.expect(n, func(int) time.Duration { return t.between(lead, lead+step) })
		if err := t.scheduleAll(w.tasks); err != nil {
			return err
		}
		r, err := t.await(w)
		if err != nil {
			return err
		}
		t.note(fmt.Sprint(rate, "."), r)
		if r.millis(99) >= limit || r.lost > 0 {
			break
		}
		t.figures["rate"] = float64(rate)
	}
	return nil
}

// live makes each task's calls at its own moment, whatever became of the others'.
func (t *trial) live(perSecond int, delay func() time.Duration, calls func(w *watch, i int) error) error {
	if err := t.work(); err != nil {
		return err
	}
	n, gap, began := perSecond*size(t, 2, 4), time.Second/time.Duration(perSecond), time.Now()
	w := t.expect(n, func(i int) time.Duration { return time.Duration(i)*gap + delay() })
	var calling sync.WaitGroup
	for i := 0; i < n && t.sleep(time.Until(began.Add(time.Duration(i)*gap))) == nil; i++ {
		calling.Go(func() {
			if err := calls(w, i); err != nil {
				t.stop(err)
			}
		})
	}
	calling.Wait()
	r, err := t.await(w)
	if err == nil {
		t.note("", r)
	}
	return err
}

func mixed(t *trial) error {
	return t.live(200, func() time.Duration { return t.between(100*time.Millisecond, 3*time.Second) }, func(w *watch, i int) error {
		return errors.Join(t.Schedule(t.ctx, w.tasks[i]), t.Schedule(t.ctx, t.distant(1)...))
	})
}

func orders(t *trial) error {
	canceller, cancels := t.System.(Canceller)
	return t.live(400, func() time.Duration { return 3 * time.Second }, func(w *watch, i int) error {
		if err := t.Schedule(t.ctx, w.tasks[i]); err != nil || i%5 == 0 {
			return err
		}
		w.excuse(i)
		if !cancels {
			return nil // the handler would find the order paid
		}
		return errors.Join(t.sleep(time.Second), canceller.Cancel(t.ctx, w.tasks[i].ID))
	})
}

func idle(t *trial) error {
	period := size(t, 4*time.Second, 10*time.Second)
	if err := cmp.Or(t.work(), t.Schedule(t.ctx, t.distant(1)...), t.sleep(500*time.Millisecond)); err != nil {
		return err
	}
	before, ok := usage.Read()
	err := t.sleep(period)
	if after, _ := usage.Read(); ok {
		t.figures["calls"] = float64(max(0, after.Calls-before.Calls)) / period.Seconds()
		t.figures["cpu"] = (after.CPU - before.CPU).Seconds() * 1000 / period.Seconds()
	}
	return err
}

func pending(t *trial) error {
	if err := t.work(); err != nil {
		return err
	}
	serverMemory := t.subject.ServerMemory
	if serverMemory == nil {
		serverMemory = func(context.Context) (float64, error) { return 0, nil }
	}
	heap := usage.LiveHeap()
	server, err := serverMemory(t.ctx)
	if err != nil {
		return err
	}
	for _, level := range []struct {
		name  string
		tasks int64
	}{{"100k.", 100_000}, {"1M.", 1_000_000}} {
		for t.serial.Load() < level.tasks {
			if err := t.scheduleAll(t.distant(20_000)); err != nil {
				return err
			}
		}
		for range t.seeds { // to store the tasks anew for each would take minutes
			r, err := t.steadyLoad(1000, 7*time.Second)
			if err != nil {
				return err
			}
			t.note(level.name, r)
			for _, name := range []string{level.name + "p50", level.name + "p99"} {
				t.samples[name] = append(t.samples[name], t.figures[name])
			}
		}
		stored := float64(t.serial.Load())
		t.figures["heap"] = max(0, usage.LiveHeap()-heap) / stored
		used, err := serverMemory(t.ctx)
		if used > 0 {
			t.figures["server"] = (used - server) / stored
		}
		if err := errors.Join(err, t.writeRate(level.name+"rate", 16, 1)); err != nil {
			return err
		}
	}
	return nil
}
