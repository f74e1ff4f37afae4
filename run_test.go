package tarry_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/testdata/tarrytest"
)

var errFault = errors.New("fault")

// pass lets d go by on the fake clock, and everything settle.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestDefaultRetriesDoubleToAnHourAndStopAtTwenty(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newRigged()
		s := tarrytest.New(t, b)
		w := tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error { return errFault })
		id := tarrytest.Schedule(t, s, tarry.Task{}).ID
		pass(24 * time.Hour)
		runs := w.Runs(id)
		if dead := b.outcomes(backend.Dead); len(runs) != 20 || len(dead) != 1 || dead[0].Reason != "fault" {
			t.Fatalf("%d runs and the dead %+v, want 20 and one", len(runs), dead)
		}
		for i, d := range runs[1:] {
			limit := min(time.Second<<i, time.Hour)
			if pause := d.At.Sub(runs[i].At); pause > limit || pause < limit*4/5 {
				t.Errorf("the pause after attempt %d was %v, want up to a fifth under %v", i+1, pause, limit)
			}
		}
	})
}

type nilProneError struct{ text string }

func (e *nilProneError) Error() string { return e.text }

func TestEveryWayToFailIsAFailedAttempt(t *testing.T) {
	for name, fail := range map[string]func() error{
		"panic: boom":    func() error { panic("boom") },
		"runtime.Goexit": func() error { runtime.Goexit(); return nil },
		"<nil>":          func() error { return (*nilProneError)(nil) },
		"10 years":       func() error { return tarry.Snooze(11 * 365 * 24 * time.Hour) },
		"wrapped":        func() error { return fmt.Errorf("wrapped: %w", tarry.Permanent(tarry.Snooze(time.Second))) },
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newRigged()
			s := tarrytest.New(t, b)
			tarrytest.Work(t, s, "", func(context.Context, tarry.Delivery) error { return fail() }, tarry.MaxAttempts(1))
			tarrytest.Schedule(t, s, tarry.Task{})
			synctest.Wait()
			if dead := b.outcomes(backend.Dead); len(dead) != 1 || !strings.Contains(dead[0].Reason, name) {
				t.Errorf("got %+v, want one dead task whose reason has %q", dead, name)
			}
		})
	}
}

func TestAClaimThatComesEarlyIsHeld(t *testing.T) {
	for _, lead := range []time.Duration{0, time.Second} {
		synctest.Test(t, func(t *testing.T) {
			b := newRigged()
			b.info.Lead = lead
			b.claim = func(c *backend.Claim) { c.At = c.At.Add(time.Second) }
			s := tarrytest.New(t, b)
			w := tarrytest.Work(t, s, "", nil)
			tarrytest.ScheduleMany(t, s, 50, tarry.Task{})
			pass(time.Second - 1)
			if w.Distinct() != 0 {
				t.Errorf("%d tasks started early", w.Distinct())
			}
			pass(1)
			if w.Distinct() != 50 {
				t.Errorf("%d of 50 tasks started on time", w.Distinct())
			}
		})
	}
}

func TestTheHoldIsBoundedAndGivenBack(t *testing.T) {
	for payload, most := range map[int]int64{0: 32768, 256 << 10: 512} {
		synctest.Test(t, func(t *testing.T) {
			var claimed atomic.Int64
			shared := make([]byte, payload)
			b := newRigged()
			b.info.Lead = time.Second
			b.claim = func(c *backend.Claim) {
				claimed.Add(1)
				c.At, c.Payload = c.At.Add(time.Second), shared
			}
			s := tarrytest.New(t, b)
			tarrytest.ScheduleMany(t, s, 40_000, tarry.Task{})
			w := tarrytest.Work(t, s, "", nil)
			synctest.Wait()
			tarrytest.Must(t, w.Stop())
			if n, released := claimed.Load(), len(b.outcomes(backend.Release)); n == 0 || n > most || int64(released) != n {
				t.Errorf("claimed %d and released %d, want the same, and at most %d", n, released, most)
			}
		})
	}
}

func TestALostClaimCancelsItsHandlerAtNoCost(t *testing.T) {
	const lease = 8 * time.Second
	for _, how := range []string{"signal", "lapse"} {
		synctest.Test(t, func(t *testing.T) {
			var cutOff atomic.Bool
			signal := make(chan struct{})
			b := newRigged()
			b.info.Lease = lease
			b.claim = func(c *backend.Claim) {
				c.Since = time.Now()
				if !cutOff.Load() {
					c.Lost = signal
				}
			}
			b.settle = func(o backend.Outcome) error {
				if o.Action == backend.Extend && how == "lapse" && cutOff.Load() {
					return errFault
				}
				return nil
			}
			s := tarrytest.New(t, b)
			w := tarrytest.Work(t, s, "", func(ctx context.Context, _ tarry.Delivery) error {
				if !cutOff.Load() {
					<-ctx.Done()
				}
				return ctx.Err()
			}, tarry.MaxAttempts(1))
			id := tarrytest.Schedule(t, s, tarry.Task{}).ID
			pass(10 * lease)
			if len(w.Runs(id)) != 1 {
				t.Fatalf("%s: %d runs while the lease was renewed, want 1", how, len(w.Runs(id)))
			}
			cutOff.Store(true)
			if how == "signal" {
				close(signal)
			}
			pass(lease)
			if len(w.Runs(id)) != 2 || w.Runs(id)[1].Attempt != 1 {
				t.Errorf("%s: got %+v, want the first attempt twice", how, w.Runs(id))
			}
		})
	}
}

func TestAnOutcomeIsRepeatedUntilItIsRecorded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log tarrytest.Log
		back := time.Now().Add(time.Hour)
		b := newRigged()
		b.settle = func(backend.Outcome) error {
			if time.Now().Before(back) {
				return errFault
			}
			return nil
		}
		s := tarrytest.New(t, b, log.Option())
		w := tarrytest.Work(t, s, "", nil)
		id := tarrytest.Schedule(t, s, tarry.Task{Payload: []byte("private")}).ID
		pass(time.Hour + 2*time.Second)
		if runs, done := len(w.Runs(id)), len(b.outcomes(backend.Done)); runs != 1 || done != 1 {
			t.Errorf("%d runs and %d recorded, want 1 and 1", runs, done)
		}
		if text := log.String(); strings.Count(text, "\n") > 15 || !strings.Contains(text, "recovered") || strings.Contains(text, "private") {
			t.Errorf("want a few lines, the recovery and no payload; got:\n%s", text)
		}
	})
}

func TestRunStopsInAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newRigged()
		b.settle = func(backend.Outcome) error { return errFault }
		s := tarrytest.New(t, b)
		w := tarrytest.Work(t, s, "", nil)
		w.Await(tarrytest.Schedule(t, s, tarry.Task{}).ID, 1)
		start := time.Now()
		if err := w.Stop(); err != nil || time.Since(start) > 5*time.Second {
			t.Errorf("Run returned %v after %v, want nil within 5s", err, time.Since(start))
		}
	})
}

func TestRunRefusesBadSettings(t *testing.T) {
	b := newRigged()
	b.info.Capabilities.MaxHandlerTime = time.Minute
	s := tarrytest.New(t, b)
	h := func(context.Context, tarry.Delivery) error { return nil }
	b.consume = func() error { return fmt.Errorf("%w credentials", tarry.ErrInvalid) }
	for field, err := range map[string]error{
		"Queue":          s.Run(t.Context(), "a b", h),
		"Handler":        s.Run(t.Context(), "", nil),
		"Concurrency":    s.Run(t.Context(), "", h, tarry.Concurrency(0)),
		"MaxAttempts":    s.Run(t.Context(), "", h, tarry.MaxAttempts(0)),
		"Backoff":        s.Run(t.Context(), "", h, tarry.Backoff(nil)),
		"Timeout":        s.Run(t.Context(), "", h, tarry.Timeout(0)),
		"MaxHandlerTime": s.Run(t.Context(), "", h, tarry.Timeout(time.Hour)),
		"Grace":          s.Run(t.Context(), "", h, tarry.Grace(-1)),
		"credentials":    s.Run(t.Context(), "", h),
	} {
		if !errors.Is(err, tarry.ErrInvalid) || !strings.Contains(err.Error(), field) {
			t.Errorf("got %v, want an ErrInvalid that names %s", err, field)
		}
	}
}
