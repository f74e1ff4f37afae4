package scanner

import (
	"bytes"
	"context"
	"database/sql"
	"maps"
	"math"
	"slices"
	"time"
)

// A row that another transaction has locked cannot be renewed, so its lease may
// run out while its worker is healthy. That worker keeps trying, and others leave
// it time to succeed: they take a row back only a grace period after they first saw
// it unlocked. They start to look that long before a lease ends, so a dead
// worker's tasks still come back on time.

func (b *Backend) lockGrace() time.Duration { return min(2*time.Second, b.config.Lease/2) }

// A leaseKey names one lease on one row. A renewal makes another.
type leaseKey struct {
	id           string
	token, until int64
}

// A seenSpan is when a row with an ending lease was first and last seen unlocked.
type seenSpan struct{ first, last time.Time }

// watchLeases takes back the rows whose leases have run out, given the milliseconds
// until the first ends. It returns how soon it must be called again.
func (c *consumer) watchLeases(ctx context.Context, firstEnds sql.NullInt64) (time.Duration, error) {
	grace := c.backend.lockGrace()
	period := grace / 8
	horizon := grace + 2*period
	if left := time.Duration(firstEnds.Int64) * time.Millisecond; !firstEnds.Valid || left > horizon {
		if c.ending = nil; !firstEnds.Valid {
			return math.MaxInt64, nil
		}
		return left - horizon, nil
	}
	var leases []Lease
	err := c.backend.persist(ctx, "look at leases", func() (err error) {
		leases, err = c.backend.store.Ending(ctx, c.queue, horizon.Milliseconds())
		return err
	})
	if err != nil {
		return 0, err
	}
	ended, next := c.noteEnding(leases, grace)
	return min(period, next), c.reclaim(ctx, ended)
}

// noteEnding returns the rows that may be taken back, and how soon another may.
func (c *consumer) noteEnding(leases []Lease, grace time.Duration) (ended []Change, next time.Duration) {
	now, next := time.Now(), grace
	if c.ending == nil {
		c.ending = map[leaseKey]seenSpan{}
	}
	for _, l := range leases {
		key := leaseKey{string(l.ID), l.Token, l.Until}
		seen, known := c.ending[key]
		if seen.last = now; !known {
			seen.first = now
		}
		c.ending[key] = seen
		if wait := max(time.Duration(l.Left)*time.Millisecond, grace-now.Sub(seen.first)); wait > 0 {
			next = min(next, wait)
		} else {
			ended = append(ended, Change{ID: l.ID, Token: l.Token})
		}
	}
	// One look may miss a row because another worker is looking at it.
	maps.DeleteFunc(c.ending, func(_ leaseKey, seen seenSpan) bool { return now.Sub(seen.last) > grace/2 })
	return ended, next
}

func (c *consumer) reclaim(ctx context.Context, ended []Change) error {
	slices.SortFunc(ended, func(a, b Change) int { return bytes.Compare(a.ID, b.ID) })
	for changes := range slices.Chunk(ended, maxClaim) {
		misses, err := c.backend.settle(ctx, "take back tasks", c.queue, Reclaim, changes)
		if err != nil {
			return err
		}
		if n := len(changes) - len(misses); n > 0 {
			c.backend.config.Logger.Warn("tarry: took back tasks whose leases ran out", "queue", c.queue, "tasks", n)
			c.backend.announce(c.queue, time.Now().Round(0))
		}
	}
	return nil
}
