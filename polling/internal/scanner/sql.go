package scanner

import (
	"cmp"
	"context"
	"database/sql"
)

// A Querier is a *sql.DB, *sql.Conn or *sql.Tx, or what a library makes of one.
type Querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// A DB is a *sql.DB or a *sql.Conn.
type DB interface {
	Querier
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

// Transact runs f in a transaction, which it commits if f succeeds.
func Transact(ctx context.Context, db DB, opts *sql.TxOptions, f func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, opts)
	if err != nil {
		return err
	}
	if err := f(tx); err != nil {
		_ = tx.Rollback() // f's error says more
		return err
	}
	return tx.Commit()
}

// ExecAll runs statements in order, and stops at the first that fails.
func ExecAll(ctx context.Context, q Querier, statements []string) error {
	for _, statement := range statements {
		if _, err := q.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// A Result is the rows of either database/sql or pgx.
type Result interface {
	Next() bool
	Scan(fields ...any) error
	Err() error
}

// ReadAll scans each row into fields, and then calls each. With no fields it
// passes over the rows.
func ReadAll(rows Result, fields []any, each func()) error {
	for rows.Next() {
		if len(fields) == 0 {
			continue
		}
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		each()
	}
	return rows.Err()
}

// Query is Store.Query for database/sql.
func Query(ctx context.Context, q Querier, query string, args, fields []any, each func()) error {
	if len(fields) == 0 {
		_, err := q.ExecContext(ctx, query, args...)
		return err
	}
	result, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer result.Close()
	return ReadAll(result, fields, each)
}

// QueryRow reads a result that has one row, or answers sql.ErrNoRows.
func QueryRow(ctx context.Context, q Querier, query string, args []any, fields ...any) error {
	missing := sql.ErrNoRows
	err := Query(ctx, q, query, args, fields, func() { missing = nil })
	return cmp.Or(err, missing)
}

// ReadRows collects the rows of a query for ClaimColumns.
func ReadRows(query func(fields []any, each func()) error) (rows []Row, _ error) {
	var row Row
	err := query(row.Fields(), func() { rows = append(rows, row) })
	return rows, err
}

// Affected returns the number of rows that a statement changed.
func Affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
