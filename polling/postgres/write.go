package postgres

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A writer stores and deletes tasks through the pool or a transaction.
type writer struct {
	db  querier
	sql statements
}

func (w writer) Put(ctx context.Context, rows []scanner.Row, keep bool) (kept []int, err error) {
	type row = scanner.Row
	args := []any{
		column(rows, func(r row) string { return r.Queue }),
		column(rows, func(r row) []byte { return r.ID }),
		column(rows, func(r row) int64 { return r.Due }),
		column(rows, func(r row) int64 { return r.First }),
		column(rows, func(r row) int64 { return r.Attempt }),
		column(rows, func(r row) []byte { return r.Headers }),
		column(rows, func(r row) []byte { return r.Payload }),
	}
	if !keep {
		return nil, w.db.query(ctx, w.sql.put, args, nil, nil)
	}
	var queue string
	var id []byte
	stored := map[[2]string]bool{}
	err = w.db.query(ctx, w.sql.putOrKeep, args, []any{&queue, &id}, func() { stored[[2]string{queue, string(id)}] = true })
	if err != nil {
		return nil, err
	}
	for i, r := range rows {
		if !stored[[2]string{r.Queue, string(r.ID)}] {
			kept = append(kept, i)
		}
	}
	return kept, nil
}

func (w writer) Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error) {
	found := false
	err = w.db.query(ctx, w.sql.delete, []any{queue, id}, []any{&leaseUntil}, func() { found = true })
	if err == nil && !found {
		err = sql.ErrNoRows
	}
	return leaseUntil, err
}

func (s *store) InTx(tx any) (scanner.Writer, error) {
	w := txWriter{writer: s.writer, store: s}
	if pgxTx, ok := tx.(pgx.Tx); ok {
		w.db = pgxQuerier{pgxTx}
	} else if sqlTx, _ := tx.(*sql.Tx); sqlTx != nil {
		w.db = sqlQuerier{sqlTx}
	} else {
		return nil, fmt.Errorf("%w tx: got %T, and need a pgx.Tx or *sql.Tx that is not nil", backend.ErrInvalid, tx)
	}
	return w, nil
}

func (s *store) Transact(ctx context.Context, f func(tx any) error) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error { return f(tx) })
}

// A txWriter notifies inside the transaction, since only the server knows when
// that commits.
type txWriter struct {
	writer
	store *store
}

func (w txWriter) Put(ctx context.Context, rows []scanner.Row, keep bool) ([]int, error) {
	kept, err := w.writer.Put(ctx, rows, keep)
	if err != nil {
		return nil, err
	}
	var notices []notice
	for _, r := range rows {
		if n := (notice{r.Queue, r.Due}); w.store.isUrgent(n) {
			notices = append(notices, n)
		}
	}
	if len(notices) == 0 {
		return kept, nil
	}
	return kept, w.db.query(ctx, notifyQuery, w.store.notifyArgs(notices), nil, nil)
}
