// Package alarm wakes a store's consumers when their earliest task is due.
package alarm

import (
	"context"
	"sync"
	"time"
)

// An Alarm remembers the earliest time that it has been given since it last
// rang. One goroutine waits on it, and any may set it.
type Alarm struct {
	changed chan struct{}

	mu     sync.Mutex
	at     time.Time // zero when unset
	nudged bool
}

// Set makes the alarm ring at t, unless it will ring sooner.
func (a *Alarm) Set(t time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.at.IsZero() || t.Before(a.at) {
		a.at = t
		a.signal()
	}
}

// Nudge ends the current or next Wait without ringing. It is for news that
// something has changed, with no word of what.
func (a *Alarm) Nudge() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.nudged = true
	a.signal()
}

func (a *Alarm) signal() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// Wait blocks until the alarm rings, which it reports, or until a nudge, the
// deadline or the end of ctx. A zero deadline is none.
//
// Ringing unsets the alarm before Wait returns, so a time that is set while the
// caller reads the store is kept for the next Wait.
func (a *Alarm) Wait(ctx context.Context, deadline time.Time) (rang bool, err error) {
	for ctx.Err() == nil {
		now := time.Now()
		at, rang, nudged := a.poll(now)
		if rang || nudged || !deadline.IsZero() && !now.Before(deadline) {
			return rang, nil
		}
		if at.IsZero() || !deadline.IsZero() && deadline.Before(at) {
			at = deadline
		}
		var timeout <-chan time.Time
		if !at.IsZero() {
			timeout = time.After(Nap(at.Sub(now)))
		}
		select {
		case <-timeout:
		case <-a.changed:
		case <-ctx.Done():
		}
	}
	return false, ctx.Err()
}

func (a *Alarm) poll(now time.Time) (at time.Time, rang, nudged bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	rang = !a.at.IsZero() && !now.Before(a.at)
	if rang {
		a.at = time.Time{}
	}
	nudged, a.nudged = a.nudged, false
	return a.at, rang, nudged
}

// Nap returns how much of the remaining time to sleep before reading the wall
// clock again: timers do not follow it when it is stepped. Naps grow with the
// distance, so that years pass in a few hundred of them on a fake clock.
func Nap(remaining time.Duration) time.Duration {
	return min(remaining, max(time.Second, remaining/16))
}
