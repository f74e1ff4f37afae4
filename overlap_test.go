package tarry_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/alarm"
	"github.com/tarry-go/tarry/internal/overlap"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A remote backend answers each claim after a round trip, with the next due times.
type remote struct {
	*rigged
	roundTrip time.Duration
	failFrom  time.Time // claims fail for a second from then

	mu         sync.Mutex
	dues       []time.Time // of the pending tasks
	calls      int
	held, most int // claims that no handler has finished
}

type remoteConsumer struct {
	backend.Consumer
	*remote
	alarm *alarm.Alarm
	plan  *overlap.Plan
}

// runStream runs n tasks that fall due a gap apart, and returns how late the latest started.
func (d *remote) runStream(t *testing.T, n int, gap, handlerTakes time.Duration, opts ...tarry.RunOption) (latest time.Duration) {
	d.rigged = newRigged()
	s := tarrytest.New(t, d)
	tasks := tarrytest.ScheduleStream(t, s, n, gap)
	for _, task := range tasks {
		d.dues = append(d.dues, task.At)
	}
	tarrytest.AwaitAll(t, tasks, tarrytest.Work(t, s, "", func(_ context.Context, task tarry.Delivery) error {
		late := time.Since(task.At)
		time.Sleep(handlerTakes)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.held--
		latest = max(latest, late)
		return nil
	}, opts...))
	time.Sleep(handlerTakes + time.Millisecond)
	d.mu.Lock()
	defer d.mu.Unlock()
	return latest
}

func (d *remote) Consume(ctx context.Context, queue string) (backend.Consumer, error) {
	c, err := d.rigged.Consume(ctx, queue)
	a := new(alarm.Registry).Add(queue)
	a.Nudge()
	return remoteConsumer{c, d, a, overlap.NewPlan(a)}, err
}

func (c remoteConsumer) Await(ctx context.Context, limit int) (overlap.Call, error) {
	if _, err := c.alarm.Wait(ctx, time.Time{}); err != nil {
		return overlap.Call{}, err
	}
	return c.plan.Begin(ctx, limit), nil
}

func (c remoteConsumer) Claim(ctx context.Context, call overlap.Call) (claims []backend.Claim, err error) {
	c.mu.Lock()
	c.calls++
	if since := time.Since(c.failFrom); 0 <= since && since < time.Second {
		err = errors.New("the server is down")
	} else if len(c.dues) > 0 && !c.dues[0].After(call.DueBy) {
		claims, err = c.Fetch(context.WithoutCancel(ctx), call.Limit)
	}
	c.dues, c.held = c.dues[len(claims):], c.held+len(claims)
	c.most = max(c.most, c.held)
	next := slices.Clone(c.dues[:min(len(c.dues), 32)])
	c.mu.Unlock()
	time.Sleep(c.roundTrip)
	c.plan.Learn(next)
	c.plan.End(call, len(next) > 0 && !next[0].After(call.DueBy), err)
	return claims, err
}

func TestATaskWaitsForOneRoundTripWhateverIsInFlight(t *testing.T) {
	const roundTrip = 20 * time.Millisecond
	for gap, want := range map[time.Duration]time.Duration{
		7 * time.Millisecond: roundTrip, 19 * time.Millisecond: roundTrip, time.Second: roundTrip,
		4 * time.Millisecond: roundTrip * 4 / 3, // some share a claim
	} {
		synctest.Test(t, func(t *testing.T) {
			d := &remote{roundTrip: roundTrip}
			if latest := d.runStream(t, 20, gap, 0); latest < roundTrip || latest > want || d.calls > 21 {
				t.Errorf("%v apart, a task was %v late, want at most %v; %d claims", gap, latest, want, d.calls)
			}
		})
	}
}

func TestClaimsToANearServerGoOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &remote{roundTrip: time.Millisecond}
		d.runStream(t, 100, 100*time.Microsecond, 0)
		if d.calls > 12 {
			t.Errorf("10 ms of tasks took %d claims", d.calls)
		}
	})
}

func TestOverlappingClaimsAreForFreeHandlersOnly(t *testing.T) {
	for concurrency := 1; concurrency <= 9; concurrency++ {
		synctest.Test(t, func(t *testing.T) {
			d := &remote{roundTrip: 20 * time.Millisecond}
			d.runStream(t, 50, 6*time.Millisecond, 100*time.Millisecond, tarry.Concurrency(concurrency))
			if d.most != concurrency {
				t.Errorf("%d handlers had up to %d claims", concurrency, d.most)
			}
		})
	}
}

func TestAFailedClaimThatOverlapsIsMadeAgainAtAnOutagesPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &remote{roundTrip: 20 * time.Millisecond, failFrom: time.Now().Add(1050 * time.Millisecond)}
		d.runStream(t, 20, 7*time.Millisecond, 0)
		if d.calls > 25 {
			t.Errorf("20 tasks and an outage took %d claims", d.calls)
		}
	})
}

func TestAStoppingWorkerGivesBackWhatOverlappingClaimsBring(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &remote{rigged: newRigged(), roundTrip: 20 * time.Millisecond}
		s := tarrytest.New(t, d)
		for _, task := range tarrytest.ScheduleStream(t, s, 10, 7*time.Millisecond) {
			d.dues = append(d.dues, task.At)
		}
		w := tarrytest.Work(t, s, "", nil)
		time.Sleep(time.Second + 15*time.Millisecond)
		tarrytest.Must(t, w.Stop())
		if released := len(d.outcomes(backend.Release)); released != 3 || w.Distinct() > 0 {
			t.Errorf("of 3 claims in flight, %d were given back and %d ran", released, w.Distinct())
		}
	})
}
