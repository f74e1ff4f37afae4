package sqlite

import (
	"context"
	"database/sql"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

func (s *store) InTx(tx any) (scanner.Writer, error) {
	sqlTx, err := scanner.SQLTx(tx)
	if err != nil {
		return nil, err
	}
	return txWriter{store: s, tx: sqlTx}, nil
}

func (s *store) Transact(ctx context.Context, f func(tx any) error) error {
	return s.transact(ctx, synced, func(_ context.Context, tx *sql.Tx) error { return f(tx) })
}

// A txWriter prepares its own statements, since its transaction may come from
// any pool on the file. It never interrupts one: SQLite would roll back the
// caller's whole transaction, and run their next statements outside it.
type txWriter struct {
	store *store
	tx    *sql.Tx
}

func (w txWriter) Put(ctx context.Context, rows []scanner.Row, keep bool) ([]int, error) {
	put, err := w.tx.PrepareContext(ctx, w.store.query(putRow))
	if err != nil {
		return nil, err
	}
	defer put.Close()
	return putRows(context.WithoutCancel(ctx), put, rows, keep)
}

func (w txWriter) Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error) {
	err = w.tx.QueryRowContext(context.WithoutCancel(ctx), w.store.query(deleteRow), queue, id).Scan(&leaseUntil)
	return leaseUntil, err
}
