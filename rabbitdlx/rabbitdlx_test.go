package rabbitdlx

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/conformance"
	"github.com/tarry-go/tarry/testdata/tarrytest"
	"github.com/tarry-go/tarry/testdata/tarrytest/proxy"
)

const day = 24 * time.Hour

func TestConformance(t *testing.T) {
	t.Run("quorum, distant, with least rights", func(t *testing.T) {
		open := leastRightsFactory(t, proxy.Distant(t, tarrytest.Server(t, "rabbitmq")))
		t.Parallel()
		tarrytest.Conform(t, open)
	})
	t.Run("journal, distant, with least rights", func(t *testing.T) {
		open := leastRightsFactory(t, tarrytest.With(proxy.Distant(t, tarrytest.Server(t, "rabbitmq")), "journal=true"))
		t.Parallel()
		tarrytest.ConformIn(t, open, tarrytest.JournalCases...)
	})
	t.Run("classic over TLS", func(t *testing.T) {
		t.Parallel()
		tarrytest.Conform(t, conformance.FromURL(tarrytest.With(tarrytest.Server(t, "rabbitmq_tls"), "classic=true")))
	})
}

func TestKilledWorker(t *testing.T) { tarrytest.KilledWorker(t, newFixture(t).url) }

func TestWrongPasswordFailsOpen(t *testing.T) {
	tarrytest.WrongPassword(t, tarrytest.Server(t, "rabbitmq"))
}

func TestCommonDelaysTakeOneHop(t *testing.T) {
	for _, delay := range []time.Duration{2 * time.Second, 30 * time.Second, 15 * time.Minute, 30 * time.Minute, time.Hour, day, 30 * day} {
		if hops, _ := rungs.Plan(delay - 100*time.Millisecond); len(hops) != 1 {
			t.Errorf("%v takes the hops %v", delay, hops)
		}
	}
}

func TestOneShortHopIsEnoughAloneOrInACrowd(t *testing.T) {
	for among, margin := range map[int]time.Duration{1: rungs.Margin, crowd: crowdMargin} {
		for delay := maxHold; delay < evenRungs; delay += 50 * time.Millisecond {
			if ttl, _ := nextRung(delay, among); delay-ttl < margin || delay-ttl >= maxHold {
				t.Errorf("among %d, %v takes a hop of %v", among, delay, ttl)
			}
		}
		if ttl, hops := nextRung(time.Until(time.Time{}), among); hops {
			t.Errorf("among %d, a task with no due time takes a hop of %v", among, ttl)
		}
		// A suspect's second of delay, and a hop that the journal has capped, depend on this.
		if _, hops := nextRung(rungs.Hold(), among); !hops {
			t.Errorf("among %d, %v takes no hop", among, rungs.Hold())
		}
		if ttl, _ := nextRung(30*time.Minute, among); 30*time.Minute-ttl >= maxHold {
			t.Errorf("among %d, half an hour takes a hop of %v", among, ttl)
		}
	}
}

// A TTL of more than 24.8 days does not fit the 32 bits that an int is sent in.
func TestDistantTasksWaitAndHoldUpNoOther(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	for _, delay := range []time.Duration{30 * day, 90 * day, 365 * day} {
		tarrytest.Schedule(t, s, tarry.Task{Delay: delay + time.Minute})
	}
	near := tarrytest.Schedule(t, s, tarry.Task{Delay: 2 * time.Second})
	time.Sleep(3 * time.Second) // it is due before any worker has started
	w := tarrytest.Work(t, s, "", nil)
	w.Await(near.ID, 1)
	for _, delay := range []time.Duration{30 * day, 90 * day, 365 * day} {
		if m := f.next(f.rungName(delay-500*time.Millisecond), nil); m.Headers["x-death"] != nil || w.Distinct() != 1 {
			t.Errorf("the task of %v has moved", delay)
		}
	}
}

func TestRetriesWithOneDelayMakeNoCycle(t *testing.T) {
	t.Parallel()
	s := tarrytest.Open(t, newFixture(t).url)
	w := tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error { return errors.New("again") },
		tarry.Backoff(func(int) time.Duration { return 800 * time.Millisecond }))
	if d := w.Await(tarrytest.Schedule(t, s, tarry.Task{}).ID, 12); d.Attempt != 12 {
		t.Errorf("run 12 was attempt %d", d.Attempt)
	}
}

func TestDestinationDeletedWhileTasksWait(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	// More than the 32 that would stall a rung if they could not be routed.
	cancelled := tarrytest.ScheduleMany(t, s, 50, tarry.Task{Delay: 3 * time.Second})
	other := tarrytest.Schedule(t, s, tarry.Task{Queue: "other", Delay: 3 * time.Second})
	tarrytest.Must(t, s.Close())
	f.deleteQueue(f.name("queue", "default"))

	if m := f.next(f.name("parked"), nil); m.RoutingKey != "default" {
		t.Errorf("the parked task is for %q", m.RoutingKey)
	}
	s = tarrytest.Open(t, f.url)
	tarrytest.Work(t, s, "other", nil).Await(other.ID, 1)
	tarrytest.ExpectOnce(t, cancelled, tarrytest.Work(t, s, "", nil))
}

func TestDeletedRoutesComeBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	w := tarrytest.Work(t, s, "", nil)
	rung := f.rungName(500 * time.Millisecond)
	for _, damage := range []func(){
		func() {},
		func() { f.deleteQueue(rung) },
		func() { f.on(func(ch *amqp.Channel) error { return ch.ExchangeDelete(rung, false, false) }) },
		func() { f.deleteQueue(f.name("queue", "default")) },
	} {
		damage()
		w.Await(tarrytest.Schedule(t, s, tarry.Task{Delay: time.Second}).ID, 1)
	}
	waiting := tarrytest.Schedule(t, s, tarry.Task{Delay: checkPeriod + 3*time.Second})
	f.on(func(ch *amqp.Channel) error { return ch.ExchangeDelete(f.name("due"), false, false) })
	w.Await(waiting.ID, 1)
}

func TestHeldTaskSurvives25Reconnects(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	task := tarrytest.Schedule(t, tarrytest.Open(t, f.url), tarry.Task{})
	p, url := proxy.Before(t, f.url)
	c := tarrytest.Consume(t, url, "default")
	fetch := func() (claims []backend.Claim) {
		tarrytest.Eventually(t, "the task", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			claims, _ = c.Fetch(ctx, 1) // it reports each cut
			return len(claims) > 0
		})
		return claims
	}
	for range 25 {
		held := fetch()[0]
		tarrytest.Must(t, p.Mend(t.Context()))
		<-held.Lost
		tarrytest.Settle(t, c, held, backend.Done) // stale, so it must do nothing
	}
	if held := fetch()[0]; held.ID != task.ID || held.Attempt != 1 {
		t.Errorf("got %q as attempt %d", held.ID, held.Attempt)
	}
}

func TestQueueWithOtherArgumentsIsAClearError(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	name := f.name("queue", "default")
	f.on(func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, false, nil)
		return err
	})
	s := tarrytest.Open(t, f.url)
	_, scheduleErr := s.Schedule(t.Context(), tarry.Task{})
	runErr := s.Run(t.Context(), "", func(context.Context, tarry.Delivery) error { return nil })
	for _, err := range []error{scheduleErr, runErr} {
		if !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v, want an ErrInvalid that names the queue", err)
		}
	}
	tarrytest.Schedule(t, s, tarry.Task{Queue: "other"})
}

// The alarm stops the whole broker, so this test runs alone.
func TestScheduleHonoursItsContextUnderAMemoryAlarm(t *testing.T) {
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	before := tarrytest.Schedule(t, s, tarry.Task{})
	f.rabbitmqctl("set_vm_memory_high_watermark", "0.000001")
	t.Cleanup(func() { f.rabbitmqctl("set_vm_memory_high_watermark", "0.4") })
	schedule := func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		_, err := s.ScheduleBatch(ctx, slices.Repeat([]tarry.Task{{Queue: "big", Payload: make([]byte, 512<<10)}}, 7))
		return err
	}
	tarrytest.Eventually(t, "the broker to block", func() bool { return schedule() != nil })
	for range 3 { // by now the socket is full too
		if err := schedule(); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the context's error", err)
		}
	}
	tarrytest.Work(t, s, "", nil).Await(before.ID, 1)
	f.rabbitmqctl("set_vm_memory_high_watermark", "0.4")
	tarrytest.Schedule(t, s, tarry.Task{})
}

func TestTaskPushedOutByALengthLimitIsNotEarly(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	rung := f.rungName(4500 * time.Millisecond)
	f.setPolicy(rung, map[string]any{"max-length": 1, "overflow": "drop-head"})
	s := tarrytest.Open(t, f.url)
	w, deaths := f.workNotingDeaths(s)
	w.Await(tarrytest.Schedule(t, s, tarry.Task{}).ID, 1)
	<-deaths
	tarrytest.ExpectOnce(t, tarrytest.ScheduleMany(t, s, 3, tarry.Task{Delay: 5600 * time.Millisecond}), w)
	if seen := slices.Concat(<-deaths, <-deaths, <-deaths); !slices.Contains(seen, Death{MaxLength, rung}) || seen[0].Reason != Expired {
		t.Errorf("the handlers saw %v, want an expiry and the length limit of %s", seen, rung)
	}
}

func TestWhatLeavesATasksQueueIsKeptAsDead(t *testing.T) {
	t.Parallel()
	for reason, use := range map[Reason]func(amqp.Delivery) error{
		Rejected:      func(m amqp.Delivery) error { return m.Reject(false) },
		DeliveryLimit: func(m amqp.Delivery) error { return m.Reject(true) },
	} {
		f := newFixture(t)
		ready := f.name("queue", "default")
		f.setPolicy(ready, map[string]any{"delivery-limit": 1})
		task := tarrytest.Schedule(t, tarrytest.Open(t, f.url), tarry.Task{})
		f.next(ready, use)
		if reason == DeliveryLimit {
			f.next(ready, use)
		}
		if a := decode("default", f.next(f.name("dead", "default"), nil)); a.ID != task.ID || a.deaths[0] != (Death{reason, ready}) {
			t.Errorf("the dead task is %q, with the deaths %v; want %s", a.ID, a.deaths, reason)
		}
	}
}

func TestUndecodableMessageIsKeptAsDead(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	w := tarrytest.Work(t, s, "", nil)
	w.Await(tarrytest.Schedule(t, s, tarry.Task{}).ID, 1)
	f.publish("", f.name("queue", "default"), amqp.Publishing{ContentType: contentType, Body: []byte("\x63future")})
	m := f.next(f.name("dead", "default"), nil)
	if reason, _ := m.Headers[reasonHeader].(string); string(m.Body) != "\x63future" || !strings.Contains(reason, "version 99") || w.Distinct() != 1 {
		t.Errorf("the dead message is %q, because %q", m.Body, reason)
	}
}

func TestMessageWithAnIncompleteDeathRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	w := tarrytest.Work(t, s, "", nil)
	w.Await(tarrytest.Schedule(t, s, tarry.Task{}).ID, 1)
	noReason := amqp.Table{"x-death": []any{amqp.Table{"queue": "elsewhere"}}}
	f.publish("", f.name("queue", "default"), amqp.Publishing{MessageId: "foreign", Headers: noReason})
	w.Await("foreign", 1)
}

// The broker closes the channel of a message that is unacknowledged for too
// long, so tasks that wait for a handler must be given back before then.
func TestBacklogIsGivenBackBeforeTheAckTimeout(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "ack_timeout=12s")
	s := tarrytest.Open(t, f.url)
	tasks := tarrytest.ScheduleMany(t, s, 20, tarry.Task{})
	busy := tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error {
		<-t.Context().Done()
		return nil
	}, tarry.Concurrency(1))
	tarrytest.Eventually(t, "a handler to start", func() bool { return busy.Distinct() == 1 })
	tarrytest.ExpectOnce(t, tasks, busy, tarrytest.Work(t, s, "", nil))
}

func TestLargeBurstRunsOnce(t *testing.T) {
	s := tarrytest.Open(t, newFixture(t).url)
	w := tarrytest.Work(t, s, "", nil)
	tarrytest.ExpectOnce(t, tarrytest.ScheduleMany(t, s, 12_000, tarry.Task{Delay: 3 * time.Second}), w)
}
