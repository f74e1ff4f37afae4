package scanner

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/backend"
)

// maxListed keeps MariaDB from turning a list into a subquery, which would scan.
const maxListed = 500

// Remove implements backend.Remover. It gives the pending rows a token, which any other
// write of theirs takes away. It can then compare them at leisure, and delete by that token.
func (b *Backend) Remove(ctx context.Context, queue string, tasks []backend.Stored) (errs []error) {
	for some := range slices.Chunk(tasks, maxListed) {
		removed, err := b.remove(ctx, queue, some)
		for _, t := range some {
			if err == nil && !removed[t.ID] {
				errs = append(errs, backend.ErrNotFound)
			} else {
				errs = append(errs, err)
			}
		}
	}
	return errs
}

func (b *Backend) remove(ctx context.Context, queue string, tasks []backend.Stored) (removed map[string]bool, err error) {
	token := 1 + rand.Int64N(math.MaxInt64)
	listed, args := make(map[string]Row, len(tasks)), []any{token, queue}
	for _, t := range tasks {
		listed[t.ID], args = rowOf(t.Record), append(args, []byte(t.ID))
	}
	byID := "queue = ? AND id IN (?" + strings.Repeat(", ?", len(tasks)-1) + ")"
	err = b.untilUncontended(ctx, "remove tasks", func() error {
		return b.store.Query(ctx, "UPDATE {tasks} SET token = ? WHERE lease_until = 0 AND "+byID, args, nil, nil)
	})
	if err != nil {
		return nil, err
	}
	var row Row
	var changes []Change
	err = b.query(ctx, "SELECT "+ClaimColumns+" FROM {tasks} WHERE token = ? AND "+byID+" ORDER BY id", args, row.Fields(), func() {
		if row.equal(listed[string(row.ID)]) {
			changes = append(changes, Change{ID: row.ID, Token: token})
		}
	})
	removed = map[string]bool{}
	for tries := 1; err == nil && len(changes) > 0; tries++ {
		var misses map[int]Miss
		var locked []Change
		misses, err = b.settle(ctx, "remove tasks", queue, Withdraw, changes)
		for i, c := range changes {
			removed[string(c.ID)] = misses[i] == 0
			if misses[i] == Locked {
				locked = append(locked, c)
			}
		}
		changes = locked
		if err == nil && len(locked) > 0 {
			err = contention.Wait(ctx, tries)
		}
	}
	return removed, err
}

func (r Row) equal(other Row) bool {
	return r.Due == other.Due && r.First == other.First && r.Attempt == other.Attempt &&
		bytes.Equal(r.Headers, other.Headers) && bytes.Equal(r.Payload, other.Payload)
}

// PutDead implements backend.DeadWriter.
func (b *Backend) PutDead(ctx context.Context, queue string, tasks []backend.DeadRecord) error {
	const values = "(?, ?, ?, ?, ?, ?, ?, ?, ?)"
	if len(tasks) == 0 {
		return nil
	}
	var args []any
	for _, t := range tasks {
		r := rowOf(t.Record)
		args = append(args, queue, r.ID, r.Due, r.First, r.Attempt, t.DiedAt.UnixMilli(), t.Reason, r.Headers, r.Payload)
	}
	query := "INSERT INTO {dead} (queue, id, due_at, first_at, attempt, died_at, reason, headers, payload) VALUES " +
		values + strings.Repeat(", "+values, len(tasks)-1)
	return b.untilUncontended(ctx, "store dead tasks", func() error { return b.store.Query(ctx, query, args, nil, nil) })
}
