package scanner

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// These statements are rare and plain, so every dialect runs the same ones.

func (b *Backend) query(ctx context.Context, query string, args, fields []any, each func()) error {
	return b.describe("inspect tasks", b.store.Query(ctx, PrefixOf(b.config.Namespace).Expand(query), args, fields, each))
}

// Queues implements backend.Inspector.
func (b *Backend) Queues(ctx context.Context) (queues []string, err error) {
	var queue string
	err = b.query(ctx, "SELECT queue FROM {tasks} UNION SELECT queue FROM {dead}", nil, []any{&queue}, func() { queues = append(queues, queue) })
	return queues, err
}

// Stats implements backend.Inspector.
func (b *Backend) Stats(ctx context.Context, queue string, now time.Time) (stats backend.Stats, err error) {
	var first sql.NullInt64
	err = b.query(ctx, `SELECT
		(SELECT COUNT(*) FROM {tasks} WHERE queue = ? AND lease_until = 0),
		(SELECT COUNT(*) FROM {tasks} WHERE queue = ? AND lease_until > 0),
		(SELECT COUNT(*) FROM {dead} WHERE queue = ?),
		COUNT(*), MIN(due_at) FROM {tasks} WHERE queue = ? AND lease_until = 0 AND due_at <= ?`,
		[]any{queue, queue, queue, queue, now.UnixNano()},
		[]any{&stats.Pending, &stats.Running, &stats.Dead, &stats.Overdue, &first}, func() {})
	if first.Valid {
		stats.OldestOverdue = now.Sub(time.Unix(0, first.Int64))
	}
	return stats, err
}

func (b *Backend) find(ctx context.Context, queue, condition string, args ...any) (found []backend.Stored, err error) {
	var row Row
	var leaseUntil int64
	err = b.query(ctx, "SELECT "+ClaimColumns+", lease_until FROM {tasks} WHERE queue = ? AND "+condition,
		append([]any{queue}, args...), append(row.Fields(), &leaseUntil), func() {
			record, err := row.record(queue)
			found = append(found, backend.Stored{Record: record, Running: leaseUntil != 0, Err: err})
		})
	return found, err
}

// Get implements backend.Inspector.
func (b *Backend) Get(ctx context.Context, queue, id string) (backend.Stored, error) {
	found, err := b.find(ctx, queue, "id = ?", []byte(id))
	if err != nil || len(found) == 0 {
		return backend.Stored{}, cmp.Or(err, backend.ErrNotFound)
	}
	return found[0], nil
}

// List implements backend.Inspector.
func (b *Backend) List(ctx context.Context, queue string, after backend.Cursor, limit int) ([]backend.Stored, error) {
	due := int64(-1)
	if !after.At.IsZero() {
		due = after.At.UnixNano()
	}
	return b.find(ctx, queue, "lease_until = 0 AND due_at >= ? AND (due_at > ? OR id > ?) ORDER BY due_at, id LIMIT ?", due, due, []byte(after.ID), limit)
}

// ListDead implements backend.DeadKeeper. A key is a row's seq.
func (b *Backend) ListDead(ctx context.Context, queue, after string, limit int) (found []backend.DeadRecord, err error) {
	seq, err := strconv.ParseInt(cmp.Or(after, "0"), 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%w After: it did not come from ListDead", backend.ErrInvalid)
	}
	var row Row
	var diedAt int64
	var reason string
	err = b.query(ctx, "SELECT "+ClaimColumns+", seq, died_at, reason FROM {dead} WHERE queue = ? AND seq > ? ORDER BY seq LIMIT ?",
		[]any{queue, seq, limit}, append(row.Fields(), &seq, &diedAt, &reason), func() {
			record, err := row.record(queue)
			found = append(found, backend.DeadRecord{Record: record, Key: strconv.FormatInt(seq, 10), Reason: reason, DiedAt: time.UnixMilli(diedAt), Err: err})
		})
	return found, err
}

// Discard implements backend.DeadKeeper.
func (b *Backend) Discard(ctx context.Context, queue string, keys []string) error {
	args := []any{queue}
	for _, key := range keys {
		if seq, err := strconv.ParseInt(key, 10, 64); err == nil {
			args = append(args, seq)
		}
	}
	query := PrefixOf(b.config.Namespace).Expand("DELETE FROM {dead} WHERE queue = ? AND seq IN (0" + strings.Repeat(", ?", len(args)-1) + ")")
	return b.persist(ctx, "discard tasks", func() error { return b.store.Query(ctx, query, args, nil, nil) })
}
