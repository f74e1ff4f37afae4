// Package telemetry reports a scheduler's work to OpenTelemetry.
//
// Each metric has the attribute queue. [Observe] reports what this process does:
//
//	tarry.lateness          a histogram, in seconds, of a handler's start less its due time
//	tarry.tasks.scheduled   tasks stored, or written in a transaction
//	tarry.tasks.done
//	tarry.tasks.retried     attempts that failed and will be made again
//	tarry.tasks.dead
//	tarry.tasks.running     attempts that are under way
//	tarry.backend.errors    calls to the backend that failed
//	tarry.workers.outage    workers whose calls are failing
//
// [SampleQueues] adds gauges of what the server holds.
//
// Each attempt is a span, whose parent is the span in which the task was
// scheduled. That travels in the task's headers. An attempt of a series begins a
// trace, and links to that span instead. Spans have the attributes of
// OpenTelemetry's messaging conventions, and tarry.attempt and tarry.outcome.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/tarry-go/tarry"
)

const (
	scope     = "github.com/tarry-go/tarry"
	operation = "process" // the messaging conventions' word for an attempt
)

// Config chooses where telemetry goes. The zero value uses the global providers,
// and W3C trace context.
type Config struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
	Propagator     propagation.TextMapPropagator

	// SampleInterval is the least time between the samples of [SampleQueues]. Zero is 15 seconds.
	SampleInterval time.Duration
}

func (c Config) meter() metric.Meter {
	return cmp.Or(c.MeterProvider, otel.GetMeterProvider()).Meter(scope)
}

type instruments struct {
	tracer                         trace.Tracer
	propagator                     propagation.TextMapPropagator
	lateness                       metric.Float64Histogram
	scheduled, done, retried, dead metric.Int64Counter
	backendErrors                  metric.Int64Counter
	running, inOutage              metric.Int64UpDownCounter
}

// Observe returns an option for tarry.Open. As OpenTelemetry asks, a problem with
// an instrument goes to otel.Handle.
func Observe(c Config) tarry.Option {
	meter := c.meter()
	in := instruments{
		tracer:     cmp.Or(c.TracerProvider, otel.GetTracerProvider()).Tracer(scope),
		propagator: c.Propagator,
	}
	if in.propagator == nil {
		in.propagator = propagation.TraceContext{}
	}
	var errs [8]error
	in.lateness, errs[0] = meter.Float64Histogram("tarry.lateness", metric.WithUnit("s"),
		metric.WithDescription("How long after its due time a handler started."),
		metric.WithExplicitBucketBoundaries(0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 15, 60, 600))
	counter := func(name, description string) (metric.Int64Counter, error) {
		return meter.Int64Counter("tarry.tasks."+name, metric.WithUnit("{task}"), metric.WithDescription(description))
	}
	in.scheduled, errs[1] = counter("scheduled", "Tasks that were stored.")
	in.done, errs[2] = counter("done", "Tasks whose handlers succeeded.")
	in.retried, errs[3] = counter("retried", "Attempts that failed and will be made again.")
	in.dead, errs[4] = counter("dead", "Tasks that will not be tried again.")
	in.running, errs[5] = meter.Int64UpDownCounter("tarry.tasks.running", metric.WithUnit("{task}"),
		metric.WithDescription("Attempts that are under way."))
	in.backendErrors, errs[6] = meter.Int64Counter("tarry.backend.errors", metric.WithUnit("{error}"),
		metric.WithDescription("Calls to the backend that failed."))
	in.inOutage, errs[7] = meter.Int64UpDownCounter("tarry.workers.outage", metric.WithUnit("{worker}"),
		metric.WithDescription("Workers whose calls to the backend are failing."))
	if err := errors.Join(errs[:]...); err != nil {
		otel.Handle(err)
	}
	return tarry.Observe(tarry.Observer{
		Headers:   in.headers,
		Scheduled: func(ctx context.Context, t tarry.Task) { in.scheduled.Add(ctx, 1, inQueue(t.Queue)) },
		Attempt:   in.attempt,
		Dead:      func(ctx context.Context, t tarry.DeadTask) { in.dead.Add(ctx, 1, inQueue(t.Queue)) },
		Failed:    func(ctx context.Context, queue string, _ error) { in.backendErrors.Add(ctx, 1, inQueue(queue)) },
		Outage:    in.outage,
	})
}

func inQueue(queue string) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("queue", queue))
}

func (in instruments) headers(ctx context.Context) map[string]string {
	headers := propagation.MapCarrier{}
	in.propagator.Inject(ctx, headers)
	return headers
}

func (in instruments) outage(ctx context.Context, queue string, _ error) (ended func()) {
	in.inOutage.Add(ctx, 1, inQueue(queue))
	return func() { in.inOutage.Add(ctx, -1, inQueue(queue)) }
}

func (in instruments) attempt(ctx context.Context, d tarry.Delivery) (context.Context, func(tarry.Outcome, error)) {
	queue := inQueue(d.Queue)
	in.lateness.Record(ctx, time.Since(d.At).Seconds(), queue)
	in.running.Add(ctx, 1, queue)
	ctx, span := in.startSpan(ctx, d)
	return ctx, func(outcome tarry.Outcome, err error) {
		defer span.End()
		in.running.Add(ctx, -1, queue)
		span.SetAttributes(attribute.String("tarry.outcome", string(outcome)))
		switch outcome {
		case tarry.OutcomeDone:
			in.done.Add(ctx, 1, queue)
		case tarry.OutcomeRetry:
			in.retried.Add(ctx, 1, queue)
			fallthrough
		case tarry.OutcomeDead, tarry.OutcomeDropped:
			span.SetAttributes(attribute.String("error.type", errorType(err)))
			// Unlike err.Error, Sprint survives a nil pointer.
			span.SetStatus(codes.Error, strings.ToValidUTF8(fmt.Sprint(err), "\uFFFD"))
		}
	}
}

func (in instruments) startSpan(ctx context.Context, d tarry.Delivery) (context.Context, trace.Span) {
	ctx = in.propagator.Extract(ctx, propagation.MapCarrier(d.Headers))
	opts := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
		attribute.String("messaging.system", "tarry"), attribute.String("messaging.destination.name", d.Queue),
		attribute.String("messaging.operation.name", operation), attribute.String("messaging.operation.type", operation),
		attribute.String("messaging.message.id", strings.ToValidUTF8(d.ID, "\uFFFD")), attribute.Int("tarry.attempt", d.Attempt),
	)}
	if d.Repeat != "" { // or the declaration's trace would never end
		opts = append(opts, trace.WithNewRoot(), trace.WithLinks(trace.LinkFromContext(ctx)))
	}
	return in.tracer.Start(ctx, operation+" "+d.Queue, opts...)
}

// wrappers are the types that say nothing of what went wrong.
var wrappers = []reflect.Type{reflect.TypeOf(fmt.Errorf("%w", io.EOF)), reflect.TypeOf(tarry.Permanent(io.EOF))}

// errorType calls no method of the handler's own error.
func errorType(err error) string {
	for slices.Contains(wrappers, reflect.TypeOf(err)) && errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Sprintf("%T", err)
}
