package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/retry"
)

const payloadBytes = 256

// A Load is open-loop: every due time is fixed beforehand, so a backend that
// falls behind does not slow the load down. Payloads are 256 bytes.
type Load struct {
	// Tasks fall due uniformly at random, between From and To after the start.
	// From should leave time to schedule them all.
	Tasks    int
	From, To time.Duration
	Seed     uint64

	// Queue is where they go. It should hold no other due task. The default
	// is "accuracy".
	Queue string
}

func (l Load) check() error {
	if l.Tasks < 1 || l.Tasks > 100_000 || l.From < 0 || l.To < l.From {
		return fmt.Errorf("%w Load: it needs 1 to 100,000 tasks, and 0 <= From <= To", tarry.ErrInvalid)
	}
	return nil
}

func (l Load) dueTimes() []time.Time {
	random := rand.New(rand.NewPCG(l.Seed, 0))
	start := time.Now().Round(0)
	due := make([]time.Time, l.Tasks)
	for i := range due {
		due[i] = start.Add(l.From + time.Duration(random.Int64N(int64(l.To-l.From)+1)))
	}
	return due
}

// Measure schedules a load through producer, runs it on worker, and reports its
// accuracy. The two may be one Scheduler. A task counts as lost once a minute
// has passed, after the last due time, in which no task started.
func Measure(ctx context.Context, producer tarry.Producer, worker tarry.Scheduler, load Load, opts ...tarry.RunOption) (Accuracy, error) {
	if err := load.check(); err != nil {
		return Accuracy{}, err
	}
	queue := cmp.Or(load.Queue, "accuracy")
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)

	var current atomic.Pointer[tally]
	warm := make(chan struct{})
	warmed := sync.OnceFunc(func() { close(warm) })
	running.Go(func() {
		stop(worker.Run(ctx, queue, func(_ context.Context, d tarry.Delivery) error {
			now := time.Now()
			if index, err := strconv.Atoi(d.ID); err != nil {
				warmed()
			} else if t := current.Load(); t != nil && 0 <= index && index < len(t.due) {
				t.start(index, now)
			}
			return nil
		}, opts...))
	})
	if err := warmUp(ctx, producer, queue, warm); err != nil {
		return Accuracy{}, cmp.Or(context.Cause(ctx), err)
	}

	t := newTally(load.dueTimes())
	current.Store(t)
	tasks, payload := make([]tarry.Task, load.Tasks), make([]byte, payloadBytes)
	for i := range tasks {
		tasks[i] = tarry.Task{Queue: queue, ID: strconv.Itoa(i), Payload: payload, At: t.due[i]}
	}
	if _, err := producer.ScheduleBatch(ctx, tasks); err != nil {
		return Accuracy{}, cmp.Or(context.Cause(ctx), err)
	}
	if err := cmp.Or(await(ctx, t, load), retry.Sleep(ctx, quietPeriod)); err != nil {
		return Accuracy{}, context.Cause(ctx)
	}
	return t.result(), nil
}

// warmUp keeps the time that a worker takes to connect out of the figures.
func warmUp(ctx context.Context, producer tarry.Producer, queue string, warm <-chan struct{}) error {
	if _, err := producer.Schedule(ctx, tarry.Task{Queue: queue, ID: probePrefix + "warm-up"}); err != nil {
		return err
	}
	select {
	case <-warm:
		return nil
	case <-time.After(patience):
		return errors.New("a task that was due at once did not run in " + patience.String())
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await returns when every task has started, or the rest are lost.
func await(ctx context.Context, t *tally, load Load) error {
	for seen, wait := -1, load.To; t.started() > seen; wait = 0 {
		seen = t.started()
		select {
		case <-t.complete:
			return nil
		case <-time.After(wait + patience):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// MeasureFloor runs a load on time.AfterFunc, which stores nothing. It shows
// how accurate the machine and the Go runtime allow a backend to be.
func MeasureFloor(ctx context.Context, load Load) (Accuracy, error) {
	if err := load.check(); err != nil {
		return Accuracy{}, err
	}
	t := newTally(load.dueTimes())
	timers := make([]*time.Timer, len(t.due))
	for i, due := range t.due {
		timers[i] = time.AfterFunc(time.Until(due), func() { t.start(i, time.Now()) })
	}
	err := await(ctx, t, load)
	for _, timer := range timers {
		timer.Stop()
	}
	return t.result(), err
}
