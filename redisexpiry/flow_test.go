package redisexpiry

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A scriptCounter counts the scripts that a client runs.
type scriptCounter struct {
	replay // for the hooks that do nothing
	atomic.Int64
}

func (c *scriptCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if strings.HasPrefix(cmd.Name(), "eval") {
			c.Add(1)
		}
		return next(ctx, cmd)
	}
}

func TestPausedWorkerRestsAndTakesBackLapsedTasks(t *testing.T) {
	f := newFixture(t, "lease=1h")
	other := tarrytest.Open(t, f.url)
	tasks := tarrytest.ScheduleMany(t, other, 3, tarry.Task{})
	lapsed := tarrytest.Fetch(t, tarrytest.Consume(t, f.url, "default"), 1)[0]
	tarrytest.Must(t, f.client.ZAdd(t.Context(), f.key("leases"), redis.Z{Member: lapsed.ID, Score: 1}).Err())
	tarrytest.Must(t, tarry.Pause(t.Context(), other, ""))

	client, scripts := newClient(t, tarrytest.Server(t, "redis")), new(scriptCounter)
	client.AddHook(scripts)
	w := tarrytest.Work(t, tarrytest.New(t, f.over(t, client, time.Hour)), "", nil)
	tarrytest.Eventually(t, "the task to be taken back", func() bool { return f.client.ZCard(t.Context(), f.key("due")).Val() == 3 })
	time.Sleep(time.Second)
	if n := scripts.Load(); n > 10 || w.Distinct() > 0 {
		t.Errorf("a paused worker ran %d scripts and %d tasks", n, w.Distinct())
	}
	tarrytest.Must(t, tarry.Resume(t.Context(), other, ""))
	tarrytest.ExpectOnce(t, tasks, w)
}

func TestResumeAndRescheduleWakeAnotherProcess(t *testing.T) {
	for _, acl := range []string{leastACL(t), commonACL + "ACL SETUSER USER +config -publish &__keyspace@*__:NAMESPACE:*"} {
		f := newFixture(t, "sweep=1h", "lease=1h")
		url := f.user(t, acl)
		other := tarrytest.Open(t, url)
		tarrytest.Must(t, tarry.Pause(t.Context(), other, ""))
		now, later := tarrytest.Schedule(t, other, tarry.Task{}), tarrytest.Schedule(t, other, tarry.Task{Delay: time.Hour})
		w := tarrytest.Work(t, tarrytest.Open(t, url), "", nil)
		f.awaitSubscriber(t)
		time.Sleep(100 * time.Millisecond) // for the look that follows a subscription
		tarrytest.Must(t, tarry.Resume(t.Context(), other, ""))
		w.Await(now.ID, 1)
		time.Sleep(100 * time.Millisecond)
		tarrytest.Must(t, tarry.Reschedule(t.Context(), other, "", later.ID, time.Now()))
		w.Await(later.ID, 1)
	}
}

func TestPauseIsNoTask(t *testing.T) {
	f := newFixture(t)
	s := tarrytest.Open(t, f.url)
	tarrytest.Must(t, tarry.Pause(t.Context(), s, ""))
	fields := f.client.HKeys(t.Context(), f.key("claims")).Val()
	if len(fields) != 1 || limits.Check(backend.Record{ID: fields[0]}) == nil {
		t.Errorf("the pause is in %q, want one field that no ID can be", fields)
	}
	if queues, err := tarry.Queues(t.Context(), s); err != nil || len(queues) > 0 {
		t.Errorf("got the queues %v and %v, want none", queues, err)
	}
}

func TestBookingsFollowTheTimetable(t *testing.T) {
	f := newFixture(t)
	limiter, now := openBackend(t, f.user(t, leastACL(t))).(backend.Limiter), time.Now().Truncate(time.Microsecond)
	var model backend.Timetable
	for i, b := range []backend.Booking{
		{From: now, Interval: time.Hour},
		{From: now, Slots: 1, Interval: time.Hour},
		{From: now, Slots: 1, Interval: time.Hour}, // too far off
		{From: now, Slots: 3, Interval: time.Millisecond},
		{From: now.Add(time.Minute + 1), Slots: 1, Interval: time.Second / 3},
		{From: now.Add(time.Minute), Slots: 7, Interval: time.Second / 3},
		{From: now.Add(time.Minute), Slots: 1, Interval: time.Second / 3},
	} {
		got, booked, err := limiter.Book(t.Context(), "default", b)
		tarrytest.Must(t, err)
		want, fits := model.Book(b)
		if late := got.Sub(want); booked != fits || late < 0 || late > time.Duration(i)*time.Microsecond {
			t.Errorf("booking %d is %v late, want up to a microsecond for each before it; booked is %t, want %t", i, late, booked, fits)
		}
		life, needed := f.client.PTTL(t.Context(), f.key("rate")).Val(), model.Last.Add(b.Interval).Sub(b.From)
		if life < needed || life > needed+2*time.Minute {
			t.Errorf("booking %d: the key lasts %v, and is needed for %v", i, life, needed)
		}
	}
}

func TestPingNeedsNoRight(t *testing.T) {
	tarrytest.Must(t, tarry.Ping(t.Context(), tarrytest.Open(t, newFixture(t).user(t, leastACL(t)+"ACL SETUSER USER -ping"))))
}
