package clock

import (
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// sleepUntil uses a Timer as its callers do, and returns how often it rang.
func sleepUntil(at time.Time) (rings int) {
	rang := make(chan struct{}, 1)
	timer := NewTimer(func() { rang <- struct{}{} })
	defer timer.Stop()
	for ; time.Now().Before(at); rings++ {
		timer.Set(at)
		<-rang
	}
	return rings
}

func TestEachOfManyTimersRingsOnce(t *testing.T) {
	var sleepers sync.WaitGroup
	for range 200 {
		sleepers.Go(func() {
			for range 20 {
				// The two clocks are not read at quite the same instant, so one may ring just early.
				if rings := sleepUntil(time.Now().Round(0).Add(rand.N(5 * time.Millisecond))); rings > 2 {
					t.Errorf("one sleep took %d rings", rings)
				}
			}
		})
	}
	sleepers.Wait()
}

func TestSetReplacesAndStopUnsets(t *testing.T) {
	rang := make(chan string, 3)
	start := func(name string, times ...time.Duration) *Timer {
		timer := NewTimer(func() { rang <- name })
		for _, d := range times {
			timer.Set(time.Now().Add(d))
		}
		return timer
	}
	start("stopped", 500*time.Millisecond).Stop()
	defer start("put off", 500*time.Millisecond, time.Hour).Stop()
	start("brought forward", time.Hour, 600*time.Millisecond)
	if name := <-rang; name != "brought forward" {
		t.Errorf("a timer that was %s rang", name)
	}
}

func TestBubblesKeepTheirOwnTime(t *testing.T) {
	outside := NewTimer(func() {})
	outside.Set(time.Now().Add(time.Hour))
	defer outside.Stop()
	if isFake(time.Now()) {
		t.Error("the real clock seems fake")
	}
	synctest.Test(t, func(t *testing.T) {
		at := time.Now().AddDate(100, 0, 0) // on the way it passes the real time
		if rings := sleepUntil(at); !time.Now().Equal(at) || rings > 500 || !isFake(time.Now()) {
			t.Errorf("after %d rings it is %v, want %v", rings, time.Now(), at)
		}
	})
}

func TestNapsAreFewAndNeverOversleep(t *testing.T) {
	naps := 0
	for left := 10 * 365 * 24 * time.Hour; left > 0; naps++ {
		slept := nap(left)
		if slept <= 0 || slept > left || slept > time.Second && slept > left/16 {
			t.Fatalf("nap(%v) = %v", left, slept)
		}
		left -= slept
	}
	if naps > 500 {
		t.Errorf("ten years took %d naps", naps)
	}
}
