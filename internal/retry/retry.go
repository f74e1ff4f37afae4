// Package retry paces repeated calls to a server, and bounds single ones.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff is a pause that doubles from First up to Limit.
type Backoff struct{ First, Limit time.Duration }

// Outage paces calls to a server that is failing. Its limit is low because
// tasks grow late for as long as a recovery goes unnoticed.
var Outage = Backoff{First: 25 * time.Millisecond, Limit: 2 * time.Second}

// After returns the pause that follows a number of failures, from 1. It is up
// to a fifth short, so that those who failed together do not return together.
func (b Backoff) After(failures int) time.Duration {
	pause := b.First
	for ; failures > 1 && pause < b.Limit; failures-- {
		pause *= 2
	}
	pause = min(pause, b.Limit)
	return pause - rand.N(pause/5+1)
}

// Wait sleeps for After(failures), or until ctx ends.
func (b Backoff) Wait(ctx context.Context, failures int) error {
	return Sleep(ctx, b.After(failures))
}

// While calls try until it returns an error that is not transient, or nil. If
// ctx ends first, it returns ctx's error.
func (b Backoff) While(ctx context.Context, transient func(error) bool, try func() error) error {
	for failures := 1; ; failures++ {
		if err := try(); err == nil || !transient(err) {
			return err
		}
		if err := b.Wait(ctx, failures); err != nil {
			return err
		}
	}
}

// Sleep pauses for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 { // a select would choose at random between the timer and an ended ctx
		return ctx.Err()
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
