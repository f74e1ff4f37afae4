package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"time"

	"github.com/tarry-go/tarry/backend/alarm"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

const (
	// watchPeriod bounds how soon a commit from another connection is noticed. A
	// look reads only the WAL's index, which is shared memory.
	watchPeriod = 10 * time.Millisecond
	// looksPerWrite follow a write to the WAL, since its commit shows only once the disk has it.
	// In case the disk is slow, more follow at ever longer gaps.
	looksPerWrite = 25
)

// Watch nudges the workers whenever another connection has committed. It keeps to
// one connection, because data_version counts for each on its own.
func (s *store) Watch(ctx context.Context, alarms *alarm.Registry) error {
	if s.owned() {
		return scanner.Borrow(ctx, s.reader, func(conn *sql.Conn) error {
			return s.watch(ctx, alarms, func(_ context.Context, look func(*sql.Conn) error) error { return look(conn) })
		})
	}
	if !s.reserve.CanKeep() {
		return nil
	}
	return s.watch(ctx, alarms, s.reserve.Use)
}

func (s *store) watch(ctx context.Context, alarms *alarm.Registry, use func(context.Context, func(*sql.Conn) error) error) error {
	var version int64
	quick := context.WithoutCancel(ctx)
	look := func(conn *sql.Conn) error { return conn.QueryRowContext(quick, "PRAGMA data_version").Scan(&version) }
	seen := int64(-1)
	lookAndNudge := func() error {
		err := use(ctx, look)
		if err != nil && s.Classify(err) != scanner.Contended {
			return err
		}
		if err == nil && version != seen {
			seen = version
			alarms.Nudge()
		}
		return nil
	}
	if err := lookAndNudge(); err != nil { // it opens the WAL
		return err
	}
	awaitWrite, stop := watchWrites(ctx, s.home.files["main"]+"-wal")
	defer stop()
	for {
		for range looksPerWrite {
			if err := cmp.Or(retry.Sleep(ctx, watchPeriod), lookAndNudge()); err != nil {
				return err
			}
		}
		for gap := 2 * watchPeriod; !awaitWrite(gap); gap = min(2*gap, time.Hour) {
			if err := lookAndNudge(); err != nil {
				return err
			}
		}
	}
}
