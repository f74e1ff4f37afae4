package telemetry_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/telemetry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A target has metrics as Prometheus sees them.
type target struct {
	t        *testing.T
	config   telemetry.Config
	registry *prometheus.Registry
}

func newTarget(t *testing.T, interval time.Duration) target {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	tarrytest.Must(t, err)
	return target{t, telemetry.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)), SampleInterval: interval}, registry}
}

func (g target) sample(s tarry.Scheduler, queues ...string) (stop func()) {
	stop, err := telemetry.SampleQueues(s, g.config, queues...)
	tarrytest.Must(g.t, err)
	g.t.Cleanup(stop)
	return stop
}

// values are by a metric's name, less tarry_.
type values map[string]float64

func (g target) scrape(queue string) values {
	families, err := g.registry.Gather()
	tarrytest.Must(g.t, err)
	got := values{}
	for _, family := range families {
		name := strings.TrimPrefix(family.GetName(), "tarry_")
		for _, m := range family.GetMetric() {
			for _, label := range m.GetLabel() {
				switch {
				case label.GetName() != "queue" || label.GetValue() != queue:
				case m.GetHistogram() != nil:
					got[name+"_count"] = float64(m.GetHistogram().GetSampleCount())
				default:
					got[name] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
				}
			}
		}
	}
	return got
}

func (g target) expect(queue string, want values) {
	g.t.Helper()
	if got := g.scrape(queue); !maps.Equal(got, want) {
		g.t.Errorf("%s:\ngot  %v\nwant %v", queue, got, want)
	}
}

func TestGaugesNeedNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, all, named := tarrytest.New(t, memory.New()), newTarget(t, 0), newTarget(t, 0)
		stop := all.sample(s)
		named.sample(s, "")
		synctest.Wait()
		tarrytest.Schedule(t, s, tarry.Task{Queue: "mail", ID: "due"})
		tarrytest.Schedule(t, s, tarry.Task{Queue: "mail", ID: "later", Delay: time.Hour})
		tarrytest.Must(t, tarry.Pause(t.Context(), s, "mail"))
		time.Sleep(20 * time.Second)

		all.expect("mail", values{
			"queue_pending": 2, "queue_overdue": 1, "queue_oldest_overdue_seconds": 15, "queue_dead": 0, "queue_paused": 1,
			"sample_ok": 1, "sample_age_seconds": 5,
		})
		all.expect("*", values{"sample_ok": 1, "sample_age_seconds": 5})
		named.expect("mail", values{})
		named.expect("default", values{
			"queue_pending": 0, "queue_overdue": 0, "queue_oldest_overdue_seconds": 0, "queue_dead": 0, "queue_paused": 0,
			"sample_ok": 1, "sample_age_seconds": 5,
		})

		_, err := tarry.Purge(t.Context(), s, "mail")
		tarrytest.Must(t, err)
		time.Sleep(15 * time.Second)
		all.expect("mail", values{})
		stop()
		all.expect("*", values{})
	})
}

var errPauseUnreadable = errors.New("the pause cannot be read")

type unreadablePause struct {
	backend.Backend
	backend.Pauser
}

func (b unreadablePause) Unwrap() backend.Backend { return b.Backend }

func (unreadablePause) Paused(context.Context, string) (bool, error) {
	return false, errPauseUnreadable
}

func TestCountsOutliveAPauseThatCannotBeRead(t *testing.T) {
	var reported atomic.Bool
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if errors.Is(err, errPauseUnreadable) {
			reported.Store(true)
		}
	}))
	synctest.Test(t, func(t *testing.T) {
		s, g := tarrytest.New(t, unreadablePause{Backend: memory.New()}), newTarget(t, 0)
		tarrytest.Schedule(t, s, tarry.Task{Delay: time.Hour})
		g.sample(s, "")
		synctest.Wait()
		g.expect("default", values{
			"queue_pending": 1, "queue_overdue": 0, "queue_oldest_overdue_seconds": 0, "queue_dead": 0,
			"sample_ok": 1, "sample_age_seconds": 0,
		})
	})
	if !reported.Load() {
		t.Error("the error did not go to otel.Handle")
	}
}

// A slowBackend takes time to count, as one with many tasks does.
type slowBackend struct {
	backend.Backend
	backend.Inspector
	cost, spent atomic.Int64 // in nanoseconds
}

func newSlowBackend(cost time.Duration) *slowBackend {
	b := &slowBackend{Backend: memory.New()}
	b.Inspector, _ = backend.Optional[backend.Inspector](b.Backend)
	b.cost.Store(int64(cost))
	return b
}

func (b *slowBackend) Stats(ctx context.Context, queue string, now time.Time) (backend.Stats, error) {
	defer func() { b.spent.Add(int64(time.Since(now))) }()
	if err := retry.Sleep(ctx, time.Duration(b.cost.Load())); err != nil {
		return backend.Stats{}, err
	}
	return b.Inspector.Stats(ctx, queue, now)
}

func TestSamplesTakeAHundredthOfTheTime(t *testing.T) {
	for _, cost := range []time.Duration{time.Second, 10 * time.Second, time.Hour} { // the last times out
		synctest.Test(t, func(t *testing.T) {
			const period = 1000 * time.Hour
			b := newSlowBackend(cost)
			newTarget(t, 90*time.Second).sample(tarrytest.New(t, b), "a", "b")
			time.Sleep(period)
			if share := float64(b.spent.Load()) / float64(period); share < 0.009 || share > 0.011 {
				t.Errorf("counts of %v took %.2f%% of the time", cost, 100*share)
			}
		})
	}
}

func TestOneSlowSampleDoesNotFreezeTheGauges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, g := newSlowBackend(0), newTarget(t, 0)
		g.sample(tarrytest.New(t, b), "q")
		time.Sleep(time.Second)
		b.cost.Store(int64(time.Minute))
		time.Sleep(30 * time.Second)
		b.cost.Store(0)
		time.Sleep(2 * time.Minute)
		if age := g.scrape("q")["sample_age_seconds"]; age > 15 {
			t.Errorf("the sample is %vs old", age)
		}
	})
}

func TestSampleQueuesRefusesBadInput(t *testing.T) {
	s := tarrytest.New(t, memory.New())
	if _, err := telemetry.SampleQueues(s, telemetry.Config{}, "good", "*"); !errors.Is(err, tarry.ErrInvalid) {
		t.Errorf("a bad name: got %v, want ErrInvalid", err)
	}
	if _, err := telemetry.SampleQueues(s, telemetry.Config{SampleInterval: -1}); !errors.Is(err, tarry.ErrInvalid) {
		t.Errorf("a bad interval: got %v, want ErrInvalid", err)
	}
	if _, err := telemetry.SampleQueues(tarrytest.New(t, struct{ backend.Backend }{memory.New()}), telemetry.Config{}); !errors.Is(err, tarry.ErrUnsupported) {
		t.Errorf("a backend that cannot count: got %v, want ErrUnsupported", err)
	}
}
