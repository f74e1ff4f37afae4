package mysql

import (
	"context"
	"database/sql"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

const (
	insert     = "INSERT INTO {tasks} (queue, id, due_at, first_at, attempt, headers, payload) VALUES "
	rowValues  = "(?,?,?,?,?,?,?)"
	deleteByID = "DELETE FROM {tasks} WHERE queue = ? AND id = ?"
)

func appendRow(args []any, r scanner.Row) []any {
	return append(args, []byte(r.Queue), r.ID, r.Due, r.First, r.Attempt, r.Headers, r.Payload)
}

func (s *store) Put(ctx context.Context, rows []scanner.Row, keep bool) (kept []int, err error) {
	if !keep {
		return nil, s.upsert(ctx, s.db, rows)
	}
	err = s.transact(ctx, func(tx *sql.Tx) error {
		kept, err = txWriter{s, tx}.Put(ctx, rows, keep)
		return err
	})
	return kept, err
}

func (s *store) upsert(ctx context.Context, q scanner.Querier, rows []scanner.Row) error {
	args := make([]any, 0, 7*len(rows))
	for _, r := range rows {
		args = appendRow(args, r)
	}
	_, err := s.exec(ctx, q, insert+repeat(rowValues, len(rows))+` ON DUPLICATE KEY UPDATE
		due_at = VALUES(due_at), first_at = VALUES(first_at), attempt = VALUES(attempt),
		headers = VALUES(headers), payload = VALUES(payload), lease_until = 0, token = 0`, args...)
	return err
}

func (s *store) Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error) {
	// The usual case, a pending task, needs no transaction.
	if n, err := s.exec(ctx, s.db, deleteByID+" AND lease_until = 0", []byte(queue), id); err != nil || n > 0 {
		return 0, err
	}
	err = s.transact(ctx, func(tx *sql.Tx) error {
		leaseUntil, err = txWriter{s, tx}.Delete(ctx, queue, id)
		return err
	})
	return leaseUntil, err
}

func (s *store) InTx(tx any) (scanner.Writer, error) {
	sqlTx, err := scanner.SQLTx(tx)
	if err != nil {
		return nil, err
	}
	return txWriter{s, sqlTx}, nil
}

func (s *store) Transact(ctx context.Context, f func(tx any) error) error {
	return s.transact(ctx, func(tx *sql.Tx) error { return f(tx) })
}

type txWriter struct {
	store *store
	tx    *sql.Tx
}

// Put tells a kept row by its duplicate key, since counts of affected rows
// depend on the pool's clientFoundRows.
func (w txWriter) Put(ctx context.Context, rows []scanner.Row, keep bool) (kept []int, err error) {
	if !keep {
		return nil, w.store.upsert(ctx, w.tx, rows)
	}
	for i, r := range rows {
		_, err := w.store.exec(ctx, w.tx, insert+rowValues, appendRow(nil, r)...)
		if errorNumber(err) == errDuplicateKey {
			var running int64
			running, err = w.store.exec(ctx, w.tx, deleteByID+" AND lease_until <> 0", []byte(r.Queue), r.ID)
			if running > 0 {
				err = w.store.upsert(ctx, w.tx, rows[i:i+1])
			} else {
				kept = append(kept, i)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return kept, nil
}

func (w txWriter) Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error) {
	err = w.tx.QueryRowContext(ctx, w.store.expand("SELECT lease_until FROM {tasks} WHERE queue = ? AND id = ? FOR UPDATE"),
		[]byte(queue), id).Scan(&leaseUntil)
	if err == nil {
		_, err = w.store.exec(ctx, w.tx, deleteByID, []byte(queue), id)
	}
	return leaseUntil, err
}
