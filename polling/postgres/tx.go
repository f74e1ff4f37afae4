package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// serverPlace tells one running server's database from any other. The start time
// is a number, so that no session's time zone or date style changes it.
const serverPlace = "current_database() || ', started at ' || extract(epoch FROM pg_postmaster_start_time())"

func (s *store) askPlace(ctx context.Context) (place string, err error) {
	err = s.upkeep.queryWriter(ctx, "SELECT "+serverPlace+", "+isWritable, nil, []any{&place})
	return place, err
}

func (s *store) InTx(tx any) (scanner.TxWriter, error) {
	w := txWriter{writer: s.writer, store: s}
	switch tx := tx.(type) {
	case pgxConn:
		w.db = pgxQuerier{tx}
	case scanner.Querier:
		w.db = sqlQuerier{tx}
	default:
		return nil, scanner.NotATx(tx, "a pgx.Tx, a *sql.Tx")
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

// Verify need not look at the search path, since statements name their schema.
func (w txWriter) Verify(ctx context.Context) error {
	var place string
	if err := w.db.query(ctx, "SELECT "+serverPlace, nil, []any{&place}, func() {}); err != nil {
		return err
	}
	return w.store.home.Check(ctx, place)
}

func (w txWriter) Put(ctx context.Context, rows []scanner.Row, mode scanner.Mode) ([]int, error) {
	kept, err := w.writer.Put(ctx, rows, mode)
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
