package rocketlevels

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// keep writes dead tasks to one of the dead topic's message queues, and returns their keys.
func storeDead(t *testing.T, b *rocketBackend, queueID int, prefix string, n, size int) (keys []string) {
	t.Helper()
	mq := ensure(t, b, b.topic(deadTopic, "default"))[queueID]
	var messages []remoting.Message
	for i := range n {
		key, now := fmt.Sprint(prefix, i), time.Now()
		record := backend.AppendRecord(nil, backend.Record{ID: key, Payload: make([]byte, size), At: now, FirstAt: now, Attempt: 1})
		keys, messages = append(keys, key), append(messages, deadMessage(key, codec.EncodeDead(codec.Dead{DiedAt: now, Record: record})))
	}
	for some := range deadBatches(messages) {
		offset, err := b.produceTo(t.Context(), mq, some...)
		tarrytest.Must(t, err)
		tarrytest.Must(t, b.awaitIndexed(t.Context(), mq, offset+int64(len(some))-1))
	}
	return keys
}

// listFrom walks to the end in small pages.
func listFrom(t *testing.T, b *rocketBackend, after string) (keys []string) {
	t.Helper()
	for {
		page, err := b.ListDead(t.Context(), "default", after, 70)
		tarrytest.Must(t, err)
		if len(page) == 0 {
			return keys
		}
		for _, r := range page {
			keys, after = append(keys, r.Key), r.Key
		}
	}
}

func expectKeys(t *testing.T, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s: got %d keys %q, want %d %q", what, len(got), got, len(want), want)
	}
}

// renew also waits until what it wrote can be read.
func renew(t *testing.T, b *rocketBackend) {
	t.Helper()
	tarrytest.Must(t, errors.Join(b.renewDeadLog(t.Context(), "default", 0), b.Discard(t.Context(), "default", []string{"none"})))
}

// Earlier versions leave a copy of each task at every renewal, on whichever broker is up.
func TestRenewedTasksAreListedOnce(t *testing.T) {
	t.Parallel()
	url, b := isolate(t, "rocketmq")
	want := storeDead(t, b, 0, "a", 100, 10)
	storeDead(t, b, 0, "a", 100, 10)
	storeDead(t, b, 2, "a", 50, 10)
	want = append(want, storeDead(t, b, 2, "b", 100, 10)...)
	tarrytest.Must(t, b.Discard(t.Context(), "default", []string{"a3", "b3"}))
	want = slices.DeleteFunc(want, func(key string) bool { return key[1:] == "3" })

	for _, stage := range []string{"before a renewal", "after one", "after two"} {
		expectKeys(t, stage+", in a process that has listed", listFrom(t, b, ""), want)
		expectKeys(t, stage+", in another", listFrom(t, openBroker(t, url), ""), want)
		expectKeys(t, stage+", from another's page", listFrom(t, openBroker(t, url), want[120]), want[121:])
		renew(t, b)
	}
}

func TestRenewalLeavesNothingThatMattersBelowTheFloor(t *testing.T) {
	t.Parallel()
	url, b := isolate(t, "rocketmq")
	s := tarrytest.Open(t, url)
	tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error { return tarry.Permanent(errors.New("declined")) })
	tarrytest.Schedule(t, s, tarry.Task{})
	produce(t, b, b.topic(tasksTopic, "default"), remoting.Message{Body: []byte("\x63future")})
	storeDead(t, b, 1, "large", 10, 512<<10) // more than a batch can hold
	tarrytest.Eventually(t, "the dead tasks", func() bool { return len(listFrom(t, b, "")) == 12 })
	before, err := b.ListDead(t.Context(), "default", "", 100)
	tarrytest.Must(t, err)

	mqs := ensure(t, b, b.topic(deadTopic, "default"))
	old, err := b.openDeadLog(t.Context(), mqs)
	tarrytest.Must(t, errors.Join(err, b.renewDeadLog(t.Context(), "default", time.Hour)))
	young, err := b.openDeadLog(t.Context(), mqs)
	tarrytest.Must(t, err)
	renew(t, b)
	renewed, err := b.openDeadLog(t.Context(), mqs)
	tarrytest.Must(t, err)
	for i, q := range old.queues {
		if young.queues[i].floor != 0 || renewed.queues[i].floor < q.end {
			t.Errorf("with an end of %d, the floor went to %d too soon, and then to %d", q.end, young.queues[i].floor, renewed.queues[i].floor)
		}
	}
	after, err := openBroker(t, url).ListDead(t.Context(), "default", "", 100)
	tarrytest.Must(t, err)
	if !slices.EqualFunc(before, after, func(a, b backend.DeadRecord) bool {
		return a.Key == b.Key && a.Reason == b.Reason && a.DiedAt.Equal(b.DiedAt) && slices.Equal(a.Payload, b.Payload)
	}) {
		t.Errorf("the renewal changed %d tasks into %d others", len(before), len(after))
	}
}

func TestDiscardBesideRenewals(t *testing.T) {
	t.Parallel()
	url, b := isolate(t, "rocketmq")
	keys := storeDead(t, b, 1, "task", 300, 10<<10)
	var discarding sync.WaitGroup
	done := make(chan struct{})
	discarding.Go(func() {
		defer close(done)
		for _, key := range keys[:200] {
			if err := b.Discard(t.Context(), "default", []string{key}); err != nil {
				t.Error(err)
			}
		}
	})
	defer discarding.Wait()
	for !isClosed(done) {
		renew(t, b)
	}
	renew(t, b)
	expectKeys(t, "those left", listFrom(t, openBroker(t, url), ""), keys[200:])
}

func TestDeadTopicMadeAgain(t *testing.T) {
	t.Parallel()
	_, b := isolate(t, "rocketmq")
	expectKeys(t, "the old topic", listFrom(t, b, ""), nil)
	old := storeDead(t, b, 0, "old", 10, 10)
	expectKeys(t, "the old topic", listFrom(t, b, ""), old)
	tarrytest.Must(t, b.RemoveQueue(t.Context(), "default"))
	fresh := storeDead(t, b, 0, "new", 100, 10)
	expectKeys(t, "the new topic", listFrom(t, b, ""), fresh)
}

// A name server forgets the topics of a master that is down and has no replica.
func TestDiscardWhileTheDeadTopicHasNoRoute(t *testing.T) {
	t.Parallel()
	url, b := isolate(t, "rocketmq")
	s := tarrytest.Open(t, url)
	w := tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error { return tarry.Permanent(errors.New("declined")) })
	tarrytest.ScheduleMany(t, s, 2, tarry.Task{})
	tarrytest.Eventually(t, "the dead tasks", func() bool { return len(listFrom(t, b, "")) == 2 })
	tarrytest.Must(t, w.Stop())
	keys, topic := listFrom(t, b, ""), b.topic(deadTopic, "default")

	tarrytest.Must(t, b.deleteEach(t.Context(), b.config.NameServers[0], []string{topic}, (*remoting.Conn).DeleteRoute))
	tarrytest.Must(t, b.Discard(t.Context(), "default", keys[:1]))
	ensure(t, b, b.topic(tasksTopic, "another")) // the broker registers all its topics with a new one
	tarrytest.Eventually(t, "the route", func() bool { return len(listFrom(t, b, "")) > 0 })
	expectKeys(t, "those left", listFrom(t, b, ""), keys[1:])
}
