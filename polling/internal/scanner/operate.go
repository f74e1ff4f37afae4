package scanner

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// Ping implements backend.Pinger.
func (b *Backend) Ping(ctx context.Context) error {
	return b.describe("ping", b.store.Query(ctx, "SELECT 1", nil, []any{new(int)}, func() {}))
}

// Reschedule implements backend.Rescheduler.
func (b *Backend) Reschedule(ctx context.Context, queue, id string, at time.Time) error {
	var running bool
	err := b.tryLock(ctx, "reschedule a task", func() (err error) {
		running, err = b.store.Reschedule(ctx, queue, []byte(id), at.UnixNano())
		return err
	})
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return backend.ErrNotFound
	case err != nil:
		return err
	case running:
		return backend.ErrRunning
	}
	b.announce(queue, at)
	return nil
}

// Rescheduling returns the assignments that make a row pending at due, an expression
// that they use twice. A lease that has run out costs an attempt, as in Reclaim. No
// column is read once it has been assigned, since MySQL would give the new value.
func Rescheduling(column ErrorColumn, due string) string {
	return column.Assign("NULL") + `due_at = ` + due + `,
		first_at = CASE WHEN attempt = 1 AND lease_until = 0 THEN ` + due + ` ELSE first_at END,
		attempt = CASE WHEN lease_until = 0 THEN attempt ELSE attempt + 1 END, token = 0, lease_until = 0`
}
