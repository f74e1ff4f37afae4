package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

var migrations = scanner.Migrations{{
	`CREATE TABLE {schema} (version INTEGER PRIMARY KEY) STRICT`,
	`CREATE TABLE {tasks} (
	queue       TEXT    NOT NULL,
	id          BLOB    NOT NULL,
	due_at      INTEGER NOT NULL,
	first_at    INTEGER NOT NULL,
	attempt     INTEGER NOT NULL,
	lease_until INTEGER NOT NULL DEFAULT 0,
	token       INTEGER NOT NULL DEFAULT 0,
	headers     BLOB,
	payload     BLOB,
	last_error  BLOB,
	UNIQUE (queue, id)
) STRICT`,
	`CREATE INDEX {tasks}_due ON {tasks} (queue, lease_until, due_at)`,
	`CREATE TABLE {dead} (
	seq      INTEGER PRIMARY KEY AUTOINCREMENT,
	queue    TEXT    NOT NULL,
	id       BLOB    NOT NULL,
	due_at   INTEGER NOT NULL,
	first_at INTEGER NOT NULL,
	attempt  INTEGER NOT NULL,
	died_at  INTEGER NOT NULL,
	reason   TEXT    NOT NULL,
	headers  BLOB,
	payload  BLOB
) STRICT`,
	`CREATE INDEX {dead}_queue ON {dead} (queue, seq)`,
}}

const addErrorColumn = "ALTER TABLE {tasks} ADD COLUMN last_error BLOB"

// start migrates the schema and prepares the statements.
func (s *store) start(ctx context.Context) error {
	othersStarting := retry.Backoff{First: time.Millisecond, Limit: 50 * time.Millisecond}
	err := othersStarting.While(ctx, func(err error) bool { return s.Classify(err) == scanner.Contended }, func() (err error) {
		if err := s.migrate(ctx); err != nil || !s.exists {
			return err
		}
		if s.home, err = homeOf(ctx, s.writer); err != nil {
			return err
		}
		adder := scanner.ErrorColumnAdder{Find: s.findErrorColumn, Add: s.tryAddErrorColumn, Classify: s.Classify}
		if s.errorColumn, err = adder.Ensure(ctx, s.config); err != nil {
			return err
		}
		s.queries = newQueries(s.errorColumn)
		return s.prepare(ctx)
	})
	if primaryCode(err) == sqlite3.SQLITE_NOTADB {
		return fmt.Errorf("%w database: the file is not a SQLite database", backend.ErrInvalid)
	}
	return err
}

func (s *store) findErrorColumn(ctx context.Context) (column scanner.ErrorColumn, err error) {
	err = scanner.Query(ctx, s.writer, "SELECT 1 FROM pragma_table_info(?) WHERE name = 'last_error'",
		[]any{s.expand("{tasks}")}, []any{new(int)}, func() { column = true })
	return column, err
}

// tryAddErrorColumn leaves a large table alone. SQLite checks every row of a STRICT table
// that gains a column, and keeps the write lock meanwhile.
func (s *store) tryAddErrorColumn(ctx context.Context) error {
	const manyRows, manyBytes = 100_000, 64 << 20
	var large bool
	err := s.Query(ctx, "SELECT COUNT(*) = ?1 OR total(size) >= ?2 FROM (SELECT length(payload) AS size FROM {tasks} LIMIT ?1)",
		[]any{manyRows, manyBytes}, []any{&large}, func() {})
	if err != nil || large {
		return cmp.Or(err, errors.New("the table is too large to alter while others may be waiting"))
	}
	return s.Query(ctx, addErrorColumn, nil, nil, nil)
}

// migrate writes nothing until it has read a version that it knows.
func (s *store) migrate(ctx context.Context) error {
	statements, err := s.pendingMigrations(ctx, s.writer)
	if err != nil {
		return err
	}
	s.exists = len(statements) == 0 || !s.config.NoCreate
	if s.config.NoCreate {
		return nil
	}
	if s.setsJournal {
		if _, err := s.writer.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
			return err
		}
	}
	if len(statements) == 0 {
		return nil
	}
	// If another process migrates between this read and the first write, the
	// write fails as busy, and the next try finds nothing to do.
	return scanner.Transact(ctx, s.writer, nil, func(tx *sql.Tx) error {
		statements, err := s.pendingMigrations(ctx, tx)
		if err != nil {
			return err
		}
		return scanner.ExecAll(ctx, tx, statements)
	})
}

func (s *store) pendingMigrations(ctx context.Context, q scanner.Querier) ([]string, error) {
	var tables, version int
	err := scanner.QueryRow(ctx, q, "SELECT COUNT(*) FROM sqlite_master WHERE name = ?", []any{s.prefix.Expand("{schema}")}, &tables)
	if err == nil && tables > 0 {
		err = scanner.QueryRow(ctx, q, s.prefix.Expand(scanner.VersionQuery), nil, &version)
	}
	if err != nil {
		return nil, err
	}
	return migrations.From(version, s.prefix)
}

func (s *store) Drop(ctx context.Context) error {
	return s.transact(ctx, synced, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, s.prefix.Expand(
			"DROP TABLE IF EXISTS {tasks}; DROP TABLE IF EXISTS {dead}; DROP TABLE IF EXISTS {schema}"))
		return err
	})
}
