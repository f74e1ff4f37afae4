package telemetry_test

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	_ "github.com/tarry-go/tarry/backend/all"
	"github.com/tarry-go/tarry/telemetry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

const quickly = 100 * time.Millisecond

func (g target) await(queue, name string, want float64) (got values) {
	g.t.Helper()
	tarrytest.Eventually(g.t, name+" to change", func() bool {
		got = g.scrape(queue)
		value, ok := got[name]
		return ok && value == want
	})
	return got
}

// The queue is idle, so only the worker's own calls can show the outage and its end.
func TestOutage(t *testing.T) {
	tarrytest.EachServer(t, []string{"redis", "postgres"}, func(t *testing.T, base string) {
		url, _ := tarrytest.Isolate(t, base)
		link, url := proxy.Before(t, url)
		var begun, ended atomic.Int32
		g := newTarget(t, quickly)
		s := tarrytest.Open(t, url, telemetry.Observe(g.config), tarry.Observe(tarry.Observer{
			Outage: func(context.Context, string, error) func() {
				begun.Add(1)
				return func() { ended.Add(1) }
			},
		}))
		tarrytest.Schedule(t, s, tarry.Task{Queue: "nightly", Delay: 12 * time.Hour})
		tarrytest.Work(t, s, "nightly", nil)
		g.sample(s)
		if got := g.await("nightly", "queue_pending", 1); got["backend_errors_total"] != 0 || begun.Load() != 0 {
			t.Errorf("before the outage: got %v, and %d outages", got, begun.Load())
		}

		link.Cut()
		g.await("nightly", "sample_ok", 0)
		g.await("nightly", "workers_outage", 1)
		tarrytest.Eventually(t, "errors to be counted", func() bool { return g.scrape("nightly")["backend_errors_total"] > 1 })
		if got := slices.Sorted(maps.Keys(g.scrape("nightly"))); !slices.Equal(got, []string{
			"backend_errors_total", "sample_age_seconds", "sample_ok", "tasks_scheduled_total", "workers_outage",
		}) || ended.Load() != 0 {
			t.Errorf("in the outage: got %v, and %d ends", got, ended.Load())
		}

		tarrytest.Must(t, link.Mend(t.Context()))
		g.await("nightly", "queue_pending", 1)
		g.await("nightly", "workers_outage", 0)
		if begun.Load() != 1 || ended.Load() != 1 {
			t.Errorf("%d outages began and %d ended, want one", begun.Load(), ended.Load())
		}
	})
}

func TestScrapeDoesNotWaitForAServerThatHangs(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.Server(t, "postgres"))
	link, url := proxy.Before(t, url)
	g := newTarget(t, quickly)
	g.sample(tarrytest.Open(t, url), "q")
	g.await("q", "sample_ok", 1)
	tarrytest.Must(t, link.Stall())
	tarrytest.Eventually(t, "the numbers to be withdrawn", func() bool {
		began := time.Now()
		_, reported := g.scrape("q")["queue_pending"]
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("a scrape took %v", took)
		}
		return !reported
	})
	tarrytest.Must(t, link.Mend(t.Context()))
	g.await("q", "queue_pending", 0)
}

func TestGaugesLeaveOutWhatABrokerCannotTell(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.Server(t, "rabbitmq"))
	s, g := tarrytest.Open(t, url), newTarget(t, quickly)
	tarrytest.Schedule(t, s, tarry.Task{Queue: "used"})
	g.sample(s, "used", "unused")
	for queue, overdue := range map[string]float64{"used": 1, "unused": 0} {
		got := g.await(queue, "queue_overdue", overdue)
		for _, name := range []string{"queue_pending", "queue_oldest_overdue_seconds"} {
			if _, reported := got[name]; reported {
				t.Errorf("%s: got %v, want no %s", queue, got, name)
			}
		}
	}
}

func TestManualNamesOnlyMetricsThatAreExported(t *testing.T) {
	url, _ := tarrytest.Isolate(t, tarrytest.With(tarrytest.Server(t, "redis"), "sweep=100ms"))
	link, url := proxy.Before(t, url)
	g := newTarget(t, quickly)
	s := tarrytest.Open(t, url, telemetry.Observe(g.config))
	g.sample(s, "q")
	tarrytest.Schedule(t, s, tarry.Task{Queue: "q"})
	tarrytest.Work(t, s, "q", func(context.Context, tarry.Delivery) error { return tarry.Permanent(errors.New("no")) })
	exported := g.await("q", "queue_dead", 1)
	link.Cut()
	maps.Copy(exported, g.await("q", "workers_outage", 1))
	tarrytest.Eventually(t, "an error to be counted", func() bool {
		maps.Copy(exported, g.scrape("q"))
		return exported["backend_errors_total"] > 0
	})
	tarrytest.Must(t, link.Mend(t.Context()))

	names := regexp.MustCompile(`\btarry_(\w+)`).FindAllStringSubmatch(tarrytest.CodeBlock(t, "../docs/monitoring.md", "## Alerts"), -1)
	if len(names) == 0 {
		t.Error("the rules name no metric")
	}
	for _, name := range names {
		if _, ok := exported[name[1]]; !ok {
			t.Errorf("%s is not among %v", name[0], exported)
		}
	}
}
