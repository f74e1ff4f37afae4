package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/tarry-go/tarry/polling"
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

type store struct {
	writer, reader *sql.DB
	config         polling.Config
	prefix         scanner.Prefix
	prepared       [statementCount]*sql.Stmt

	// What is tarry's to do, and not the caller's pool's or URL's.
	owned, setsJournal, setsSync bool

	writing     chan struct{} // a lock that a context can give up on
	durability  durability
	checkpoints checkpointer
}

func newStore(writer, reader *sql.DB, config polling.Config) *store {
	return &store{
		writer: writer, reader: reader, config: config,
		prefix:  scanner.PrefixOf(config.Namespace),
		writing: make(chan struct{}, 1),
	}
}

// write runs f as this process's one writer. f's context cannot end: the work
// is local and short, and an interruptible call costs the driver a goroutine.
func (s *store) write(ctx context.Context, d durability, f func(context.Context) error) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !s.owned {
		return f(ctx) // the caller's pool may keep it waiting
	}
	ctx = context.WithoutCancel(ctx)
	if s.setsSync && s.setsJournal && s.durability != d {
		// Should the pool replace the connection, the new one starts as synced.
		if _, err := s.writer.ExecContext(ctx, string(d)); err != nil {
			return err
		}
		s.durability = d
	}
	defer s.checkpoints.noteWrite(ctx, s.reader)
	return f(ctx)
}

func (s *store) transact(ctx context.Context, d durability, f func(context.Context, *sql.Tx) error) error {
	return s.write(ctx, d, func(ctx context.Context) error {
		return scanner.Transact(ctx, s.writer, nil, func(tx *sql.Tx) error { return f(ctx, tx) })
	})
}

func (s *store) Put(ctx context.Context, rows []scanner.Row, keep bool) (kept []int, err error) {
	err = s.transact(ctx, synced, func(ctx context.Context, tx *sql.Tx) error {
		kept, err = putRows(ctx, tx.StmtContext(ctx, s.prepared[putRow]), rows, keep)
		return err
	})
	return kept, err
}

func putRows(ctx context.Context, put *sql.Stmt, rows []scanner.Row, keep bool) (kept []int, err error) {
	for i, r := range rows {
		n, err := scanner.Affected(put.ExecContext(ctx, r.Queue, r.ID, r.Due, r.First, r.Attempt, r.Headers, r.Payload, keep))
		if err != nil {
			return nil, err
		}
		if n == 0 {
			kept = append(kept, i)
		}
	}
	return kept, nil
}

func (s *store) Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error) {
	// Alone, the statement would commit as it closed, and hide a failure.
	err = s.transact(ctx, synced, func(ctx context.Context, tx *sql.Tx) error {
		return tx.StmtContext(ctx, s.prepared[deleteRow]).QueryRowContext(ctx, queue, id).Scan(&leaseUntil)
	})
	return leaseUntil, err
}

func (s *store) Scan(ctx context.Context, queue string, after int64) (outlook scanner.Outlook, err error) {
	if s.owned {
		ctx = context.WithoutCancel(ctx)
	}
	err = s.prepared[scanQueue].QueryRowContext(ctx, queue, after).Scan(outlook.Fields()...)
	return outlook, err
}

func (s *store) Claim(ctx context.Context, queue string, now, token int64, limit int) (rows []scanner.Row, err error) {
	err = s.write(ctx, unsynced, func(ctx context.Context) error {
		rows, err = scanner.ReadRows(s.prepared[claimRows].QueryContext(ctx, queue, now, token, limit))
		return err
	})
	return rows, err
}

func (s *store) Reclaim(ctx context.Context, queue string) (n int64, err error) {
	err = s.write(ctx, unsynced, func(ctx context.Context) error {
		n, err = scanner.Affected(s.prepared[reclaimRows].ExecContext(ctx, queue))
		return err
	})
	return n, err
}

func (s *store) Settle(ctx context.Context, queue string, kind scanner.Kind, changes []scanner.Change) error {
	return s.transact(ctx, unsynced, func(ctx context.Context, tx *sql.Tx) error {
		each := func(which statement, more func(scanner.Change) []any) error {
			stmt := tx.StmtContext(ctx, s.prepared[which])
			for _, c := range changes {
				if _, err := stmt.ExecContext(ctx, append([]any{queue, c.ID, c.Token}, more(c)...)...); err != nil {
					return err
				}
			}
			return nil
		}
		nothing := func(scanner.Change) []any { return nil }
		switch kind {
		case scanner.Requeue:
			return each(requeueClaimed, func(c scanner.Change) []any { return []any{c.Due, c.Attempt} })
		case scanner.Extend:
			return each(extendClaimed, nothing)
		case scanner.Bury:
			if err := each(buryClaimed, func(c scanner.Change) []any { return []any{c.Reason} }); err != nil {
				return err
			}
		}
		return each(removeClaimed, nothing)
	})
}

func (s *store) Query(ctx context.Context, query string, args, fields []any, each func()) error {
	if len(fields) > 0 {
		return scanner.Query(ctx, s.reader, query, args, fields, each)
	}
	return s.write(ctx, synced, func(ctx context.Context) error { return scanner.Query(ctx, s.writer, query, args, nil, nil) })
}

func (s *store) Close() error {
	s.checkpoints.running.Wait()
	err := closeAll(s.prepared[:])
	if s.owned {
		err = errors.Join(err, s.reader.Close(), s.writer.Close())
	}
	return err
}
