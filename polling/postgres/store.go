package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

type store struct {
	writer // through pool
	config polling.Config
	prefix scanner.Prefix

	pool   *pgxpool.Pool
	owned  bool
	upkeep poolQuerier // on a pool that is always tarry's own

	// These are found as the store starts.
	expand       func(string) string
	exists       bool
	errorColumn  scanner.ErrorColumn
	otherSchemas []string // other roles' schemas that have the namespace's tables too
	home         scanner.Home

	recentLock scanner.RecentLock
	listens    bool
	notices    *batch.Queue[notice]
}

func newStore(ctx context.Context, pool *pgxpool.Pool, config polling.Config, listens bool) (*store, error) {
	upkeep, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), upkeepConfig(pool))
	if err != nil {
		return nil, err
	}
	s := &store{pool: pool, config: config, prefix: scanner.PrefixOf(config.Namespace), listens: listens}
	s.db, s.upkeep = poolQuerier{pool, callerSettings}, poolQuerier{upkeep, workerSettings}
	s.notices = batch.New(func(waiting []notice) int { return len(waiting) }, s.sendNotices)
	return s, nil
}

// upkeepConfig is that of a small pool beside the given one, which connects only
// when it is used.
func upkeepConfig(pool *pgxpool.Pool) *pgxpool.Config {
	const maxConns = 8
	config := pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = min(config.MaxConns, maxConns), 0, 0
	// A worker's call is repeated if its connection turns out to be dead.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	// With a handler of the caller's, pgx would not return notifications.
	config.ConnConfig.OnNotification = nil
	return config
}

func (s *store) Reschedule(ctx context.Context, queue string, id []byte, due int64) (running bool, err error) {
	missing := sql.ErrNoRows
	err = s.db.query(ctx, s.sql.reschedule, []any{queue, id, due}, []any{&running}, func() { missing = nil })
	return running, cmp.Or(err, missing)
}

// Scan also notices a server that has become a reader, where it would find nothing to do.
func (s *store) Scan(ctx context.Context, queue string, after int64) (outlook scanner.Outlook, err error) {
	err = s.upkeep.queryWriter(ctx, s.sql.scan, []any{queue, after, []byte(queue)}, append(outlook.Fields(), &outlook.Next))
	return outlook, err
}

func (s *store) Claim(ctx context.Context, queue string, c scanner.Claim) ([]scanner.Row, error) {
	return scanner.ReadRows(func(fields []any, each func()) error {
		return s.upkeep.query(ctx, s.sql.claim, []any{queue, c.To, c.Token, c.Limit, c.From}, fields, each)
	})
}

func (s *store) Ending(ctx context.Context, queue string, within int64) ([]scanner.Lease, error) {
	return scanner.ReadLeases(func(fields []any, each func()) error {
		return s.upkeep.query(ctx, s.sql.ending, []any{queue, within, scanner.MaxEnding}, fields, each)
	})
}

func (s *store) Settle(ctx context.Context, queue string, kind scanner.Kind, changes []scanner.Change) (map[int]scanner.Miss, error) {
	type change = scanner.Change
	args := []any{queue, column(changes, func(c change) []byte { return c.ID }), column(changes, func(c change) int64 { return c.Token })}
	switch kind {
	case scanner.Requeue:
		args = append(args, column(changes, func(c change) int64 { return c.Due }), column(changes, func(c change) int64 { return c.First }),
			column(changes, func(c change) int64 { return c.Attempt }), column(changes, func(c change) []byte { return c.LastError }))
	case scanner.MarkDead:
		args = append(args, column(changes, func(c change) string { return c.Reason }))
	}
	// Most tasks end this way, and locking each row first would double the cost.
	if kind == scanner.Remove && !s.recentLock.Seen() {
		if err := s.upkeep.query(ctx, s.sql.removeAll, args, nil, nil); s.Classify(err) != scanner.LockTimeout {
			return nil, err
		}
	}
	var index int
	var stored bool
	misses := map[int]scanner.Miss{}
	err := s.upkeep.query(ctx, s.sql.settle[kind], args, []any{&index, &stored}, func() {
		misses[index] = scanner.Stale
		if stored {
			misses[index] = scanner.Locked
			s.recentLock.Note()
		}
	})
	return misses, err
}

func (s *store) Book(ctx context.Context, queue string, b scanner.Booking) (first int64, err error) {
	err = s.upkeep.query(ctx, s.sql.book, []any{[]byte(queue), b.From, b.Span, b.Interval, b.Latest}, []any{&first}, func() {})
	return first, err
}

func (s *store) Query(ctx context.Context, query string, args, fields []any, each func()) error {
	parts := strings.Split(query, "?")
	for i := 1; i < len(parts); i++ {
		parts[i] = "$" + strconv.Itoa(i) + parts[i]
	}
	db := s.db
	if len(fields) > 0 {
		db = pgxQuerier{s.pool}
	}
	return db.query(ctx, s.expand(strings.Join(parts, "")), args, fields, each)
}

func (s *store) Exists() bool { return s.exists }

func (s *store) ErrorColumn() scanner.ErrorColumn { return s.errorColumn }

func (s *store) Close() error {
	s.notices.Wait()
	s.upkeep.pool.Close()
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
