package redisexpiry

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

func TestLapsedTasksArePending(t *testing.T) {
	f := newFixture(t, "lease=1h")
	s, first := tarrytest.Open(t, f.url), time.Now().Add(-time.Hour)
	var want []string
	for i := range 24 { // in threes that are due together, at awkward nanoseconds
		at := first.Add(time.Duration(i/3) * 1130)
		want = append(want, tarrytest.Schedule(t, s, tarry.Task{ID: fmt.Sprintf("%02d", i), At: at}).ID)
	}
	c := tarrytest.Consume(t, f.url, "default")
	for i, claim := range tarrytest.Fetch(t, c, len(want)) {
		if i%2 == 1 {
			tarrytest.Settle(t, c, claim, backend.Release)
		} else if claim.ID != "10" {
			tarrytest.Must(t, f.client.ZAdd(t.Context(), f.key("leases"), redis.Z{Member: claim.ID, Score: 1}).Err())
		}
	}
	want = append(slices.Delete(want, 10, 11), tarrytest.Schedule(t, s, tarry.Task{Delay: time.Hour}).ID)

	reader := tarrytest.Open(t, f.user(t, commonACL+"ACL SETUSER USER -@write +eval +evalsha"))
	stats, err := tarry.Stats(t.Context(), reader, "")
	if err != nil || stats.Pending != 24 || stats.Overdue != 23 || stats.Running != 1 || stats.OldestOverdue < time.Hour-time.Microsecond {
		t.Errorf("got %+v and %v, want 24 pending, 23 overdue by an hour, and 1 running", stats, err)
	}
	for id, want := range map[string]string{"00": "false 2", "03": "false 1", "10": "true 1"} {
		task, err := tarry.Get(t.Context(), reader, "", id)
		if got := fmt.Sprint(task.Running, task.Attempt); err != nil || got != want {
			t.Errorf("%s: running and attempt are %s, with %v; want %s", id, got, err, want)
		}
	}
	for _, limit := range []int{1, 2, 5, 100} {
		var got []string
		for page := (tarry.Page{Limit: limit}); len(got) <= len(want); {
			tasks, next, err := tarry.List(t.Context(), reader, "", page)
			tarrytest.Must(t, err)
			for _, task := range tasks {
				got = append(got, task.ID)
			}
			page.After = next
			if next == "" {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("pages of %d:\ngot  %v\nwant %v", limit, got, want)
		}
	}
}

func TestOldestOverdueOfALapsedTaskAlone(t *testing.T) {
	f := newFixture(t, "lease=100ms")
	s := tarrytest.Open(t, f.url)
	tarrytest.Schedule(t, s, tarry.Task{At: time.Now().Add(-time.Hour)})
	tarrytest.Fetch(t, tarrytest.Consume(t, f.url, "default"), 1)
	time.Sleep(150 * time.Millisecond)
	stats, err := tarry.Stats(t.Context(), s, "")
	stats.OldestOverdue = stats.OldestOverdue.Truncate(time.Hour)
	if stats != (backend.Stats{Pending: 1, Overdue: 1, OldestOverdue: time.Hour}) {
		t.Errorf("got %+v and %v, want one task that is an hour overdue", stats, err)
	}
}

func TestSettleReportsWhatIsStale(t *testing.T) {
	for name, resend := range map[string]bool{"sent once": false, "resent": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if resend {
				f.client.AddHook(replay{})
			}
			b := f.over(t, f.client, time.Hour)
			s := tarrytest.New(t, b)
			tarrytest.ScheduleMany(t, s, 5, tarry.Task{At: time.Now()})
			c, err := b.Consume(t.Context(), "default")
			tarrytest.Must(t, err)
			defer c.Close()
			var got []string
			var outcomes []backend.Outcome
			actions := []backend.Action{backend.Retry, backend.Retry, backend.Dead, backend.Done, backend.Extend}
			for i, claim := range tarrytest.Fetch(t, c, len(actions)) {
				outcomes = append(outcomes, backend.Outcome{Claim: claim, Action: actions[i], OnStale: func() { got = append(got, claim.ID) }})
			}
			tarrytest.Schedule(t, s, tarry.Task{ID: "0", Delay: time.Hour})
			if err := s.Cancel(t.Context(), "", "3"); !errors.Is(err, tarry.ErrRunning) {
				t.Fatalf("got %v, want ErrRunning", err)
			}
			tarrytest.Must(t, cmp.Or(c.Settle(t.Context(), outcomes)...))
			if want := []string{"0", "3"}; !slices.Equal(got, want) {
				t.Errorf("%v were reported as stale, want %v", got, want)
			}
		})
	}
}

// A smaller claim would recover only some of the tasks, and leave the rest to their leases.
func TestAFailedClaimIsMadeAgainWithRoomForAllThatItTook(t *testing.T) {
	var ts tickets
	failed := ts.get(32)
	ts.put(failed, errors.New("the answer was lost"))
	small := ts.get(4)
	if left := ts.put(small, nil); small.name == failed.name || left != 1 {
		t.Errorf("a claim for 4 was given the ticket of one for 32, or forgot it")
	}
	if again := ts.get(64); again.sequence != failed.sequence || again.token != failed.token || ts.put(again, errors.New("lost again")) != 1 {
		t.Errorf("a claim for 64 was given %+v, want %+v", again, failed)
	}
	ts.put(ts.get(4), nil)
	if last := ts.get(4); last.sequence != failed.sequence {
		t.Error("with no more room to come, the ticket is never used")
	}
}
