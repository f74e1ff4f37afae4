package tarry_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/memory"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

// A distant backend is a rigged one that takes time to book slots.
type distant struct {
	*rigged
	roundTrip time.Duration
}

func (d distant) Unwrap() backend.Backend { return d.Backend }

func (d distant) Book(ctx context.Context, queue string, b backend.Booking) (time.Time, bool, error) {
	defer time.Sleep(d.roundTrip)
	limiter, _ := backend.Optional[backend.Limiter](d.Backend)
	return limiter.Book(ctx, queue, b)
}

// An unbookable backend books no slot until a time.
type unbookable struct {
	distant
	until time.Time
}

func (u unbookable) Book(ctx context.Context, queue string, b backend.Booking) (time.Time, bool, error) {
	if b.Slots > 0 && time.Now().Before(u.until) {
		return time.Time{}, false, errors.New("down")
	}
	return u.distant.Book(ctx, queue, b)
}

// starts records when handlers start.
type starts struct {
	takes time.Duration
	mu    sync.Mutex
	times []time.Time
}

func (s *starts) handle(ctx context.Context, _ tarry.Delivery) error {
	s.mu.Lock()
	s.times = append(s.times, time.Now())
	s.mu.Unlock()
	return retry.Sleep(ctx, s.takes)
}

// expectRate checks every window of length per, and then forgets the starts.
func (s *starts) expectRate(t *testing.T, n int, per time.Duration, periods int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := n; i < len(s.times); i++ {
		if took := s.times[i].Sub(s.times[i-n]); took < per {
			t.Fatalf("%d tasks started in %v", n+1, took)
		}
	}
	if least := n * periods * 9 / 10; len(s.times) < least {
		t.Errorf("%d tasks started, want at least %d", len(s.times), least)
	}
	s.times = nil
}

func TestARateLimitHoldsInEveryWindowAndIsUsedByWhoeverIsLeft(t *testing.T) {
	for name, c := range map[string]struct {
		n                     int
		per, roundTrip, takes time.Duration
	}{
		"ten a second":       {10, time.Second, time.Millisecond, 0},
		"fast":               {500, time.Second, 2 * time.Millisecond, 10 * time.Millisecond},
		"far from the store": {50, time.Second, 40 * time.Millisecond, 0},
		"very far":           {10, time.Second, 300 * time.Millisecond, 0},
		"slow to book":       {200, time.Minute, 1300 * time.Millisecond, 0},
		"with slow handlers": {10, time.Second, time.Millisecond, 3 * time.Second},
		"two an hour":        {2, time.Hour, time.Millisecond, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const periods = 20
				s, seen := tarrytest.New(t, distant{newRigged(), c.roundTrip}), starts{takes: c.takes}
				tarrytest.ScheduleMany(t, s, 3*periods*c.n, tarry.Task{ID: "task"})
				var workers []*tarrytest.Worker
				for range 3 {
					workers = append(workers, tarrytest.Work(t, s, "", seen.handle, tarry.RateLimit(c.n, c.per)))
				}
				time.Sleep(periods * c.per)
				tarrytest.Must(t, errors.Join(workers[0].Stop(), workers[1].Stop()))
				seen.expectRate(t, c.n, c.per, periods)
				// Each of the two may have left a booking unused, which is four round trips' worth.
				time.Sleep(2*4*c.roundTrip + periods*c.per)
				seen.expectRate(t, c.n, c.per, periods)
			})
		})
	}
}

func TestDeploysCostASlowRateNoStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const deploys = 48
		s, seen := tarrytest.New(t, memory.New()), starts{}
		tarrytest.ScheduleMany(t, s, 100, tarry.Task{ID: "task"})
		for range deploys {
			var workers []*tarrytest.Worker
			for range 5 {
				workers = append(workers, tarrytest.Work(t, s, "", seen.handle, tarry.RateLimit(1, time.Hour)))
			}
			time.Sleep(30 * time.Minute)
			for _, w := range workers {
				tarrytest.Must(t, w.Stop())
			}
		}
		seen.expectRate(t, 1, time.Hour, deploys/2)
	})
}

func TestWorkersWithDifferentLimitsKeepToTheHigher(t *testing.T) {
	for _, per := range []time.Duration{time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			const periods = 20
			s, seen := tarrytest.New(t, distant{newRigged(), time.Millisecond}), starts{}
			tarrytest.ScheduleMany(t, s, 1000, tarry.Task{ID: "task"})
			for i := range 6 {
				tarrytest.Work(t, s, "", seen.handle, tarry.RateLimit(20+i%2, per))
			}
			time.Sleep(periods * per)
			seen.expectRate(t, 21, per, periods)
		})
	}
}

func TestManyWorkersShareARate(t *testing.T) {
	for _, per := range []time.Duration{time.Second, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			const periods = 50
			s, seen := tarrytest.New(t, distant{newRigged(), time.Millisecond}), starts{}
			tarrytest.ScheduleMany(t, s, 2000, tarry.Task{ID: "task"})
			var workers []*tarrytest.Worker
			for range 20 {
				workers = append(workers, tarrytest.Work(t, s, "", seen.handle, tarry.RateLimit(20, per)))
			}
			time.Sleep(periods * per)
			seen.expectRate(t, 20, per, periods)
			if i := slices.IndexFunc(workers, func(w *tarrytest.Worker) bool { return w.Distinct() == 0 }); i >= 0 {
				t.Errorf("worker %d never had a turn", i)
			}
		})
	}
}

func TestNothingStartsAfterAPauseThatCameWhileBookingsFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := unbookable{distant{newRigged(), 0}, time.Now().Add(time.Minute)}
		s := tarrytest.New(t, b, tarry.Logger(slog.New(slog.DiscardHandler)))
		tarrytest.ScheduleMany(t, s, 10, tarry.Task{ID: "task"})
		w := tarrytest.Work(t, s, "", nil, tarry.RateLimit(10, time.Second))
		time.Sleep(30 * time.Second)
		tarrytest.Must(t, tarry.Pause(t.Context(), s, ""))
		time.Sleep(time.Hour)
		if w.Distinct() > 0 {
			t.Errorf("%d tasks started", w.Distinct())
		}
	})
}

func TestAClockThatBookedFarAheadIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log tarrytest.Log
		b := distant{newRigged(), 0}
		s := tarrytest.New(t, b, tarry.Logger(slog.New(slog.NewTextHandler(&log, nil))))
		_, _, err := b.Book(t.Context(), "default", backend.Booking{From: time.Now().Add(time.Hour), Slots: 1, Interval: time.Second})
		tarrytest.Must(t, err)
		tarrytest.Schedule(t, s, tarry.Task{})
		tarrytest.Work(t, s, "", nil, tarry.RateLimit(1, time.Second))
		time.Sleep(time.Second)
		if !strings.Contains(log.String(), "clock") {
			t.Errorf("got the log %q", log.String())
		}
	})
}

func TestAWorkerKeepsNoClaimForADistantSlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := tarrytest.New(t, memory.New())
		tarrytest.ScheduleMany(t, s, 10, tarry.Task{ID: "task"})
		slow := tarrytest.Work(t, s, "", nil, tarry.RateLimit(1, time.Hour))
		time.Sleep(time.Minute)
		if stats, err := tarry.Stats(t.Context(), s, ""); err != nil || stats.Pending != 9 || stats.Running != 0 {
			t.Errorf("got %+v, %v", stats, err)
		}
		tarrytest.Must(t, slow.Stop())
		quick := tarrytest.Work(t, s, "", nil, tarry.RateLimit(100, time.Second))
		time.Sleep(2 * time.Second)
		if quick.Distinct() != 9 {
			t.Errorf("%d tasks ran once the limit was raised, want 9", quick.Distinct())
		}
	})
}

func TestTasksThatWereHeldUpAfterTheGateDoNotStartTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, back := newRigged(), time.Now().Add(3*time.Second)
		b.claim = func(c *backend.Claim) {
			stands := !strings.HasPrefix(c.ID, "cancelled")
			c.Verify = func(context.Context) (bool, error) {
				if stands {
					time.Sleep(time.Until(back))
				}
				return stands, nil
			}
		}
		s, seen := tarrytest.New(t, distant{b, 0}), starts{}
		tarrytest.ScheduleMany(t, s, 500, tarry.Task{ID: "cancelled"})
		tarrytest.ScheduleMany(t, s, 100, tarry.Task{ID: "task"})
		tarrytest.Work(t, s, "", seen.handle, tarry.RateLimit(10, time.Second))
		time.Sleep(13 * time.Second)
		seen.expectRate(t, 10, time.Second, 10)
	})
}

func TestABadRateNamesItsPart(t *testing.T) {
	s := tarrytest.New(t, memory.New())
	for want, option := range map[string]tarry.RunOption{
		"n is 0": tarry.RateLimit(0, time.Second), "per is -1s": tarry.RateLimit(1, -time.Second), "per is 25h": tarry.RateLimit(1, 25*time.Hour),
	} {
		if err := s.Run(t.Context(), "", new(starts).handle, option); !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an ErrInvalid with %q", err, want)
		}
	}
}

func TestRunAllStopsItsQueuesTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, seen := newRigged(), starts{takes: time.Second}
		consumers := make(chan error, 2)
		consumers <- nil
		b.consume = func() error { return <-consumers }
		s := tarrytest.New(t, b)
		tarrytest.Schedule(t, s, tarry.Task{Queue: "a"})
		tarrytest.Schedule(t, s, tarry.Task{Queue: "b"})
		time.AfterFunc(time.Second/2, func() { consumers <- tarry.ErrInvalid })
		err := tarry.RunAll(t.Context(), s, tarry.Handle("a", seen.handle), tarry.Handle("b", seen.handle, tarry.Concurrency(1)))
		if !errors.Is(err, tarry.ErrInvalid) || !strings.HasPrefix(err.Error(), "queue ") || len(b.outcomes(backend.Done)) != 1 {
			t.Errorf("got %v, want one queue's error, after the other had drained", err)
		}
	})
}

func TestRunAllStartsNothingIfARouteIsWrong(t *testing.T) {
	var seen starts
	s, good := tarrytest.New(t, memory.New()), tarry.Handle("", seen.handle)
	tarrytest.Schedule(t, s, tarry.Task{})
	for _, routes := range [][]tarry.Route{
		nil, {good, tarry.Handle("default", seen.handle)}, {good, tarry.Handle("a b", seen.handle)},
		{good, tarry.Handle("b", nil)}, {good, tarry.Handle("b", seen.handle, tarry.Concurrency(0))},
	} {
		if err := tarry.RunAll(t.Context(), s, routes...); !errors.Is(err, tarry.ErrInvalid) || len(seen.times) > 0 {
			t.Errorf("got %v, after %d starts", err, len(seen.times))
		}
	}
}

func TestAnOutageIsReportedOnceAndEndsOnAnIdleQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, back, down := newRigged(), time.Now().Add(time.Minute), errors.New("down")
		b.consume = func() error {
			if time.Now().Before(back) {
				return down
			}
			return nil
		}
		events := make(chan string, 1000)
		s := tarrytest.New(t, b, tarry.Observe(tarry.Observer{
			Failed: func(context.Context, string, error) { panic("this ends nothing") },
			Outage: func(_ context.Context, queue string, cause error) func() {
				events <- queue + " is " + cause.Error()
				return func() { events <- "ended" }
			},
		}), tarry.Logger(slog.New(slog.DiscardHandler)))
		tarrytest.Work(t, s, "q", nil)
		if got := []string{<-events, <-events}; !slices.Equal(got, []string{"q is down", "ended"}) || time.Since(back) < 0 || time.Since(back) > 5*time.Second {
			t.Errorf("got %q, %v after the server was back", got, time.Since(back))
		}
	})
}
