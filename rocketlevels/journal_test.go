package rocketlevels

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestJournal(t *testing.T) {
	t.Parallel()
	tarrytest.Journal(t, func(t *testing.T) tarrytest.Journaled {
		url, operator := isolate(t, "rocketmq")
		return tarrytest.Journaled{
			URL: url,
			Open: func(horizon time.Duration, log *tarrytest.Log) (backend.Backend, *journal.Journal, journal.Store) {
				config := operator.config
				config.Journal, config.horizon, config.Logger = true, horizon, slog.New(slog.NewTextHandler(log, nil))
				opened, err := New(t.Context(), config)
				tarrytest.Must(t, err)
				b, _ := opened.(*rocketBackend)
				return b, b.journal, b.store
			},
			Delete: func() {
				tarrytest.Must(t, operator.remove(t.Context(), func(topic string) bool { return topic == operator.topic(journalTopic, "default") }))
			},
		}
	})
}

func TestACursorBeginsAtItsTime(t *testing.T) {
	t.Parallel()
	_, b := isolate(t, "rocketmq")
	log, starts := b.journal.Log, []time.Time{}
	for i := range 2*pullLimit + 1 {
		time.Sleep(2 * time.Millisecond) // the broker's times are in milliseconds
		starts = append(starts, time.Now().Truncate(time.Millisecond))
		tarrytest.Must(t, log.Append(t.Context(), "q", []byte{'x', byte(i)}))
	}
	for first, from := range append(starts, time.Now().Add(time.Second)) {
		var got, want []byte
		tarrytest.Must(t, log.Open("q", from).ReadToEnd(t.Context(), func(e journal.Entry) {
			if len(e.Body) == 2 {
				got = append(got, e.Body[1])
			}
		}))
		for i := first; i < len(starts); i++ {
			want = append(want, byte(i))
		}
		if !slices.Equal(got, want) {
			t.Errorf("from entry %d on: got %v", first, got)
		}
	}
}

func TestAQueueThatTheFirstReleaseLeftUnnamedIsAnErrorUntilAWorkerStarts(t *testing.T) {
	t.Parallel()
	const queue = "Orders.close"
	url, old := isolate(t, "rocketmq")
	topic := old.topic(tasksTopic, queue)
	old.queueNames.Clear()
	ensure(t, old, topic)
	ensure(t, old, old.topic(tasksTopic, "plain"))
	s := tarrytest.Open(t, url)
	tarrytest.Eventually(t, "an error that names the topic, beside the other queue", func() bool {
		queues, err := tarry.Queues(t.Context(), s)
		return slices.Equal(queues, []string{"plain"}) && errors.Is(err, tarry.ErrUnsupported) && strings.Contains(err.Error(), topic)
	})
	tarrytest.Work(t, s, queue, nil)
	tarrytest.Eventually(t, "both queues", func() bool {
		queues, err := tarry.Queues(t.Context(), s)
		return err == nil && slices.Equal(queues, []string{queue, "plain"})
	})
}
