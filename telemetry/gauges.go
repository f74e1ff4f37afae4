package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/tarry-go/tarry"
)

const defaultSampleInterval = 15 * time.Second

// SampleQueues reports what the server holds in the named queues, or with no names in all
// of them, until stop is called. It needs no worker, and one process is enough.
//
//	tarry.queue.pending
//	tarry.queue.overdue
//	tarry.queue.oldest_overdue   in seconds
//	tarry.queue.dead
//	tarry.queue.paused           1 or 0
//	tarry.sample.ok              1 if the queue's last sample succeeded, and the server answers
//	tarry.sample.age             seconds since a sample last succeeded
//
// The first five are left out while tarry.sample.ok is 0, and where [tarry.Count] or
// [tarry.Paused] cannot tell. With no names, the last two also have the queue "*", for
// the listing of queues.
//
// Samples are taken in the background, so a scrape never waits for the server. They are
// Config.SampleInterval apart, or further if they would take over 1% of the time. A sample
// that fails goes to otel.Handle.
func SampleQueues(s tarry.Scheduler, c Config, queues ...string) (stop func(), err error) {
	if c.SampleInterval < 0 {
		return nil, fmt.Errorf("%w SampleInterval: %v, and it may not be negative", tarry.ErrInvalid, c.SampleInterval)
	}
	sampler, err := newSampler(s, cmp.Or(c.SampleInterval, defaultSampleInterval), queues)
	if err != nil {
		return nil, err
	}
	registration, err := registerGauges(c.meter(), sampler.latest)
	if err != nil {
		return nil, fmt.Errorf("tarry: telemetry: register gauges: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var sampling sync.WaitGroup
	sampling.Go(func() { sampler.run(ctx) })
	return sync.OnceFunc(func() {
		if err := registration.Unregister(); err != nil {
			otel.Handle(err)
		}
		cancel()
		sampling.Wait()
	}), nil
}

type gauges struct {
	pending, overdue, dead, paused, ok metric.Int64ObservableGauge
	oldestOverdue, age                 metric.Float64ObservableGauge
}

func registerGauges(meter metric.Meter, latest func() samples) (metric.Registration, error) {
	var all []metric.Observable
	var errs []error
	number := func(name, unit, description string) metric.Int64ObservableGauge {
		gauge, err := meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description))
		all, errs = append(all, gauge), append(errs, err)
		return gauge
	}
	seconds := func(name, description string) metric.Float64ObservableGauge {
		gauge, err := meter.Float64ObservableGauge(name, metric.WithUnit("s"), metric.WithDescription(description))
		all, errs = append(all, gauge), append(errs, err)
		return gauge
	}
	g := gauges{
		pending:       number("tarry.queue.pending", "{task}", "Tasks that wait, due or not."),
		overdue:       number("tarry.queue.overdue", "{task}", "Tasks that wait, and are due."),
		oldestOverdue: seconds("tarry.queue.oldest_overdue", "How long ago the earliest overdue task was due."),
		dead:          number("tarry.queue.dead", "{task}", "Dead tasks that are kept."),
		paused:        number("tarry.queue.paused", "", "1 if the queue is paused."),
		ok:            number("tarry.sample.ok", "", "1 if the last sample succeeded, and the server answers."),
		age:           seconds("tarry.sample.age", "How long ago a sample last succeeded."),
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for queue, s := range latest() {
			g.observe(o, inQueue(queue), s)
		}
		return nil
	}, all...)
}

func (g gauges) observe(o metric.Observer, queue metric.ObserveOption, s sample) {
	o.ObserveInt64(g.ok, oneIf(s.ok), queue)
	o.ObserveFloat64(g.age, time.Since(s.at).Seconds(), queue)
	if s.paused != nil {
		o.ObserveInt64(g.paused, oneIf(*s.paused), queue)
	}
	if s.counts == nil {
		return
	}
	o.ObserveInt64(g.overdue, int64(s.counts.Overdue), queue)
	o.ObserveInt64(g.dead, int64(s.counts.Dead), queue)
	if s.counts.Pending != nil {
		o.ObserveInt64(g.pending, int64(*s.counts.Pending), queue)
	}
	if s.counts.OldestOverdue != nil {
		o.ObserveFloat64(g.oldestOverdue, s.counts.OldestOverdue.Seconds(), queue)
	}
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
