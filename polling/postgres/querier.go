package postgres

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A querier hides whether a connection is pgx's or database/sql's.
type querier interface {
	// query reads the result as scanner.ReadAll does.
	query(ctx context.Context, query string, args, fields []any, each func()) error
}

type pgxQuerier struct {
	db interface {
		Query(ctx context.Context, query string, args ...any) (pgx.Rows, error)
	}
}

func (q pgxQuerier) query(ctx context.Context, query string, args, fields []any, each func()) error {
	rows, err := q.db.Query(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return scanner.ReadAll(rows, fields, each)
}

type sqlQuerier struct{ tx *sql.Tx }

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
	rows, err := q.tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	return errors.Join(scanner.ReadAll(rows, fields, each), rows.Close())
}
