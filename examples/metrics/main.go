// Metrics runs a task ten times a second, and shows tarry's metrics to Prometheus:
//
//	go run ./examples/metrics
//	curl -s localhost:9464/metrics | grep ^tarry
//
// TARRY_URL chooses the backend.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/tarry-go/tarry"
	_ "github.com/tarry-go/tarry/backend/all"
	"github.com/tarry-go/tarry/telemetry"
)

const queue = "example.metrics"

func main() {
	address := flag.String("listen", "localhost:9464", "where to serve /metrics")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *address)
	if err == nil {
		log.Printf("serving http://%s/metrics", listener.Addr())
		err = run(ctx, cmp.Or(os.Getenv("TARRY_URL"), "memory://"), listener)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, listener net.Listener) error {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry))
	if err != nil {
		return err
	}
	config := telemetry.Config{MeterProvider: metric.NewMeterProvider(metric.WithReader(reader))}
	s, err := tarry.Open(ctx, url, telemetry.Observe(config))
	if err != nil {
		return err
	}
	defer s.Close()
	stopSampling, err := telemetry.SampleQueues(s, config, queue)
	if err != nil {
		return err
	}
	defer stopSampling()

	server := &http.Server{Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), ReadHeaderTimeout: time.Minute}
	defer server.Close()
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Print(err)
		}
	}()

	scheduleNext := func(ctx context.Context, _ tarry.Delivery) error {
		_, err := s.Schedule(ctx, tarry.Task{Queue: queue, ID: "tick", Delay: 100 * time.Millisecond})
		return err
	}
	if err := scheduleNext(ctx, tarry.Delivery{}); err != nil {
		return err
	}
	return s.Run(ctx, queue, scheduleNext)
}
