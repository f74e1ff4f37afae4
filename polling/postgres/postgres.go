// Package postgres keeps tasks in PostgreSQL 12 or later, through pgx.
//
// # URL
//
//	postgres://user:password@host:5432/shop?sslmode=verify-full
//
// interval is [polling.Config.Interval]. listen=false turns LISTEN off; by
// default it is used unless a connection pooler is detected. Parameters that
// are not tarry's, such as pool_max_conns, go to pgxpool.
//
// # Guarantees
//
// Durable, Cancel, Replace, ExactCancel and Transactional. tarry.InTx takes a
// pgx.Tx, a *sql.Tx of any driver, or any value with their methods for queries.
//
// # Limits
//
// Without LISTEN, another process's task is noticed at the next scan. A long
// transaction anywhere on the server keeps finished rows from being vacuumed,
// and claims slow down as they step over them.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

func init() { scanner.Register(open, []string{"postgres", "postgresql"}, "listen") }

// New returns a backend over the caller's pool, which it does not close.
//
// Workers do not share that pool, where handlers could keep them waiting. They open
// up to eight connections of their own with its configuration, and one for LISTEN.
func New(ctx context.Context, pool *pgxpool.Pool, config polling.Config) (backend.Backend, error) {
	if pool == nil {
		return nil, fmt.Errorf("%w pool: it is nil", backend.ErrInvalid)
	}
	config, err := scanner.Resolve(config)
	if err != nil {
		return nil, err
	}
	pooled, err := behindPooler(ctx, pool)
	if err != nil {
		return nil, openError(err)
	}
	s, err := newStore(ctx, pool, config, !pooled)
	if err != nil {
		return nil, openError(err)
	}
	return start(ctx, s)
}

// DDL returns the statements that create a namespace's tables, for those who
// run their own migrations. "" is the default namespace.
func DDL(namespace string) (string, error) { return migrations.Script(namespace) }

func open(ctx context.Context, src backend.Source, config polling.Config) (backend.Backend, error) {
	listen, err := src.Params.Bool("listen")
	if err != nil {
		return nil, err
	}
	pool, pooled, err := connect(ctx, src.URL)
	if err != nil {
		return nil, err
	}
	if _, set := src.Params["listen"]; !set {
		listen = !pooled
	}
	s, err := newStore(ctx, pool, config, listen)
	if err != nil {
		pool.Close()
		return nil, openError(err)
	}
	s.owned = true
	return start(ctx, s)
}

func start(ctx context.Context, s *store) (backend.Backend, error) {
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(openError(err), s.Close())
	}
	return scanner.New("postgres", s, s.config), nil
}

func connect(ctx context.Context, url string) (pool *pgxpool.Pool, pooled bool, err error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, false, fmt.Errorf("%w URL: %w", backend.ErrInvalid, err)
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = retry.CallTimeout
	}
	if c := config.ConnConfig; c.ValidateConnect == nil && slices.ContainsFunc(c.Fallbacks, func(other *pgconn.FallbackConfig) bool {
		return other.Host != c.Host || other.Port != c.Port
	}) {
		c.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // of several hosts, only the primary will do
	}
	if pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config); err != nil {
		return nil, false, openError(err)
	}
	if pooled, err = behindPooler(ctx, pool); err != nil {
		pool.Close()
		return nil, false, openError(err)
	}
	if pooled && !strings.Contains(url, "default_query_exec_mode") {
		// A named statement would be on another session the next time.
		pool.Close()
		config = config.Copy()
		config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	}
	return pool, pooled, err
}

// behindPooler tells a pooler by the process ID that it makes up for a client.
func behindPooler(ctx context.Context, pool *pgxpool.Pool) (pooled bool, err error) {
	err = pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		var pid int64
		err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid)
		pooled = pid != int64(conn.Conn().PgConn().PID())
		return err
	})
	return pooled, err
}
