// Package clock wakes a goroutine at a time of day, more punctually than package time.
//
// An idle Go process sleeps in whole milliseconds, and its timers do not follow the wall
// clock when that is stepped. On Linux one kernel timer, which all Timers share, does better.
package clock

import "time"

// A Timer calls a function, in a goroutine of its own, when a time has come. It may also
// call it sooner, so the function must read the clock, and set the Timer again if need be.
//
// One goroutine at a time may use it. One that is made in a synctest bubble is for that bubble.
type Timer struct {
	f func()

	// runtime is set beside the kernel's timer. A process with no idle processor
	// looks at its descriptors only every 10 ms, but at its own timers all the time.
	runtime *time.Timer
	place   place // in the kernel timer's queue
}

// NewTimer returns a Timer that is not set.
func NewTimer(f func()) *Timer { return &Timer{f: f} }

// Set replaces the Timer's time.
func (t *Timer) Set(at time.Time) {
	now := time.Now()
	wait := at.Sub(now)
	if t.runtime == nil {
		t.runtime = time.AfterFunc(nap(wait), t.f)
	} else {
		t.runtime.Reset(nap(wait))
	}
	if wait > 0 && !isFake(now) {
		// at may have a monotonic reading, and a wall time from before a step.
		kernel.set(t, now.Round(0).Add(wait))
	}
}

// Stop unsets the Timer. A call of its function may have begun already.
func (t *Timer) Stop() {
	if t.runtime != nil {
		t.runtime.Stop()
		kernel.remove(t)
	}
}

// isFake reports a reading from a synctest bubble, the only kind with no monotonic part.
func isFake(now time.Time) bool { return now == now.Round(0) } //nolint:staticcheck // Equal would ignore that part

// nap returns how much of the remaining time the runtime's timer may sleep, since it does
// not follow a step. Naps grow with the distance, so that years pass in a few hundred of
// them on a fake clock.
func nap(remaining time.Duration) time.Duration {
	return min(remaining, max(time.Second, remaining/16))
}
