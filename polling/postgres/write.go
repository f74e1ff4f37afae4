package postgres

import (
	"context"
	"database/sql"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A writer stores and deletes tasks through the pool or a transaction.
type writer struct {
	db  querier
	sql statements
}

func (w writer) Put(ctx context.Context, rows []scanner.Row, mode scanner.Mode) (kept []int, err error) {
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
	if !mode.Keeps() {
		return nil, w.db.query(ctx, w.sql.put[mode], args, nil, nil)
	}
	var queue string
	var id []byte
	stored := map[[2]string]bool{}
	err = w.db.query(ctx, w.sql.put[mode], args, []any{&queue, &id}, func() { stored[[2]string{queue, string(id)}] = true })
	if err != nil {
		return nil, err
	}
	return scanner.Kept(rows, stored), nil
}

func (w writer) Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error) {
	found := false
	err = w.db.query(ctx, w.sql.delete, []any{queue, id}, []any{&leaseUntil}, func() { found = true })
	if err == nil && !found {
		err = sql.ErrNoRows
	}
	return leaseUntil, err
}
