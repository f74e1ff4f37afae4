package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"

	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

type store struct {
	writer, reader *sql.DB          // the same, if they are the caller's
	reserve        *scanner.Reserve // nil unless they are
	config         polling.Config
	prefix         scanner.Prefix
	expand         func(string) string
	prepared       [statementCount]*sql.Stmt

	// What is tarry's to do, and not the caller's pool's or URL's.
	setsJournal, setsSync bool

	// These are found as the store starts.
	exists      bool
	home        home
	errorColumn scanner.ErrorColumn
	queries     [statementCount]string

	writing     chan struct{} // a lock that a context can give up on
	durability  durability
	checkpoints checkpointer
}

func newStore(writer, reader *sql.DB, config polling.Config) *store {
	prefix := scanner.PrefixOf(config.Namespace)
	return &store{
		writer: writer, reader: reader, config: config, prefix: prefix,
		expand:  scanner.Expander(prefix, config.Lease, serverNow),
		writing: make(chan struct{}, 1),
	}
}

func (s *store) Reserve() *scanner.Reserve { return s.reserve }

func (s *store) owned() bool { return s.reserve == nil }

func (s *store) Put(ctx context.Context, rows []scanner.Row, mode scanner.Mode) (kept []int, err error) {
	err = s.transact(ctx, synced, func(ctx context.Context, tx *sql.Tx) error {
		kept, err = putRows(ctx, tx.StmtContext(ctx, s.prepared[putters[mode]]), rows)
		return err
	})
	return kept, err
}

func putRows(ctx context.Context, put *sql.Stmt, rows []scanner.Row) (kept []int, err error) {
	for i, r := range rows {
		n, err := scanner.Affected(put.ExecContext(ctx, r.Queue, r.ID, r.Due, r.First, r.Attempt, r.Headers, r.Payload))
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

func (s *store) Reschedule(ctx context.Context, queue string, id []byte, due int64) (running bool, err error) {
	err = s.transact(ctx, synced, func(ctx context.Context, tx *sql.Tx) error {
		n, err := scanner.Affected(tx.StmtContext(ctx, s.prepared[rescheduleRow]).ExecContext(ctx, queue, id, due))
		if err != nil || n > 0 {
			return err
		}
		return scanner.QueryRow(ctx, tx, s.expand("SELECT TRUE FROM {tasks} WHERE queue = ? AND id = ?"), []any{queue, id}, &running)
	})
	return running, err
}

func (s *store) Scan(ctx context.Context, queue string, after int64) (outlook scanner.Outlook, err error) {
	var next string
	scan := func(ctx context.Context, db scanner.DB) error {
		return s.run(ctx, db, scanQueue, []any{queue, after, []byte(queue)}, append(outlook.Fields(), &next), func() {})
	}
	if s.owned() {
		err = scan(context.WithoutCancel(ctx), s.reader)
	} else {
		err = s.reserve.Use(ctx, func(conn *sql.Conn) error { return scan(ctx, conn) })
	}
	if err == nil {
		err = json.Unmarshal([]byte(next), &outlook.Next)
	}
	return outlook, err
}

// Claim has no use for From, since a row leaves the index at once.
func (s *store) Claim(ctx context.Context, queue string, c scanner.Claim) ([]scanner.Row, error) {
	return scanner.ReadRows(s.returning(ctx, claimRows, queue, c.To, c.Token, c.Limit))
}

func (s *store) Ending(ctx context.Context, queue string, within int64) ([]scanner.Lease, error) {
	return scanner.ReadLeases(s.returning(ctx, endingLeases, queue, within, scanner.MaxEnding))
}

func (s *store) Book(ctx context.Context, queue string, b scanner.Booking) (first int64, err error) {
	err = s.returning(ctx, bookSlots, []byte(queue), b.From, b.Span, b.Interval, b.Latest)([]any{&first}, func() {})
	return first, err
}

// returning makes a query of a worker's write that returns rows.
func (s *store) returning(ctx context.Context, which statement, args ...any) func(fields []any, each func()) error {
	return func(fields []any, each func()) error {
		return s.write(ctx, unsynced, func(ctx context.Context, db scanner.DB) error { return s.run(ctx, db, which, args, fields, each) })
	}
}

var settlers = map[scanner.Kind][]statement{
	scanner.Remove:   {removeClaimed},
	scanner.Withdraw: {removeClaimed},
	scanner.Requeue:  {requeueClaimed},
	scanner.MarkDead: {copyToDead, removeClaimed},
	scanner.Extend:   {extendClaimed},
	scanner.Reclaim:  {reclaimClaimed},
}

func (s *store) Settle(ctx context.Context, queue string, kind scanner.Kind, changes []scanner.Change) (map[int]scanner.Miss, error) {
	if len(changes) == 0 {
		changes = []scanner.Change{{Token: -1}} // it matches no row, and fails on a read-only file
	}
	misses := map[int]scanner.Miss{}
	return misses, s.transact(ctx, unsynced, func(ctx context.Context, tx *sql.Tx) error {
		for _, which := range settlers[kind] {
			stmt := tx.StmtContext(ctx, s.prepared[which])
			for i, c := range changes {
				n, err := scanner.Affected(stmt.ExecContext(ctx, s.argsOf(which, queue, c)...))
				if err != nil {
					return err
				}
				if n == 0 {
					misses[i] = scanner.Stale
				}
			}
		}
		return nil
	})
}

func (s *store) argsOf(which statement, queue string, c scanner.Change) []any {
	switch which {
	case requeueClaimed:
		if s.errorColumn {
			return []any{queue, c.ID, c.Token, c.Due, c.First, c.Attempt, c.LastError}
		}
		return []any{queue, c.ID, c.Token, c.Due, c.First, c.Attempt}
	case copyToDead:
		return []any{queue, c.ID, c.Token, c.Reason}
	}
	return []any{queue, c.ID, c.Token}
}

func (s *store) Query(ctx context.Context, query string, args, fields []any, each func()) error {
	query = s.expand(query)
	if len(fields) > 0 {
		return scanner.Query(ctx, s.reader, query, args, fields, each)
	}
	return s.write(ctx, synced, func(ctx context.Context, db scanner.DB) error { return scanner.Query(ctx, db, query, args, nil, nil) })
}

func (s *store) Exists() bool { return s.exists }

func (s *store) ErrorColumn() scanner.ErrorColumn { return s.errorColumn }

func (s *store) Close() error {
	s.checkpoints.running.Wait()
	err := closeAll(s.prepared[:])
	if s.owned() {
		return errors.Join(err, s.reader.Close(), s.writer.Close())
	}
	return errors.Join(err, s.reserve.Close())
}
