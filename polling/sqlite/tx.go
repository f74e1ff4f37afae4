package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A transaction is what tarry calls of a *sql.Tx.
type transaction interface {
	scanner.Querier
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

func (s *store) InTx(tx any) (scanner.TxWriter, error) {
	t, ok := tx.(transaction)
	if !ok {
		return nil, scanner.NotATx(tx, "a *sql.Tx")
	}
	return &txWriter{store: s, tx: t}, nil
}

func (s *store) Transact(ctx context.Context, f func(tx any) error) error {
	return s.transact(ctx, synced, func(_ context.Context, tx *sql.Tx) error { return f(tx) })
}

// A home is the files that a connection has open, and the copy of SQLite that it uses.
type home struct {
	files   map[string]string // by schema name
	library string
}

// homeOf reads no table, so it starts no snapshot that a later write could find stale.
func homeOf(ctx context.Context, q scanner.Querier) (h home, err error) {
	var position int
	var schema, file, option string
	h.files = map[string]string{}
	if err := scanner.Query(ctx, q, "PRAGMA database_list", nil, []any{&position, &schema, &file}, func() { h.files[schema] = file }); err != nil {
		return h, err
	}
	if err := scanner.QueryRow(ctx, q, "SELECT sqlite_source_id()", nil, &h.library); err != nil {
		return h, err
	}
	err = scanner.Query(ctx, q, "PRAGMA compile_options", nil, []any{&option}, func() { h.library += " " + option })
	return h, err
}

func isSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return a == b || firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// A txWriter prepares its own statements, since its transaction may come from
// any pool on the file. It never interrupts one: SQLite would roll back the
// caller's whole transaction, and run their next statements outside it.
type txWriter struct {
	store *store
	tx    transaction

	// prefix is set by Verify. It names the schema, since the file may be attached.
	prefix atomic.Pointer[scanner.Prefix]
}

func (w *txWriter) Verify(ctx context.Context) error {
	theirs, err := homeOf(context.WithoutCancel(ctx), w.tx)
	if err != nil {
		return err
	}
	own := w.store.home
	if theirs.library != own.library {
		return fmt.Errorf("%w tx: it is from another SQLite driver than the scheduler; %s", backend.ErrInvalid, twoDrivers)
	}
	for schema, file := range theirs.files {
		if schema != "temp" && isSameFile(file, own.files["main"]) {
			w.prefix.Store(new(w.store.prefix.In(`"` + strings.ReplaceAll(schema, `"`, `""`) + `"`)))
			return nil
		}
	}
	return fmt.Errorf("%w tx: it is on another database (%s) than the scheduler (%s)", backend.ErrInvalid, theirs.files["main"], own.files["main"])
}

func (w *txWriter) Put(ctx context.Context, rows []scanner.Row, mode scanner.Mode) ([]int, error) {
	put, err := w.tx.PrepareContext(ctx, w.prefix.Load().Expand(w.store.queries[putters[mode]]))
	if err != nil {
		return nil, err
	}
	defer put.Close()
	return putRows(context.WithoutCancel(ctx), put, rows)
}

func (w *txWriter) Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error) {
	err = scanner.QueryRow(context.WithoutCancel(ctx), w.tx, w.prefix.Load().Expand(w.store.queries[deleteRow]), []any{queue, id}, &leaseUntil)
	return leaseUntil, err
}
