package redisexpiry

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

var actionNames = [...]string{
	backend.Done: "done", backend.Retry: "retry", backend.Dead: "dead", backend.Release: "release", backend.Extend: "extend",
}

func (c *consumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	if len(outcomes) == 0 {
		return nil
	}
	needsReceipt := slices.ContainsFunc(outcomes, isWatched)
	args := append(make([]any, 0, 2+5*len(outcomes)), c.store.leaseMillis(), needsReceipt)
	for _, o := range outcomes {
		args = append(args, actionNames[o.Action], o.ID, o.Token)
		switch o.Action {
		case backend.Retry, backend.Release:
			args = append(args, scoreOf(o.At), codec.AppendTurn(nil, o.Record))
		default:
			args = append(args, o.Reason, "")
		}
	}
	l := c.store.lanes.get()
	defer c.store.lanes.put(l)
	stale, err := c.store.upkeep(ctx, settleScript, c.queue, l, args...).Int64Slice()
	for _, o := range outcomes {
		if o.Action == backend.Retry || o.Action == backend.Release {
			c.store.alarms.Set(c.queue, time.UnixMicro(scoreOf(o.At)))
		}
	}
	if err := describe("settle tasks", err); err != nil {
		if !errors.Is(err, backend.ErrInvalid) {
			c.unanswered.add(outcomes)
		}
		return backend.FailAll(len(outcomes), err)
	}
	for _, i := range stale {
		if !c.unanswered.has(outcomes[i]) {
			outcomes[i].ReportStale()
		}
	}
	c.unanswered.remove(outcomes)
	return nil
}

// isWatched reports an outcome that would be called stale once it had been applied.
func isWatched(o backend.Outcome) bool { return o.OnStale != nil && o.Action != backend.Extend }

// unanswered holds the claims that a failed Settle may have ended. When the engine
// repeats such an outcome, its being stale shows nothing.
type unanswered struct {
	mu     sync.Mutex
	claims map[claimID]bool
}

type claimID struct {
	task  string
	token uint64
}

func (u *unanswered) add(outcomes []backend.Outcome) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.claims == nil {
		u.claims = map[claimID]bool{}
	}
	for _, o := range outcomes {
		if isWatched(o) {
			u.claims[claimID{o.ID, o.Token}] = true
		}
	}
}

func (u *unanswered) has(o backend.Outcome) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.claims[claimID{o.ID, o.Token}]
}

func (u *unanswered) remove(outcomes []backend.Outcome) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, o := range outcomes {
		if isWatched(o) {
			delete(u.claims, claimID{o.ID, o.Token})
		}
	}
}
