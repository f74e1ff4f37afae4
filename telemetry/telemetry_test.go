package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/telemetry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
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

		got := collect(t, reader)
		want := map[string]int64{"tarry.tasks.scheduled": 2, "tarry.tasks.done": 1, "tarry.tasks.retried": 2, "tarry.tasks.dead": 1, "tarry.tasks.running": 0, "tarry.lateness": 4}
		if !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestEachOccurrenceBeginsATrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, spans := metric.NewManualReader(), tracetest.NewSpanRecorder()
		tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		s := tarrytest.New(t, memory.New(), telemetry.Observe(telemetry.Config{
			MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)), TracerProvider: tracers,
		}))
		ctx, startUp := tracers.Tracer("shop").Start(t.Context(), "start-up")
		_, err := s.Schedule(ctx, tarry.Task{ID: "report", Repeat: "@every 1h"})
		tarrytest.Must(t, err)
		tarrytest.Work(t, s, "", nil)
		time.Sleep(3*time.Hour + time.Minute)

		traces := map[trace.TraceID]bool{startUp.SpanContext().TraceID(): true}
		for _, span := range spans.Ended() {
			traces[span.SpanContext().TraceID()] = true
			if links := span.Links(); span.Parent().IsValid() || len(links) != 1 || links[0].SpanContext.SpanID() != startUp.SpanContext().SpanID() {
				t.Errorf("got the parent %v and the links %v, want only a link to the declaration", span.Parent(), links)
			}
		}
		if got := collect(t, reader); len(traces) != 4 || got["tarry.tasks.done"] != 3 || got["tarry.tasks.retried"] != 0 {
			t.Errorf("got %d traces and %v, want the declaration's, and one for each of 3 tasks done", len(traces), got)
		}
	})
}

func collect(t *testing.T, reader metric.Reader) map[string]int64 {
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
	return got
}

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestSpansShowHowAnAttemptEnded(t *testing.T) {
	missing := &fs.PathError{Op: "open", Path: "stock", Err: fs.ErrNotExist}
	for _, c := range []struct {
		err                     error
		replaced                bool
		outcome, errorType, why string
		retried                 int64
	}{
		{outcome: "done"},
		{err: tarry.Snooze(time.Hour), outcome: "snoozed"},
		{err: fmt.Errorf("close: %w", missing), outcome: "retry", errorType: "*fs.PathError", why: "close: " + missing.Error(), retried: 1},
		{err: tarry.Permanent(missing), outcome: "dead", errorType: "*fs.PathError", why: missing.Error()},
		{err: missing, replaced: true, outcome: "dropped", errorType: "*fs.PathError", why: missing.Error()},
		{err: (*nilError)(nil), outcome: "retry", errorType: "*telemetry_test.nilError", why: "<nil>", retried: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			reader, spans := metric.NewManualReader(), tracetest.NewSpanRecorder()
			s := tarrytest.New(t, memory.New(), telemetry.Observe(telemetry.Config{
				MeterProvider: metric.NewMeterProvider(metric.WithReader(reader)), TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)),
			}))
			tarrytest.Schedule(t, s, tarry.Task{ID: "order"})
			tarrytest.Work(t, s, "", func(_ context.Context, d tarry.Delivery) error {
				if c.replaced {
					tarrytest.Schedule(t, s, tarry.Task{ID: d.ID, Delay: time.Hour})
				}
				return c.err
			})
			time.Sleep(500 * time.Millisecond) // less than the first backoff

			if len(spans.Ended()) != 1 {
				t.Fatalf("%s: %d spans ended, want 1", c.outcome, len(spans.Ended()))
			}
			span, got := spans.Ended()[0], map[string]string{}
			for _, kv := range span.Attributes() {
				got[string(kv.Key)] = kv.Value.AsString()
			}
			for key, want := range map[string]string{
				"messaging.operation.name": "process", "messaging.operation.type": "process", "tarry.outcome": c.outcome, "error.type": c.errorType,
			} {
				if got[key] != want {
					t.Errorf("%s: %s is %q, want %q", c.outcome, key, got[key], want)
				}
			}
			if status := span.Status(); status.Description != c.why || (status.Code == codes.Error) != (c.why != "") {
				t.Errorf("%s: the status is %+v, want %q", c.outcome, status, c.why)
			}
			if retried := collect(t, reader)["tarry.tasks.retried"]; retried != c.retried {
				t.Errorf("%s: %d were counted as retried, want %d", c.outcome, retried, c.retried)
			}
		})
	}
}
