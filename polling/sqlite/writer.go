package sqlite

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A durability is the PRAGMA that a write runs under.
type durability string

const (
	// synced is for what a caller is told is stored.
	synced durability = "PRAGMA synchronous = FULL"
	// unsynced is for a worker's own writes. Losing the last of those to a
	// power cut can only repeat a task, and a sync would make each one late.
	unsynced durability = "PRAGMA synchronous = NORMAL"
)

type writeFunc func(context.Context, scanner.DB) error

// write runs f as the store's one writer. f's context cannot end: the work is
// local and short, and an interruptible call costs the driver a goroutine.
func (s *store) write(ctx context.Context, d durability, f writeFunc) error {
	if s.owned() {
		return s.inTurn(ctx, func(ctx context.Context) error { return s.writeOwn(ctx, d, f) })
	}
	// The connection comes first, so that no turn is spent waiting for the pool.
	use := func(conn *sql.Conn) error {
		return s.inTurn(ctx, func(ctx context.Context) error { return writeShared(ctx, conn, d, f) })
	}
	if d == unsynced {
		return s.reserve.Use(ctx, use)
	}
	return scanner.Borrow(ctx, s.writer, use)
}

func (s *store) transact(ctx context.Context, d durability, f func(context.Context, *sql.Tx) error) error {
	return s.write(ctx, d, func(ctx context.Context, db scanner.DB) error {
		return scanner.Transact(ctx, db, nil, func(tx *sql.Tx) error { return f(ctx, tx) })
	})
}

func (s *store) inTurn(ctx context.Context, f func(context.Context) error) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
		return f(context.WithoutCancel(ctx))
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *store) writeOwn(ctx context.Context, d durability, f writeFunc) error {
	if s.setsSync && s.setsJournal && s.durability != d {
		// Should the pool replace the connection, the new one starts as synced.
		if _, err := s.writer.ExecContext(ctx, string(d)); err != nil {
			return err
		}
		s.durability = d
	}
	defer s.checkpoints.noteWrite(ctx, s.reader)
	return f(ctx, s.writer)
}

// writeShared gives a connection of the caller's the settings of tarry's own, and
// then its own back. It never lowers the caller's durability.
func writeShared(ctx context.Context, conn *sql.Conn, d durability, f writeFunc) error {
	const full = 2
	var sync, busyTimeout int
	if err := scanner.QueryRow(ctx, conn, "PRAGMA busy_timeout", nil, &busyTimeout); err != nil {
		return err
	}
	if err := scanner.QueryRow(ctx, conn, "PRAGMA synchronous", nil, &sync); err != nil {
		return err
	}
	apply, undo := []string{"PRAGMA busy_timeout = 0"}, []string{fmt.Sprint("PRAGMA busy_timeout = ", busyTimeout)}
	if d == synced && sync < full {
		apply, undo = append(apply, string(synced)), append(undo, fmt.Sprint("PRAGMA synchronous = ", sync))
	}
	defer func() {
		if scanner.ExecAll(ctx, conn, undo) != nil {
			scanner.Discard(conn)
		}
	}()
	if err := scanner.ExecAll(ctx, conn, apply); err != nil {
		return err
	}
	return f(ctx, conn)
}
