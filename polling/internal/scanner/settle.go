package scanner

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
)

var kindOf = [...]Kind{
	backend.Done:    Remove,
	backend.Retry:   Requeue,
	backend.Release: Requeue,
	backend.Dead:    MarkDead,
	backend.Extend:  Extend,
}

func (c *consumer) Settle(ctx context.Context, outcomes []backend.Outcome) []error {
	errs := make([]error, len(outcomes))
	groups := batch.Group(outcomes, func(o backend.Outcome) Kind { return kindOf[o.Action] })
	for kind := range kinds {
		indexes := groups[kind]
		slices.SortFunc(indexes, func(i, j int) int { return strings.Compare(outcomes[i].ID, outcomes[j].ID) })
		batch.SendSome(outcomes, errs, indexes, func(group []backend.Outcome) []error { return c.settleKind(ctx, kind, group) })
	}
	return errs
}

// settleKind records outcomes that one statement can serve.
func (c *consumer) settleKind(ctx context.Context, kind Kind, outcomes []backend.Outcome) []error {
	changes := make([]Change, len(outcomes))
	for i, o := range outcomes {
		changes[i] = Change{
			ID: []byte(o.ID), Token: int64(o.Token), Reason: o.Reason, LastError: encodeLastError(o),
			Due: o.At.UnixNano(), First: o.FirstAt.UnixNano(), Attempt: int64(o.Attempt),
		}
	}
	misses, err := c.backend.settle(ctx, "record outcomes", c.queue, kind, changes)
	if err != nil {
		return backend.FailAll(len(outcomes), err)
	}
	errs := make([]error, len(outcomes))
	for i, o := range outcomes {
		switch {
		case misses[i] == Locked:
			errs[i] = backend.ErrLocked
		case misses[i] == Stale:
			if o.OnStale != nil && (kind != Extend || c.wasTakenBack(ctx, o.Claim)) {
				o.OnStale()
			}
		case kind == Requeue:
			c.backend.announce(c.queue, o.At)
		}
	}
	return errs
}

// wasTakenBack tells a task that has gone to another worker from one that was
// replaced or cancelled. If it cannot soon find out, it assumes the worse.
func (c *consumer) wasTakenBack(ctx context.Context, claim backend.Claim) bool {
	ctx, cancel := context.WithTimeout(ctx, c.backend.lockGrace()/4)
	defer cancel()
	stored, err := c.backend.Get(ctx, c.queue, claim.ID)
	if err != nil {
		return !errors.Is(err, backend.ErrNotFound)
	}
	if stored.FirstAt.Equal(claim.FirstAt) {
		return stored.Attempt > claim.Attempt
	}
	// The other worker may have finished the occurrence, and the next must not overlap it.
	sameSeries := claim.Repeat != "" && stored.Repeat == claim.Repeat && stored.Start.Equal(claim.Start)
	return sameSeries && stored.FirstAt.After(claim.FirstAt)
}

// settle takes every row for locked if the table is. That keeps it from other workers as well.
func (b *Backend) settle(ctx context.Context, doing, queue string, kind Kind, changes []Change) (misses map[int]Miss, _ error) {
	locked, err := b.tryBriefly(ctx, doing, func() (err error) {
		misses, err = b.store.Settle(ctx, queue, kind, changes)
		return err
	})
	if !locked {
		return misses, err
	}
	misses = map[int]Miss{}
	for i := range changes {
		misses[i] = Locked
	}
	return misses, nil
}
