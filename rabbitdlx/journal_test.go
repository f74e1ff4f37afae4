package rabbitdlx

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestJournal(t *testing.T) {
	t.Parallel()
	tarrytest.Journal(t, func(t *testing.T) tarrytest.Journaled {
		f := newFixture(t)
		return tarrytest.Journaled{
			URL: f.url,
			Open: func(horizon time.Duration, log *tarrytest.Log) (backend.Backend, *journal.Journal, journal.Store) {
				config := f.config
				config.Journal, config.horizon, config.Logger = true, horizon, slog.New(slog.NewTextHandler(log, nil))
				b, err := start(t.Context(), f.dial, config)
				tarrytest.Must(t, err)
				return b, b.journal, b.store
			},
			Delete: func() { f.deleteQueue(f.name("journal", "default")) },
		}
	})
}

func TestTasksRunWhenAPolicyHasTruncatedTheJournal(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "journal=true")
	var log tarrytest.Log
	s, stream := tarrytest.Open(t, f.url, log.Option()), f.name("journal", "default")
	tarrytest.Schedule(t, s, tarry.Task{ID: "cancelled"})
	tarrytest.Must(t, s.Cancel(t.Context(), "", "cancelled"))
	f.setPolicy(stream, map[string]any{"max-length-bytes": 1})
	tarrytest.Eventually(t, "the first segment to go", func() bool {
		for range 8 {
			tarrytest.Must(t, streams{f.broker}.Append(t.Context(), "default", make([]byte, journalSegmentBytes/16)))
		}
		var first int64
		f.on(func(ch *amqp.Channel) error {
			messages, err := consume(ch, stream, "test", 1, amqp.Table{offsetHeader: "first"})
			select {
			case m := <-messages:
				first, _ = m.Headers[offsetHeader].(int64)
			case <-time.After(time.Second): // the one segment that is left may be empty
			}
			return err
		})
		return first > 0
	})
	tarrytest.Work(t, s, "", nil).Await("cancelled", 1)
	if !strings.Contains(log.String(), "truncated") {
		t.Errorf("got the log %q, want a warning", log.String())
	}
}

func TestOnlyATaskThatFollowsAJournalKeepsToTheHorizon(t *testing.T) {
	names := topology{namespace: "ns", horizon: journal.Horizon}
	for stamped, want := range map[bool]string{true: "ns/wait/1h59m59.5s", false: "ns/wait/719h59m59.5s"} {
		if got, _, _ := names.planHop(outgoing{queue: "q", due: time.Now().Add(31 * day), stamped: stamped}, 1); got != want {
			t.Errorf("stamped %v: got %s, want %s", stamped, got, want)
		}
	}
}

func TestWithoutTheParameterThereIsNoStream(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	tarrytest.Work(t, s, "", nil).Await(tarrytest.Schedule(t, s, tarry.Task{ID: "id", Delay: 2700 * time.Millisecond}).ID, 1)
	tarrytest.Must(t, f.declare(f.conn, func(d *declarer) {
		if d.findQueue(f.name("journal", "default")) {
			t.Error("the queue has a journal")
		}
	}))
}

// A barrier cannot be published then. The alarm stops the whole broker, so this test runs alone.
func TestDueTasksRunAndCancelledOnesDoNotUnderAMemoryAlarm(t *testing.T) {
	f := newFixture(t, "journal=true")
	s := tarrytest.Open(t, f.url)
	for _, id := range []string{"cancelled", "spared"} {
		tarrytest.Schedule(t, s, tarry.Task{ID: id})
	}
	f.appendEntries(5000) // enough for the queue's first digest
	tarrytest.Must(t, s.Cancel(t.Context(), "", "cancelled"))
	f.rabbitmqctl("set_vm_memory_high_watermark", "0.000001")
	t.Cleanup(func() { f.rabbitmqctl("set_vm_memory_high_watermark", "0.4") })
	tarrytest.Eventually(t, "the broker to block", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		return s.Cancel(ctx, "", "other") != nil
	})
	w := tarrytest.Work(t, tarrytest.Open(t, f.url), "", nil, tarry.Concurrency(1))
	w.Await("spared", 1)
	if len(w.Runs("cancelled")) > 0 {
		t.Error("the cancelled task ran")
	}
	f.rabbitmqctl("set_vm_memory_high_watermark", "0.4")
}
