package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A querier hides whether a connection is pgx's or database/sql's.
type querier interface {
	// query reads the result as scanner.ReadAll does.
	query(ctx context.Context, query string, args, fields []any, each func()) error
}

// A poolQuerier runs each statement in a transaction of its own, under some settings.
type poolQuerier struct {
	pool     *pgxpool.Pool
	settings string
}

func (q poolQuerier) query(ctx context.Context, query string, args, fields []any, each func()) error {
	return q.onWriter(ctx, func(conn *pgxpool.Conn) error { return q.send(ctx, conn, query, args, fields, each) })
}

// queryWriter reads one row, whose last column is isWritable.
func (q poolQuerier) queryWriter(ctx context.Context, query string, args, fields []any) error {
	return q.onWriter(ctx, func(conn *pgxpool.Conn) error {
		var writable bool
		err := q.send(ctx, conn, query, args, append(fields, &writable), func() {})
		if err == nil && !writable {
			return scanner.ErrReadOnly
		}
		return err
	})
}

// onWriter calls f with a connection. After a switch-over the pool may be full of
// connections to what is now a reader, so it closes those until it has a new one.
func (q poolQuerier) onWriter(ctx context.Context, f func(*pgxpool.Conn) error) error {
	try := func(conn *pgxpool.Conn) error {
		err := f(conn)
		if isReadOnly(err) {
			_ = conn.Conn().Close(ctx) // the pool drops it either way
		}
		return err
	}
	err := q.pool.AcquireFunc(ctx, try)
	if !isReadOnly(err) {
		return err
	}
	for left := q.pool.Stat().TotalConns(); isReadOnly(err) && left >= 0; left-- {
		err = q.pool.AcquireFunc(ctx, try)
	}
	return err
}

func (q poolQuerier) send(ctx context.Context, conn *pgxpool.Conn, query string, args, fields []any, each func()) error {
	var b pgx.Batch
	b.Queue(q.settings)
	b.Queue(query, args...).Query(func(rows pgx.Rows) error { return scanner.ReadAll(rows, fields, each) })
	return conn.SendBatch(ctx, &b).Close()
}

// A pgxConn is what tarry calls of a pgx.Tx or a pool.
type pgxConn interface {
	Query(ctx context.Context, query string, args ...any) (pgx.Rows, error)
}

type pgxQuerier struct{ db pgxConn }

func (q pgxQuerier) query(ctx context.Context, query string, args, fields []any, each func()) error {
	rows, err := q.db.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return scanner.ReadAll(rows, fields, each)
}

type sqlQuerier struct{ tx scanner.Querier }

// query sends arrays as their text, which every driver can.
func (q sqlQuerier) query(ctx context.Context, query string, args, fields []any, each func()) error {
	types := pgtype.NewMap()
	for i, arg := range args {
		switch arg.(type) {
		case []string, []int64, [][]byte:
			arrayType, _ := types.TypeForValue(arg)
			text, err := types.Encode(arrayType.OID, pgtype.TextFormatCode, arg, nil)
			if err != nil {
				return err
			}
			args[i] = string(text)
		}
	}
	return scanner.Query(ctx, q.tx, query, args, fields, each)
}
