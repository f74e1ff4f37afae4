package telemetry_test

import (
	"context"
	"errors"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/internal/tarrytest"
	"github.com/tarry-go/tarry/telemetry"
)

func TestMetricsAndTraces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, tracers := metric.NewManualReader(), sdktrace.NewTracerProvider()
		s := tarrytest.New(t, memory.New(), telemetry.Observe(telemetry.Config{
			MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)), TracerProvider: tracers,
		}))
		ctx, checkout := tracers.Tracer("shop").Start(t.Context(), "checkout")
		_, err := s.ScheduleBatch(ctx, []tarry.Task{{ID: "good", Delay: 30 * time.Minute}, {ID: "bad"}})
		tarrytest.Must(t, err)
		tarrytest.Work(t, s, "", func(ctx context.Context, d tarry.Delivery) error {
			if got := trace.SpanContextFromContext(ctx); got.TraceID() != checkout.SpanContext().TraceID() || got.SpanID() == checkout.SpanContext().SpanID() {
				t.Errorf("%s ran in %v, want a child of the checkout", d.ID, got)
			}
			if d.ID == "bad" {
				return errors.New("no")
			}
			return nil
		}, tarry.MaxAttempts(3))
		time.Sleep(time.Hour)

		var collected metricdata.ResourceMetrics
		tarrytest.Must(t, reader.Collect(t.Context(), &collected))
		got := map[string]int64{}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				got[m.Name] = data.DataPoints[0].Value
			case metricdata.Histogram[float64]:
				got[m.Name] = int64(data.DataPoints[0].Count)
			}
		}
		want := map[string]int64{"tarry.tasks.scheduled": 2, "tarry.tasks.done": 1, "tarry.tasks.retried": 2, "tarry.tasks.dead": 1, "tarry.lateness": 4}
		if !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
