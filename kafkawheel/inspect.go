package kafkawheel

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
)

// Queues implements backend.Counter.
func (c *cluster) Queues(ctx context.Context) ([]string, error) {
	registered, err := c.registrations(ctx)
	return slices.Collect(maps.Keys(registered)), describe("list queues", err)
}

// Count implements backend.Counter. The log does not say which tasks are running, so they
// count as overdue.
func (c *cluster) Count(ctx context.Context, queue string, now time.Time) (counts backend.Counts, err error) {
	err = unlessNotFound(withRetries(ctx, func(ctx context.Context) error {
		counts = backend.Counts{Pending: new(0), OldestOverdue: new(time.Duration(0)), Estimated: true}
		_, err := c.replayQueue(ctx, queue, func(t backend.Stored) {
			*counts.Pending++
			if !t.At.After(now) {
				counts.Overdue++
			}
			if t.Err == nil {
				*counts.OldestOverdue = max(*counts.OldestOverdue, now.Sub(t.At))
			}
		})
		return err
	}))
	if err == nil {
		counts.Dead, err = c.countDead(ctx, queue)
	}
	return counts, describe("count tasks", err)
}

// CountDue implements backend.DueCounter.
func (c *cluster) CountDue(ctx context.Context, queue string, times []time.Time) (counts []int, err error) {
	err = unlessNotFound(withRetries(ctx, func(ctx context.Context) error {
		counts = make([]int, len(times))
		_, err := c.replayQueue(ctx, queue, func(t backend.Stored) {
			for i, by := range times {
				if !t.At.After(by) {
					counts[i]++
				}
			}
		})
		return err
	}))
	return counts, describe("count tasks", err)
}

func (c *cluster) countDead(ctx context.Context, queue string) (n int, err error) {
	err = withRetries(ctx, func(ctx context.Context) error {
		t, err := c.existing(ctx, c.name(deadTopic, queue))
		if err != nil {
			return err
		}
		end, err := c.logEnd(ctx, t, 0)
		if err != nil {
			return err
		}
		digester, kept := newDigester(), map[digest]struct{}{}
		err = c.scan(ctx, t, 0, end, func(_ int64, m message) {
			if key := digester.digestOf(m.key, true); m.value == nil {
				delete(kept, key)
			} else {
				kept[key] = struct{}{}
			}
		})
		n = len(kept)
		return err
	})
	return n, unlessNotFound(err)
}

// Get implements backend.Lister.
func (c *cluster) Get(ctx context.Context, queue, id string) (backend.Stored, error) {
	var found *backend.Stored
	err := unlessNotFound(withRetries(ctx, func(ctx context.Context) error {
		t, err := c.existing(ctx, c.name(tasksTopic, queue))
		if err != nil {
			return err
		}
		r, err := c.newReplay(ctx, t, queue, t.partitionOf(id), func(t backend.Stored) {
			t.Record = t.Clone()
			found = &t
		})
		if err == nil {
			_, err = r.runIfFits(ctx, func(other []byte) bool { return string(other) == id })
		}
		return err
	}))
	switch {
	case err != nil:
		return backend.Stored{}, describe("get a task", err)
	case found == nil:
		return backend.Stored{}, backend.ErrNotFound
	}
	return *found, nil
}

// Remove implements backend.Remover. It writes cancels that have the rank of the listed
// versions, and so win over those and lose to any later one.
func (c *cluster) Remove(ctx context.Context, queue string, tasks []backend.Stored) []error {
	changes := make([]change, len(tasks))
	for i, t := range tasks {
		changes[i] = change{id: t.ID, value: codec.AppendEntry(nil, codec.Entry{Origin: int64(t.Token)})}
	}
	return c.write(ctx, queue, c.existingTasks, changes)
}
