// Package alarm wakes a store's consumers when their earliest task is due.
//
// A backend keeps one [Registry], and tells it the due time of each task that it
// stores. Each consumer has an [Alarm] from that registry. Its Fetch claims what is
// due; if nothing is, it sets the alarm for the earliest task left, and waits.
package alarm

import (
	"context"
	"sync"
	"time"

	"github.com/tarry-go/tarry/internal/clock"
	"github.com/tarry-go/tarry/internal/wake"
)

// An Alarm remembers the earliest time that it has been given since it last
// rang. One goroutine waits on it, and any may set it. [Registry.Add] makes one.
type Alarm struct {
	changed wake.Signal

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
		a.changed.Send()
	}
}

// Nudge ends the current or next Wait without ringing. It is for news that
// something has changed, with no word of what, such as a reconnection.
func (a *Alarm) Nudge() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.nudged = true
	a.changed.Send()
}

// Wait blocks until the alarm rings, which it reports, or until a nudge, the
// deadline or the end of ctx. A zero deadline is none.
//
// Ringing unsets the alarm before Wait returns, so a time that is set while the
// caller reads the store is kept for the next Wait.
func (a *Alarm) Wait(ctx context.Context, deadline time.Time) (rang bool, err error) {
	timer := clock.NewTimer(a.changed.Send)
	defer timer.Stop()
	for ctx.Err() == nil {
		now := time.Now()
		at, rang, nudged := a.poll(now)
		if rang || nudged || !deadline.IsZero() && !now.Before(deadline) {
			return rang, nil
		}
		if at.IsZero() || !deadline.IsZero() && deadline.Before(at) {
			at = deadline
		}
		if !at.IsZero() {
			timer.Set(at)
		}
		select {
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
