package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// DDL commits by itself here, so a step must be safe to run again after a crash.
// Keys are binary, because every collation ignores case or trailing spaces.
var migrations = scanner.Migrations{{
	`CREATE TABLE IF NOT EXISTS {schema} (version INT PRIMARY KEY) ENGINE = InnoDB`,
	`CREATE TABLE IF NOT EXISTS {tasks} (
	queue       VARBINARY(64)  NOT NULL,
	id          VARBINARY(255) NOT NULL,
	due_at      BIGINT NOT NULL,
	first_at    BIGINT NOT NULL,
	attempt     INT    NOT NULL,
	lease_until BIGINT NOT NULL DEFAULT 0,
	token       BIGINT NOT NULL DEFAULT 0,
	headers     MEDIUMBLOB,
	payload     MEDIUMBLOB,
	PRIMARY KEY (queue, id),
	INDEX due (queue, lease_until, due_at)
) ENGINE = InnoDB`,
	`CREATE TABLE IF NOT EXISTS {dead} (
	seq      BIGINT AUTO_INCREMENT PRIMARY KEY,
	queue    VARBINARY(64)  NOT NULL,
	id       VARBINARY(255) NOT NULL,
	due_at   BIGINT NOT NULL,
	first_at BIGINT NOT NULL,
	attempt  INT    NOT NULL,
	died_at  BIGINT NOT NULL,
	reason   TEXT CHARACTER SET utf8mb4 NOT NULL,
	headers  MEDIUMBLOB,
	payload  MEDIUMBLOB,
	INDEX by_queue (queue, seq)
) ENGINE = InnoDB`,
}}

// migrate runs no DDL on a schema that is up to date, so that it needs no right to.
func (s *store) migrate(ctx context.Context) error {
	if statements, err := s.pendingMigrations(ctx, s.db); err != nil || len(statements) == 0 {
		return err
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	// The lock is the session's, and ending that frees it whatever went wrong.
	defer func() { _ = conn.Raw(func(any) error { return driver.ErrBadConn }) }()
	var locked sql.NullBool
	if err := conn.QueryRowContext(ctx, "SELECT GET_LOCK(?, 120)", string(s.prefix)).Scan(&locked); err != nil {
		return err
	}
	if !locked.Bool {
		return errors.New("another process has been migrating the schema for two minutes")
	}
	statements, err := s.pendingMigrations(ctx, conn)
	if err != nil {
		return err
	}
	return scanner.ExecAll(ctx, conn, statements)
}

func (s *store) pendingMigrations(ctx context.Context, q scanner.Querier) ([]string, error) {
	var version int
	err := q.QueryRowContext(ctx, s.prefix.Expand(scanner.VersionQuery)).Scan(&version)
	if err != nil && errorNumber(err) != errNoSuchTable {
		return nil, err
	}
	return migrations.From(version, s.prefix)
}

func (s *store) Drop(ctx context.Context) error {
	_, err := s.db.ExecContext(ctx, s.prefix.Expand("DROP TABLE IF EXISTS {schema}, {tasks}, {dead}"))
	return err
}
