package engine

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/overlap"
	"github.com/tarry-go/tarry/internal/retry"
)

// fetch takes claims, as far as there is room for them, until ctx ends. If the driver
// breaks its contract, fetch calls stop and says how.
func (w *worker) fetch(ctx context.Context, stop context.CancelFunc) error {
	failures := w.outageWhile("fetching")
	warnOfSpinning := sync.OnceFunc(func() {
		w.logger.Error("tarry: the backend's Fetch returned no claim and no error; it must block until it has one")
	})
	var overlapping sync.WaitGroup
	defer overlapping.Wait()
	for ctx.Err() == nil {
		room := w.room()
		if room <= 0 {
			select {
			case <-w.roomMade:
			case <-ctx.Done():
			}
			continue
		}
		claims, aside, err := w.take(ctx, room)
		if aside != nil {
			overlapping.Go(func() { failures.Observe(ctx, aside()) })
			continue
		}
		slip := w.checkClaims(claims)
		if slip != nil {
			stop() // so that dispatch gives them back
		}
		w.hold(claims)
		w.dispatch()
		if slip != nil {
			return slip
		}
		if err != nil {
			failures.Pause(ctx, err)
			continue
		}
		failures.End()
		if len(claims) == 0 && ctx.Err() == nil { // such a driver works, so this ends no worker
			warnOfSpinning()
			_ = retry.Sleep(ctx, time.Millisecond) // the next turn checks ctx
		}
		// The new handlers start before the next Fetch takes the processor,
		// and the quick ones leave it room for a larger batch.
		runtime.Gosched()
	}
	return nil
}

// take is Fetch. If a store's next claim should not wait for this one, take instead sets
// room aside for it, and returns a function that makes it and starts its tasks.
func (w *worker) take(ctx context.Context, room int) (_ []backend.Claim, aside func() error, _ error) {
	c, ok := w.consumer.(overlap.Consumer)
	if !ok {
		claims, err := w.consumer.Fetch(ctx, room)
		return claims, nil, err
	}
	for ; ; room = max(room, w.room()) { // another claim may have left room
		call, err := c.Await(ctx, room)
		if err != nil {
			return nil, nil, err
		}
		if call.Overlaps {
			w.setAside(call.Limit)
			return nil, func() error {
				claims, err := c.Claim(ctx, call)
				w.hold(claims)
				w.setAside(-call.Limit)
				w.dispatch()
				return err
			}, nil
		}
		if claims, err := c.Claim(ctx, call); err != nil || len(claims) > 0 {
			return claims, nil, err
		}
	}
}

func (w *worker) setAside(room int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.claiming += room
}

// checkClaims refuses a claim whose lease would seem to have run out long ago. The
// worker would give it back and claim it again, for ever.
func (w *worker) checkClaims(claims []backend.Claim) error {
	if w.info.Lease > 0 && slices.ContainsFunc(claims, func(c backend.Claim) bool { return c.Since.IsZero() }) {
		return w.slip("Fetch must set Claim.Since, since Info.Lease is set")
	}
	return nil
}

// slip returns the error for a driver's breach of its contract.
func (w *worker) slip(rule string) error {
	return fmt.Errorf("%w backend %s: %s", backend.ErrInvalid, w.info.Name, rule)
}

func (w *worker) hold(claims []backend.Claim) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for _, c := range claims {
		j := &job{claim: c, taken: now, since: c.Since}
		w.jobs[j] = struct{}{}
		w.holdJob(j)
	}
}

// holdJob has j wait until it is due and the gate admits it. The caller holds w.mu.
func (w *worker) holdJob(j *job) {
	// Without its monotonic reading, At is compared on the wall clock.
	due := j.claim.At.Round(0)
	if j.claim.Err != nil {
		due = time.Time{}
	}
	j.entry = w.held.Push(due, j)
	w.heldBytes += j.claim.Size()
}
