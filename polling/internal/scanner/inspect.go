package scanner

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// These statements are rare and plain, so every dialect runs the same ones.

func (b *Backend) query(ctx context.Context, query string, args, fields []any, each func()) error {
	return b.describe("inspect tasks", b.store.Query(ctx, query, args, fields, each))
}

// Queues implements backend.Inspector.
func (b *Backend) Queues(ctx context.Context) (queues []string, err error) {
	var queue string
	err = b.query(ctx, "SELECT queue FROM {tasks} UNION SELECT queue FROM {dead}", nil, []any{&queue}, func() {
		if queue != PausedQueue && queue != RateQueue {
			queues = append(queues, queue)
		}
	})
	return queues, err
}

// A task whose lease has run out is pending, though only a worker can mark it so.
const (
	waiting = "{tasks} WHERE queue = ? AND lease_until = 0"
	lapsed  = "{tasks} WHERE queue = ? AND lease_until > 0 AND lease_until <= {now}"
	running = "{tasks} WHERE queue = ? AND lease_until > 0 AND lease_until > {now}"
)

// Stats implements backend.Inspector.
func (b *Backend) Stats(ctx context.Context, queue string, now time.Time) (stats backend.Stats, err error) {
	var firstDue, firstLapsed sql.NullInt64
	var lapses int
	err = b.query(ctx, `SELECT
		(SELECT COUNT(*) FROM `+waiting+`), (SELECT COUNT(*) FROM `+running+`), (SELECT COUNT(*) FROM {dead} WHERE queue = ?),
		(SELECT COUNT(*) FROM `+lapsed+`), (SELECT MIN(due_at) FROM `+lapsed+`),
		COUNT(*), MIN(due_at) FROM `+waiting+` AND due_at <= ?`,
		[]any{queue, queue, queue, queue, queue, queue, now.UnixNano()},
		[]any{&stats.Pending, &stats.Running, &stats.Dead, &lapses, &firstLapsed, &stats.Overdue, &firstDue}, func() {})
	stats.Pending, stats.Overdue = stats.Pending+lapses, stats.Overdue+lapses
	for _, first := range []sql.NullInt64{firstDue, firstLapsed} {
		if first.Valid {
			stats.OldestOverdue = max(stats.OldestOverdue, now.Sub(time.Unix(0, first.Int64)))
		}
	}
	return stats, err
}

// CountDue implements backend.DueCounter, in one pass over the index.
func (b *Backend) CountDue(ctx context.Context, queue string, times []time.Time) ([]int, error) {
	counts := make([]int, len(times))
	var args, fields []any
	for i, by := range times {
		args, fields = append(args, by.UnixNano()), append(fields, &counts[i])
	}
	columns := strings.Join(slices.Repeat([]string{"COUNT(CASE WHEN due_at <= ? THEN 1 END)"}, len(times)), ", ")
	err := b.query(ctx, "SELECT "+columns+" FROM (SELECT due_at FROM "+waiting+" UNION ALL SELECT due_at FROM "+lapsed+") pending",
		append(args, queue, queue), fields, func() {})
	return counts, err
}

// selectStored begins a query for find.
func (b *Backend) selectStored() string {
	return "SELECT " + ClaimColumns + ", lease_until, {now} AS now_at, " + b.store.ErrorColumn().read() + " FROM "
}

func (b *Backend) find(ctx context.Context, queue, query string, args ...any) (found []backend.Stored, err error) {
	var row Row
	var leaseUntil, now int64
	var lastError []byte
	err = b.query(ctx, query, args, append(row.Fields(), &leaseUntil, &now, &lastError), func() {
		record, err := row.record(queue)
		if leaseUntil > 0 && leaseUntil <= now {
			record.Attempt++ // as it will be when it is taken back
		}
		found = append(found, backend.Stored{Record: record, Running: leaseUntil > now, Err: err, LastError: decodeLastError(row, lastError)})
	})
	return found, err
}

// Get implements backend.Inspector.
func (b *Backend) Get(ctx context.Context, queue, id string) (backend.Stored, error) {
	found, err := b.find(ctx, queue, b.selectStored()+"{tasks} WHERE queue = ? AND id = ?", queue, []byte(id))
	if err != nil || len(found) == 0 {
		return backend.Stored{}, cmp.Or(err, backend.ErrNotFound)
	}
	return found[0], nil
}

// List implements backend.Inspector.
func (b *Backend) List(ctx context.Context, queue string, after backend.Cursor, limit int) ([]backend.Stored, error) {
	args := pageArgs(queue, after, limit)
	return b.find(ctx, queue, b.page(waiting)+" UNION ALL "+b.page(lapsed)+pageOrder, slices.Concat(args, args, []any{limit})...)
}

// ListRunning implements backend.RunningLister.
func (b *Backend) ListRunning(ctx context.Context, queue string, after backend.Cursor, limit int) ([]backend.Stored, error) {
	return b.find(ctx, queue, b.page(running)+pageOrder, append(pageArgs(queue, after, limit), limit)...)
}

const pageOrder = " ORDER BY due_at, id LIMIT ?"

// page returns a query for find, which takes pageArgs.
func (b *Backend) page(tasks string) string {
	return "SELECT * FROM (" + b.selectStored() + tasks + " AND due_at >= ? AND (due_at > ? OR id > ?)" + pageOrder + ") page"
}

func pageArgs(queue string, after backend.Cursor, limit int) []any {
	due := int64(-1)
	if !after.At.IsZero() {
		due = after.At.UnixNano()
	}
	return []any{queue, due, due, []byte(after.ID), limit}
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
	query := "DELETE FROM {dead} WHERE queue = ? AND seq IN (0" + strings.Repeat(", ?", len(args)-1) + ")"
	return b.untilUncontended(ctx, "discard tasks", func() error { return b.store.Query(ctx, query, args, nil, nil) })
}
