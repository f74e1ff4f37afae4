package postgres

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

type store struct {
	writer
	pool   *pgxpool.Pool
	owned  bool
	config polling.Config
	prefix scanner.Prefix

	listens bool
	notices *batch.Queue[notice]
}

func newStore(pool *pgxpool.Pool, config polling.Config, listens bool) *store {
	s := &store{pool: pool, config: config, prefix: scanner.PrefixOf(config.Namespace), listens: listens}
	s.writer = writer{db: pgxQuerier{pool}, sql: newStatements(scanner.Expander(config, serverNow))}
	s.notices = batch.New(func(waiting []notice) int { return len(waiting) }, s.sendNotices)
	return s
}

type workerKey struct{}

// shouldPing spares a worker's calls the round trip of a ping: they are
// repeated if their connection turns out to be dead.
func shouldPing(ctx context.Context, params pgxpool.ShouldPingParams) bool {
	return params.IdleDuration > time.Second && ctx.Value(workerKey{}) == nil
}

// work runs a statement under workerSettings. read may be nil.
func (s *store) work(ctx context.Context, read func(pgx.Rows) error, query string, args ...any) (pgconn.CommandTag, error) {
	var tag pgconn.CommandTag
	var b pgx.Batch
	b.Queue(workerSettings)
	b.Queue(query, args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if read == nil {
				continue
			}
			if err := read(rows); err != nil {
				return err
			}
		}
		tag = rows.CommandTag()
		return rows.Err()
	})
	err := s.pool.SendBatch(context.WithValue(ctx, workerKey{}, true), &b).Close()
	return tag, err
}

func (s *store) Scan(ctx context.Context, queue string, after int64) (outlook scanner.Outlook, err error) {
	_, err = s.work(ctx, func(rows pgx.Rows) error { return rows.Scan(outlook.Fields()...) }, s.sql.scan, queue, after)
	return outlook, err
}

func (s *store) Claim(ctx context.Context, queue string, now, token int64, limit int) (claimed []scanner.Row, err error) {
	var row scanner.Row
	fields := row.Fields()
	_, err = s.work(ctx, func(rows pgx.Rows) error {
		err := rows.Scan(fields...)
		claimed = append(claimed, row)
		return err
	}, s.sql.claim, queue, now, token, limit)
	return claimed, err
}

func (s *store) Reclaim(ctx context.Context, queue string) (int64, error) {
	tag, err := s.work(ctx, nil, s.sql.reclaim, queue)
	return tag.RowsAffected(), err
}

func (s *store) Settle(ctx context.Context, queue string, kind scanner.Kind, changes []scanner.Change) error {
	type change = scanner.Change
	args := []any{queue, column(changes, func(c change) []byte { return c.ID }), column(changes, func(c change) int64 { return c.Token })}
	switch kind {
	case scanner.Requeue:
		args = append(args, column(changes, func(c change) int64 { return c.Due }), column(changes, func(c change) int64 { return c.Attempt }))
	case scanner.Bury:
		args = append(args, column(changes, func(c change) string { return c.Reason }))
	}
	_, err := s.work(ctx, nil, s.sql.settle[kind], args...)
	return err
}

func (s *store) Query(ctx context.Context, query string, args, fields []any, each func()) error {
	parts := strings.Split(query, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = "$" + strconv.Itoa(i) + parts[i]
	}
	return s.db.query(ctx, strings.Join(parts, ""), args, fields, each)
}

func (s *store) Contended(err error) bool {
	const serializationFailure, deadlock, lockTimeout = "40001", "40P01", "55P03"
	code := sqlState(err)
	return code == serializationFailure || code == deadlock || code == lockTimeout
}

func (s *store) Close() error {
	s.notices.Wait()
	if s.owned {
		s.pool.Close()
	}
	return nil
}

func column[Row, Field any](rows []Row, field func(Row) Field) []Field {
	values := make([]Field, len(rows))
	for i, row := range rows {
		values[i] = field(row)
	}
	return values
}
