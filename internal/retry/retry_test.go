package retry

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

var errTransient, errFinal = errors.New("transient"), errors.New("final")

// fits reports whether pause is what b asks for after a number of failures.
func fits(b Backoff, failures int, pause time.Duration) bool {
	full := time.Duration(min(float64(b.First)*math.Pow(2, float64(failures-1)), float64(b.Limit)))
	return full-full/5 <= pause && pause <= full
}

func TestPausesDoubleUpToTheLimit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		b := Backoff{First: time.Duration(1 + random.Int64N(1e9)), Limit: time.Duration(1 + random.Int64N(1e12))}
		for _, failures := range []int{1, 2, 3, random.IntN(70) + 1, math.MaxInt} {
			if pause := b.After(failures); !fits(b, failures, pause) {
				t.Fatalf("%+v pauses for %v after %d failures", b, pause, failures)
			}
		}
	}
	pauses := map[time.Duration]bool{}
	for range 10 {
		pauses[Outage.After(3)] = true
	}
	if len(pauses) == 1 {
		t.Error("those who fail together would return together")
	}
}

func TestWhileRepeatsOnlyTransientErrors(t *testing.T) {
	for _, tt := range []struct{ last, want error }{{nil, nil}, {errFinal, errFinal}, {errTransient, context.DeadlineExceeded}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			failures, last := 0, time.Now()
			err := Outage.While(ctx, func(err error) bool { return errors.Is(err, errTransient) }, func() error {
				if failures > 0 && !fits(Outage, failures, time.Since(last)) {
					t.Errorf("paused for %v after %d failures", time.Since(last), failures)
				}
				failures, last = failures+1, time.Now()
				if failures < 5 {
					return errTransient
				}
				return tt.last
			})
			if !errors.Is(err, tt.want) || ctx.Err() == nil && failures != 5 {
				t.Errorf("got %v after %d tries, want %v", err, failures, tt.want)
			}
		})
	}
}

func TestSleepingForNoTimeReportsAnEndedContext(t *testing.T) {
	ended, end := context.WithCancel(t.Context())
	end()
	for d := range time.Duration(50) {
		if live, over := Sleep(t.Context(), -d), Sleep(ended, -d); live != nil || !errors.Is(over, context.Canceled) {
			t.Fatalf("Sleep(%v) = %v with a live context, and %v with an ended one", -d, live, over)
		}
	}
}

func TestLingerOutlastsItsParentByASecond(t *testing.T) {
	for parent, want := range map[time.Duration]time.Duration{0: time.Second, 3 * time.Second: 4 * time.Second, time.Hour: CallTimeout} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), parent)
			defer cancel()
			start := time.Now()
			call, end := Linger(ctx)
			defer end()
			<-call.Done()
			if time.Since(start) != want {
				t.Errorf("with a parent of %v the call had %v, want %v", parent, time.Since(start), want)
			}
		})
	}
}

func TestAbandonableReturnsWithTheCallOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if got, err := Abandonable(ctx, func() (int, error) { return 7, errFinal }); got != 7 || !errors.Is(err, errFinal) {
			t.Errorf("got %v, %v; want the call's own results", got, err)
		}
		stuck := make(chan struct{})
		defer close(stuck) // the bubble then checks that the call's goroutine ends
		err := Abandon(ctx, func() error {
			<-stuck
			return nil
		})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a stuck call gave %v, want the context's error", err)
		}
		err = Abandon(ctx, func() error {
			t.Error("a call began after its context had ended")
			return nil
		})
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a call that was too late gave %v, want the context's error", err)
		}
	})
}
