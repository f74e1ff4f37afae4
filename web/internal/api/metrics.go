package api

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarry-go/tarry/web/internal/inspect"
)

// scrapeWait is within Prometheus's default timeout, and longer than a ping's.
const scrapeWait = 7 * time.Second

// The names are those of the telemetry package, so that the same alerts fit both.
var (
	pending       = gauge("tarry_queue_pending", "Tasks that wait, due or not.")
	overdue       = gauge("tarry_queue_overdue", "Tasks that wait, and are due.")
	oldestOverdue = gauge("tarry_queue_oldest_overdue_seconds", "How long ago the earliest overdue task was due.")
	dead          = gauge("tarry_queue_dead", "Dead tasks that are kept.")
	paused        = gauge("tarry_queue_paused", "1 if the queue is paused.")
	sampleOK      = gauge("tarry_sample_ok", "1 if the last sample succeeded, and the server answers.")
	sampleAge     = gauge("tarry_sample_age_seconds", "How long ago a sample last succeeded.")
)

func gauge(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"queue"}, nil)
}

// gauges reports the counts that the dashboard shows, so a scrape adds no reads to a viewer's.
type gauges struct{ reader *inspect.Reader }

// Describe sends nothing, which spares the backend a scrape at registration.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	const listing = "*"
	send := func(d *prometheus.Desc, queue string, value float64) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, value, queue)
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeWait)
	defer cancel()
	if g.reader.Ping(ctx).Err != nil {
		send(sampleOK, listing, 0)
		return
	}
	all := g.reader.Overview(ctx)
	sampled := func(queue string, ok bool) {
		send(sampleOK, queue, oneIf(ok))
		if ok {
			send(sampleAge, queue, time.Since(all.At).Seconds())
		}
	}
	sampled(listing, all.Ready() && all.Err == nil)
	for _, s := range all.Value {
		sampled(s.Queue, s.Err == nil)
		if s.Err != nil {
			continue
		}
		send(overdue, s.Queue, float64(s.Counts.Overdue))
		send(dead, s.Queue, float64(s.Counts.Dead))
		if s.Counts.Pending != nil {
			send(pending, s.Queue, float64(*s.Counts.Pending))
		}
		if s.Counts.OldestOverdue != nil {
			send(oldestOverdue, s.Queue, s.Counts.OldestOverdue.Seconds())
		}
		if s.Paused != nil {
			send(paused, s.Queue, oneIf(*s.Paused))
		}
	}
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
