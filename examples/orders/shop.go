package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	_ "modernc.org/sqlite"

	"github.com/tarry-go/tarry"
)

const (
	remindQueue = "example.remind"
	closeQueue  = "example.close-order"
	reportQueue = "example.report"
	reportID    = "nightly"
)

// A shop reminds customers to pay, and closes orders that are not paid in time. Its
// table is the truth, and a task only says when to look at it. So the shop is right
// on any backend, even if a cancel comes too late or a task runs twice.
type shop struct {
	db        *sql.DB
	scheduler tarry.Scheduler
}

func openShop(ctx context.Context, scheduler tarry.Scheduler) (*shop, error) {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1) // each connection would have a database of its own
	_, err = db.ExecContext(ctx, `CREATE TABLE orders (id TEXT PRIMARY KEY, status TEXT, deadline INTEGER, reminded BOOLEAN)`)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &shop{db: db, scheduler: scheduler}, nil
}

func (s *shop) place(ctx context.Context, id string, window time.Duration) error {
	deadline := time.Now().Add(window)
	if _, err := s.db.ExecContext(ctx, `INSERT INTO orders VALUES (?, 'unpaid', ?, FALSE)`, id, deadline.UnixNano()); err != nil {
		return err
	}
	_, err := s.scheduler.ScheduleBatch(ctx, []tarry.Task{
		{Queue: remindQueue, ID: id, Delay: window / 2},
		{Queue: closeQueue, ID: id, At: deadline},
	})
	return err
}

// extend moves an unpaid order's deadline. Scheduling the same ID replaces the
// old task where the backend can; elsewhere the old one finds nothing to do.
func (s *shop) extend(ctx context.Context, id string, window time.Duration) (extended bool, err error) {
	deadline := time.Now().Add(window)
	extended, err = s.update(ctx, `UPDATE orders SET deadline = ? WHERE id = ? AND status = 'unpaid'`, deadline.UnixNano(), id)
	if extended {
		_, err = s.scheduler.Schedule(ctx, tarry.Task{Queue: closeQueue, ID: id, At: deadline})
	}
	return extended, err
}

// pay marks an order paid. Cancelling its tasks only saves work.
func (s *shop) pay(ctx context.Context, id string) (paid bool, err error) {
	paid, err = s.update(ctx, `UPDATE orders SET status = 'paid' WHERE id = ? AND status = 'unpaid'`, id)
	if !paid {
		return false, err
	}
	return true, errors.Join(s.cancel(ctx, remindQueue, id), s.cancel(ctx, closeQueue, id))
}

func (s *shop) cancel(ctx context.Context, queue, id string) error {
	err := s.scheduler.Cancel(ctx, queue, id)
	if errors.Is(err, tarry.ErrRunning) || errors.Is(err, tarry.ErrNotFound) || errors.Is(err, tarry.ErrUnsupported) {
		return nil // the work cannot be saved, and is harmless
	}
	return err
}

// remindIfUnpaid reminds a customer once at most.
func (s *shop) remindIfUnpaid(ctx context.Context, id string) (reminded bool, err error) {
	return s.update(ctx, `UPDATE orders SET reminded = TRUE WHERE id = ? AND status = 'unpaid' AND NOT reminded`, id)
}

// closeIfDue closes an order only if it is still unpaid and past its deadline.
func (s *shop) closeIfDue(ctx context.Context, id string) (closed bool, err error) {
	return s.update(ctx, `UPDATE orders SET status = 'closed' WHERE id = ? AND status = 'unpaid' AND deadline <= ?`,
		id, time.Now().UnixNano())
}

func (s *shop) count(ctx context.Context) (paid, closed int, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT COUNT(*) FILTER (WHERE status = 'paid'), COUNT(*) FILTER (WHERE status = 'closed') FROM orders`).Scan(&paid, &closed)
	return paid, closed, err
}

func (s *shop) update(ctx context.Context, query string, args ...any) (changed bool, err error) {
	result, err := s.db.ExecContext(ctx, query, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}
