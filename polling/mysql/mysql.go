// Package mysql keeps tasks in MySQL 8 or MariaDB 10.6 or later, through
// github.com/go-sql-driver/mysql.
//
// # URL
//
//	mysql://user:password@host:3306/shop?tls=true
//
// interval is [polling.Config.Interval]. Parameters that are not tarry's go to
// the driver.
//
// # Guarantees
//
// Durable, Cancel, Replace, ExactCancel and Transactional. tarry.InTx takes a
// *sql.Tx.
//
// # Limits
//
// The server cannot wake a client, so another process's task is noticed at the
// next scan: one with a delay shorter than the interval may be late by the rest.
// Claims run under READ COMMITTED, which rules out binlog_format=STATEMENT.
package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// The server's error numbers.
const (
	errRecordChanged  = 1020
	errDatabaseDenied = 1044
	errAccessDenied   = 1045
	errNoSuchDatabase = 1049
	errDuplicateKey   = 1062
	errTableDenied    = 1142
	errNoSuchTable    = 1146
	errLockTimeout    = 1205
	errDeadlock       = 1213
)

const maxConnections = 8

func init() { scanner.Register(open, []string{"mysql"}) }

// New returns a backend over the caller's pool, which it does not close. Set
// interpolateParams=true on the pool, or each statement costs two round trips.
func New(ctx context.Context, db *sql.DB, config polling.Config) (backend.Backend, error) {
	if db == nil {
		return nil, fmt.Errorf("%w db: it is nil", backend.ErrInvalid)
	}
	config, err := scanner.Resolve(config)
	if err != nil {
		return nil, err
	}
	return start(ctx, newStore(db, config), config)
}

// DDL returns the statements that create a namespace's tables, for those who
// run their own migrations. "" is the default namespace.
func DDL(namespace string) (string, error) { return migrations.Script(namespace) }

func open(ctx context.Context, src backend.Source, config polling.Config) (backend.Backend, error) {
	driverConfig, err := parseURL(src.URL)
	if err != nil {
		return nil, fmt.Errorf("%w URL: %w", backend.ErrInvalid, err)
	}
	driverConfig.Logger = slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug)
	connector, err := mysql.NewConnector(driverConfig)
	if err != nil {
		return nil, fmt.Errorf("%w URL: %w", backend.ErrInvalid, err)
	}
	db := sql.OpenDB(readCommitted{connector})
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	s := newStore(db, config)
	s.owned = true
	return start(ctx, s, config)
}

// readCommitted spares each transaction the round trip of asking for that.
type readCommitted struct{ driver.Connector }

func (c readCommitted) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if session, ok := conn.(driver.ExecerContext); ok && err == nil {
		if _, err = session.ExecContext(ctx, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED", nil); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, err
}

func start(ctx context.Context, s *store, config polling.Config) (backend.Backend, error) {
	err := s.migrate(ctx)
	switch errorNumber(err) {
	case errDatabaseDenied, errAccessDenied, errNoSuchDatabase, errTableDenied:
		return nil, errors.Join(fmt.Errorf("%w credentials or database: %w", backend.ErrInvalid, err), s.Close())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("tarry: mysql: %w", err), s.Close())
	}
	return scanner.New("mysql", s, config), nil
}

// parseURL also takes the host as the driver writes it, tcp(host:port).
func parseURL(rawURL string) (*mysql.Config, error) {
	authority, rest, _ := strings.Cut(strings.TrimPrefix(rawURL, "mysql://"), "/")
	database, query, _ := strings.Cut(rest, "?")
	if database == "" {
		return nil, errors.New("it needs a database, as in mysql://user:password@host/shop")
	}
	at := strings.LastIndexByte(authority, '@')
	host := strings.TrimSuffix(strings.TrimPrefix(authority[at+1:], "tcp("), ")")
	// The URL's own parameters come last, and so win.
	defaults := fmt.Sprintf("interpolateParams=true&timeout=%v", retry.CallTimeout)
	config, err := mysql.ParseDSN(fmt.Sprintf("tcp(%s)/%s?%s&%s", host, database, defaults, query))
	if err != nil {
		return nil, err
	}
	user, password, _ := strings.Cut(authority[:max(at, 0)], ":")
	if config.User, err = url.PathUnescape(user); err != nil {
		return nil, err
	}
	config.Passwd, err = url.PathUnescape(password)
	return config, err
}

func errorNumber(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}
