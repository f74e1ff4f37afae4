package clock

import (
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

// After a step of the clock, the runtime's timer is as far off as it is made here.
func TestKernelTimerRingsAlone(t *testing.T) {
	rang := make(chan time.Time, 1)
	far, near := NewTimer(func() {}), NewTimer(func() { rang <- time.Now() })
	defer far.Stop()
	far.Set(time.Now().AddDate(250, 0, 0))
	near.Set(time.Now().Add(time.Hour))
	for range 3 {
		at := time.Now().Round(0).Add(20 * time.Millisecond)
		near.runtime.Reset(time.Hour)
		kernel.set(near, at)
		select {
		case now := <-rang:
			if now.Before(at) {
				t.Errorf("it rang %v early", at.Sub(now))
			}
		case <-time.After(time.Minute):
			t.Fatal("it did not ring")
		}
	}
}

// A test cannot step the clock, but can see that the kernel was asked to follow it.
func TestTimersShareOneAbsoluteWallClockTimer(t *testing.T) {
	before := runtime.NumGoroutine()
	for i := range 1000 {
		timer := NewTimer(func() {})
		timer.Set(time.Now().Add(time.Hour - time.Duration(i)*time.Second))
		defer timer.Stop()
	}
	if more := runtime.NumGoroutine() - before; more > 1 {
		t.Errorf("they have %d goroutines", more)
	}
	files, err := os.ReadDir("/proc/self/fdinfo")
	if err != nil {
		t.Fatal(err)
	}
	var timers []string
	for _, file := range files {
		info, _ := os.ReadFile("/proc/self/fdinfo/" + file.Name()) // the directory's own is closed by now
		if strings.Contains(string(info), "clockid:") {
			timers = append(timers, string(info))
		}
	}
	if len(timers) != 1 || !strings.Contains(timers[0], "clockid: 0\n") || !strings.Contains(timers[0], "settime flags: 01\n") {
		t.Errorf("the kernel has these timers:\n%s", timers)
	}
}
