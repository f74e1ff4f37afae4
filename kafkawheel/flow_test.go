package kafkawheel

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func (f *fixture) isPaused() bool {
	f.Helper()
	paused, err := f.Paused(f.Context(), "default")
	tarrytest.Must(f, err)
	return paused
}

func TestPauseOutlivesCompactionAndCleaningGoesOn(t *testing.T) {
	f := newFixture(t, 1)
	s := tarrytest.Open(t, f.url)
	tarrytest.Must(t, tarry.Pause(t.Context(), s, ""))
	tasks := tarrytest.ScheduleMany(t, s, 3, tarry.Task{})
	f.compactTo(4)
	w := tarrytest.Work(t, s, "", nil)
	tarrytest.Must(t, s.Cancel(t.Context(), "", tasks[0].ID))
	f.compactTo(3)
	if counts, err := f.Count(t.Context(), "default", time.Now()); err != nil || *counts.Pending != 2 || counts.Dead > 0 || w.Distinct() > 0 {
		t.Fatalf("%d tasks have run, %d are pending and %d dead (%v)", w.Distinct(), *counts.Pending, counts.Dead, err)
	}
	tarrytest.Must(t, tarry.Resume(t.Context(), s, ""))
	tarrytest.ExpectOnce(t, tasks[1:], w)
	f.compactTo(0)
}

func TestPausesThatCrossResumesLeaveAllPartitionsAlike(t *testing.T) {
	f := newFixture(t, 4)
	for range 10 {
		var calls sync.WaitGroup
		for _, paused := range []bool{true, false, true, false} {
			calls.Go(func() {
				if err := f.SetPaused(t.Context(), "default", paused); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		for partition := range f.topic.partitions {
			x := newIndex(0)
			end, err := f.logEnd(t.Context(), f.topic, partition)
			tarrytest.Must(t, errors.Join(err, f.scanPartition(t.Context(), f.topic, partition, 0, end, func(offset int64, m message) { x.apply(offset, m, modelNow) })))
			if x.queuePaused != f.isPaused() {
				t.Fatalf("partition %d is paused: %t, unlike its queue", partition, x.queuePaused)
			}
		}
	}
}

func TestPausedReadsNoTasksAndEndsWithTheTopic(t *testing.T) {
	f := newFixture(t, 1)
	tarrytest.ScheduleMany(t, tarrytest.Open(t, f.url), 100, tarry.Task{Payload: make([]byte, 10<<10)})
	tarrytest.Must(t, f.SetPaused(t.Context(), "default", true))
	c, read := f.metered()
	defer c.Close()
	if paused, err := c.Paused(t.Context(), "default"); !paused || err != nil || read.Load() > 100<<10 {
		t.Errorf("got %t, %v, after reading %d bytes", paused, err, read.Load())
	}
	tarrytest.Must(t, f.deleteTopics(t.Context(), f.topic.Name))
	expectTopics(t, c, "paused", "queues")
	_, err := f.tasksOf(t.Context(), "default")
	tarrytest.Must(t, err)
	if f.isPaused() {
		t.Error("the new topic is said to be paused")
	}
}

func TestFlowControlHasTopicsOnlyWhileItIsUsed(t *testing.T) {
	t.Parallel()
	url, _ := tarrytest.Isolate(t, tarrytest.With(tarrytest.Server(t, "kafka"), "partitions=1"))
	c, ctx := openCluster(t, url, backend.Config{}), t.Context()
	_, err := c.Paused(ctx, "q")
	tarrytest.Must(t, errors.Join(err, c.SetPaused(ctx, "q", false), c.Ping(ctx)))
	if err := c.Reschedule(ctx, "q", "id", time.Now()); !errors.Is(err, backend.ErrNotFound) {
		t.Errorf("got %v, want ErrNotFound", err)
	}
	expectTopics(t, c)

	for _, queue := range []string{"kept", "q"} {
		_, _, err = c.Book(ctx, queue, backend.Booking{From: time.Now()})
		tarrytest.Must(t, errors.Join(err, c.SetPaused(ctx, queue, true)))
	}
	tarrytest.Must(t, c.RemoveQueue(ctx, "q"))
	expectTopics(t, c, "paused", "queues", "rate-kept", "tasks-kept")
	if pauses, err := c.readTable(ctx, c.pausesName()); len(pauses) != 1 {
		t.Errorf("the pauses are %q (%v)", pauses, err)
	}
	tarrytest.Must(t, c.Drop(ctx))
	expectTopics(t, c)
}

func TestNewWorkerBooksAfterTheOthersWithoutReadingAllTheirBookings(t *testing.T) {
	const earlier = 5000
	f := newFixture(t, 1)
	booking := backend.Booking{From: time.Now().Round(0), Slots: 2, Interval: time.Millisecond}
	rate, err := f.ensureTopic(t.Context(), f.name(rateTopic, "default"), 1, nil)
	tarrytest.Must(t, err)
	tarrytest.Must(t, withRetries(t.Context(), func(ctx context.Context) error {
		return f.append(ctx, rate, 0, slices.Repeat([]message{{[]byte{0}, make([]byte, 100)}}, earlier))
	}))
	book := func(c *cluster, turn int) {
		if first, _, err := c.Book(t.Context(), "default", booking); err != nil || !first.Equal(booking.From.Add(time.Duration(2*turn)*booking.Interval)) {
			t.Fatalf("booking %d begins after %v (%v)", turn, first.Sub(booking.From), err)
		}
	}
	for turn := range 2 * recentBookings {
		book(f.cluster, turn)
	}
	c, read := f.metered()
	defer c.Close()
	book(c, 2*recentBookings)
	book(f.cluster, 2*recentBookings+1)
	if read.Load() > 100<<10 {
		t.Errorf("it read %d bytes", read.Load())
	}

	tarrytest.Must(t, c.deleteTopics(t.Context(), rate.Name))
	tarrytest.Eventually(t, "bookings to go on in a new topic", func() bool {
		_, _, err := f.Book(t.Context(), "default", booking)
		now, _ := f.cachedTopic(rate.Name)
		return err == nil && now != rate
	})
}

func TestRateLimitNamesTheTopicThatItLacksARightTo(t *testing.T) {
	t.Parallel()
	n := newTenant(t)
	for _, operation := range []kafka.ACLOperationType{kafka.ACLOperationTypeCreate, kafka.ACLOperationTypeRead, kafka.ACLOperationTypeWrite} {
		c, _ := n.withRights(func(namespace string, acls []kafka.ACLEntry) []kafka.ACLEntry {
			return append(acls, n.denial(operation, namespace+"-rate-default"))
		})
		ctx, cancel := context.WithTimeout(t.Context(), tarrytest.Patience)
		err := tarrytest.New(t, c).Run(ctx, "", func(context.Context, tarry.Delivery) error { return nil }, tarry.RateLimit(1, time.Second))
		cancel()
		if !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), c.name(rateTopic, "default")) {
			t.Errorf("without %v: got %v, want an ErrInvalid that names the topic", operation, err)
		}
	}
}
