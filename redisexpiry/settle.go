package redisexpiry

import (
	"context"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/limits"
)

var actionNames = [...]string{
	backend.Done: "done", backend.Retry: "retry", backend.Dead: "dead", backend.Release: "release", backend.Extend: "extend",
}

func (c *consumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	if len(outcomes) == 0 {
		return nil
	}
	// An outcome that ends its claim would look stale if the client sent it again.
	needsReceipt := slices.ContainsFunc(outcomes, func(o backend.Outcome) bool { return o.OnStale != nil && o.Action != backend.Extend })
	args := append(make([]any, 0, 2+5*len(outcomes)), c.store.leaseMillis(), needsReceipt)
	for _, o := range outcomes {
		args = append(args, actionNames[o.Action], o.ID, o.Token)
		switch o.Action {
		case backend.Retry, backend.Release:
			args = append(args, scoreOf(o.At), append(codec.AppendTurn(nil, o.Attempt, o.At, o.FirstAt), limits.LastError(o.Reason)...))
		default:
			args = append(args, o.Reason, "")
		}
	}
	seq := c.store.sequences.get()
	defer c.store.sequences.put(seq)
	stale, err := c.store.upkeep(ctx, settleScript, c.queue, seq, args...).Int64Slice()
	for _, o := range outcomes {
		if o.Action == backend.Retry || o.Action == backend.Release {
			c.store.alarms.Set(c.queue, time.UnixMicro(scoreOf(o.At)))
		}
	}
	for _, i := range stale {
		outcomes[i].ReportStale()
	}
	return backend.FailAll(len(outcomes), describe("settle tasks", err))
}
