package move

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// claimLimit is small, since a claim must be moved within its lease.
	claimLimit = 256
	// claimPatience is how long it waits for a claim, while tasks are due. A broker may take
	// a lease to let it in, or may have given those tasks to a worker.
	claimPatience = 2 * backend.DefaultLease
)

// moveDue claims and moves the tasks that are due within guard, unless workers get them first.
func (q listedQueue) moveDue(ctx context.Context) error {
	cutoff := time.Now().Add(guard)
	if waiting, err := q.hasDueBy(ctx, cutoff); err != nil || !waiting {
		return err
	}
	taking, stop := context.WithCancel(ctx)
	defer stop()
	consumer, err := q.From.Consume(taking, q.name)
	if err != nil {
		return err
	}
	defer consumer.Close()
	for period, lastClaim := roundPace, cutoff; time.Since(lastClaim) < claimPatience; {
		moved, err := q.claimFor(ctx, consumer, period)
		if err != nil {
			return err
		}
		asked := time.Now()
		if waiting, err := q.hasDueBy(ctx, cutoff); err != nil || !waiting {
			return err
		}
		period = max(roundPace, 4*time.Since(asked)) // asking may mean a replay
		if moved {
			lastClaim = time.Now()
		}
	}
	return nil
}

func (q listedQueue) hasDueBy(ctx context.Context, cutoff time.Time) (bool, error) {
	first, err := q.source.List(ctx, q.name, backend.Cursor{}, 1)
	return len(first) > 0 && !first[0].At.After(cutoff), err
}

func (q listedQueue) claimFor(ctx context.Context, consumer backend.Consumer, period time.Duration) (moved bool, _ error) {
	fetching, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	for fetching.Err() == nil {
		claims, fetchErr := consumer.Fetch(fetching, claimLimit)
		if len(claims) > 0 {
			if err := q.moveClaims(ctx, consumer, claims); err != nil {
				return moved, err
			}
			moved = true
		}
		if fetchErr != nil && fetching.Err() == nil {
			return moved, fetchErr
		}
	}
	return moved, ctx.Err()
}

// moveClaims makes one try, well within the lease, and gives back the claims that failed.
func (q listedQueue) moveClaims(ctx context.Context, consumer backend.Consumer, claims []backend.Claim) error {
	putting, cancel := context.WithTimeout(ctx, cmp.Or(q.From.Info().Lease, backend.DefaultLease)/2)
	defer cancel()
	records, unread, readErr := latestRecords(putting, claims)
	failed, putErr := q.tryPut(putting, records)
	failed = append(failed, unread...)

	outcomes := make([]backend.Outcome, len(claims))
	for i, c := range claims {
		outcomes[i] = backend.Outcome{Claim: c, Action: backend.Done}
		if c.Err != nil {
			outcomes[i].Action, outcomes[i].Reason = backend.Dead, c.Err.Error()
		} else if hasID(failed, c.ID) {
			outcomes[i].Action = backend.Release
		}
	}
	settling, cancel := retry.Linger(ctx)
	defer cancel()
	return errors.Join(readErr, putErr, retry.Outage.While(settling, func(err error) bool { return !errors.Is(err, backend.ErrInvalid) }, func() error {
		return cmp.Or(consumer.Settle(settling, outcomes)...) // an outcome is safe to apply twice
	}))
}

// latestRecords gives each series the payload that was declared last. On Kafka that also has
// Done erase the declaration, which would otherwise become a second task.
func latestRecords(ctx context.Context, claims []backend.Claim) (records, unread []backend.Record, fault error) {
	for _, c := range claims {
		if c.Err != nil {
			continue
		}
		record, err := c.Record, error(nil)
		if c.Refresh != nil {
			record, err = c.Refresh(ctx, record)
		}
		if err != nil {
			unread, fault = append(unread, c.Record), cmp.Or(fault, err)
		} else {
			records = append(records, record)
		}
	}
	return records, unread, fault
}
