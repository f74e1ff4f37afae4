// Package mysql keeps tasks in MySQL 8 or MariaDB 10.6 or later, through
// github.com/go-sql-driver/mysql.
//
// # URL
//
//	mysql://user:password@host:3306/shop?tls=true
//
// interval is [polling.Config.Interval]. tls_ca, tls_cert and tls_key name PEM
// files. Parameters that are not tarry's go to the driver.
//
// # Guarantees
//
// Durable, Cancel, Replace, ExactCancel and Transactional. tarry.InTx takes a
// *sql.Tx, or any value with its ExecContext and QueryContext.
//
// # Limits
//
// The server cannot wake a client, so another process's task is noticed at the
// next scan: one with a delay shorter than the interval may be late by the rest.
// Claims run under READ COMMITTED, which rules out binlog_format=STATEMENT.
package mysql

import (
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/tlsconf"
	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// maxConnections is for callers, and again for workers' upkeep.
const maxConnections = 8

func init() { scanner.Register(open, []string{"mysql"}, tlsconf.Params...) }

// New returns a backend over the caller's pool, which it does not close. While
// workers run they keep one of its connections, if it may have three or more.
//
// Set interpolateParams=true and multiStatements=true on the pool. Without them a
// call to the server takes several more round trips.
func New(ctx context.Context, db *sql.DB, config polling.Config) (backend.Backend, error) {
	if db == nil {
		return nil, fmt.Errorf("%w db: it is nil", backend.ErrInvalid)
	}
	config, err := scanner.Resolve(config)
	if err != nil {
		return nil, err
	}
	return start(ctx, sharedStore(db, config))
}

// DDL returns the statements that create a namespace's tables, for those who
// run their own migrations. "" is the default namespace.
func DDL(namespace string) (string, error) { return migrations.Script(namespace) }

func open(ctx context.Context, src backend.Source, config polling.Config) (backend.Backend, error) {
	driverConfig, err := parseURL(src.URL)
	if err != nil {
		return nil, fmt.Errorf("%w URL: %w", backend.ErrInvalid, err)
	}
	if err := loadTLS(driverConfig, src.Params); err != nil {
		return nil, err
	}
	driverConfig.Logger = slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug)
	plain, err := mysql.NewConnector(driverConfig)
	if err != nil {
		return nil, fmt.Errorf("%w URL: %w", backend.ErrInvalid, err)
	}
	newPool := func() *sql.DB {
		db := sql.OpenDB(connector{plain})
		db.SetMaxOpenConns(maxConnections)
		db.SetMaxIdleConns(maxConnections)
		return db
	}
	return start(ctx, ownStore(newPool(), newPool(), config))
}

// loadTLS lets a certificate turn TLS on, and rule out a fallback to plain text.
func loadTLS(config *mysql.Config, params backend.Params) error {
	if !tlsconf.Given(params) {
		return nil
	}
	if config.TLSConfig == "false" || config.TLSConfig == "preferred" || config.TLSConfig == "skip-verify" && params["tls_ca"] != "" {
		return fmt.Errorf("%w URL: tls=%s would leave the certificates unused; leave it out", backend.ErrInvalid, config.TLSConfig)
	}
	if config.TLS == nil {
		config.TLS = &tls.Config{} // the driver fills in the server's name
	}
	return tlsconf.Load(config.TLS, params)
}

func start(ctx context.Context, s *store) (backend.Backend, error) {
	err := s.start(ctx)
	switch number := errorNumber(err); {
	case err == nil:
		return scanner.New("mysql", s, s.config), nil
	case number == errTableDenied:
		err = fmt.Errorf("%w rights: %w; %w", backend.ErrInvalid, err, scanner.ErrCannotCreate)
	case number == errDatabaseDenied || number == errAccessDenied || number == errNoSuchDatabase:
		err = fmt.Errorf("%w credentials or database: %w", backend.ErrInvalid, err)
	default:
		err = fmt.Errorf("tarry: mysql: %w", err)
	}
	return nil, errors.Join(err, s.Close())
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
	defaults := fmt.Sprintf("interpolateParams=true&multiStatements=true&timeout=%v", retry.CallTimeout)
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
