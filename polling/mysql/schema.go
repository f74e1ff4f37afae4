package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/tarry-go/tarry/backend"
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
	last_error  BLOB,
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

// addErrorColumn fails rather than copy the table.
const addErrorColumn = "ALTER TABLE {tasks} ADD COLUMN last_error BLOB, ALGORITHM = INSTANT"

// start learns what the pool and its server are like, and migrates the schema.
func (s *store) start(ctx context.Context) error {
	s.home.Ask = func(ctx context.Context) (place string, err error) {
		err = s.use(ctx, s.upkeep, frame{}, func(ses *session) error {
			var writable bool
			err := ses.query(ctx, "SELECT "+serverPlace+", "+isWritable+" LIMIT 1", nil, []any{&place, &writable}, func() {})
			if err == nil && !writable {
				return scanner.ErrReadOnly // the transaction may be on the new primary
			}
			return err
		})
		return place, err
	}
	err := s.callers(ctx, func(conn *sql.Conn) error { return s.readSchema(ctx, conn) })
	if err != nil {
		return err
	}
	if err := s.migrate(ctx); err != nil {
		return err
	}
	s.errorColumn, err = scanner.ErrorColumnAdder{Find: s.findErrorColumn, Add: s.tryAddErrorColumn, Classify: s.Classify}.Ensure(ctx, s.config)
	return err
}

func (s *store) findErrorColumn(ctx context.Context) (column scanner.ErrorColumn, err error) {
	err = s.Query(ctx, "SELECT 1 FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ? AND column_name = 'last_error'",
		[]any{scanner.PrefixOf(s.config.Namespace).Expand("{tasks}")}, []any{new(int)}, func() { column = true })
	return column, err
}

// tryAddErrorColumn waits for the table as briefly as MySQL allows. Only MariaDB reads
// the comment, and gives up sooner.
func (s *store) tryAddErrorColumn(ctx context.Context) error {
	apply, undo := override([]setting{{"lock_wait_timeout", "1"}})
	return s.use(ctx, s.callers, frame{[]string{apply}, []string{undo}, []string{undo}}, func(ses *session) error {
		ses.add("/*M! SET STATEMENT max_statement_time = 0.5 FOR */ " + addErrorColumn)
		return nil
	})
}

func (s *store) readSchema(ctx context.Context, conn *sql.Conn) (err error) {
	var database sql.NullString
	if err := scanner.QueryRow(ctx, conn, "SELECT DATABASE() LIMIT 1", nil, &database); err != nil {
		return err
	}
	if !database.Valid {
		return fmt.Errorf("%w db: its connections have no default database", backend.ErrInvalid)
	}
	quoted := "`" + strings.ReplaceAll(database.String, "`", "``") + "`"
	s.expand = scanner.Expander(scanner.PrefixOf(s.config.Namespace).In(quoted), s.config.Lease, serverNow)
	// This needs multiStatements and interpolateParams, and a name that suits the latter.
	_, pipelineErr := conn.ExecContext(ctx, "SELECT ? AS "+quoted+"; DO 1", 1)
	s.pipelines = pipelineErr == nil

	place, placeErr := placeOf(ctx, conn)
	s.home.Set(place)
	s.cluster, err = clusterOf(ctx, conn)
	return cmp.Or(placeErr, err)
}

// migrate runs no DDL on a schema that is up to date, so that it needs no right to.
func (s *store) migrate(ctx context.Context) error {
	var version int
	err := s.use(ctx, s.callers, s.plain, func(ses *session) (err error) {
		version, err = readVersion(ctx, ses)
		return err
	})
	if err != nil {
		return err
	}
	statements, err := migrations.From(version, scanner.PrefixOf(s.config.Namespace))
	s.exists = version > 0
	if err != nil || len(statements) == 0 || s.config.NoCreate {
		return err
	}
	s.exists = true
	return s.callers(ctx, func(conn *sql.Conn) error {
		// The lock is the session's, and ending that frees it whatever went wrong.
		defer scanner.Discard(conn)
		return s.useConn(ctx, conn, s.plain, func(ses *session) error { return s.migrateAlone(ctx, ses) })
	})
}

func (s *store) migrateAlone(ctx context.Context, ses *session) error {
	prefix := scanner.PrefixOf(s.config.Namespace)
	var locked sql.NullBool
	if err := ses.query(ctx, "SELECT GET_LOCK(?, 120)", []any{string(prefix)}, []any{&locked}, func() {}); err != nil {
		return err
	}
	if !locked.Bool {
		return errors.New("another process has been migrating the schema for two minutes")
	}
	version, err := readVersion(ctx, ses)
	if err != nil {
		return err
	}
	statements, err := migrations.From(version, prefix)
	ses.addAll(statements)
	return err
}

func readVersion(ctx context.Context, ses *session) (version int, err error) {
	if err = ses.query(ctx, scanner.VersionQuery, nil, []any{&version}, func() {}); errorNumber(err) == errNoSuchTable {
		return 0, nil
	}
	return version, err
}

func (s *store) Drop(ctx context.Context) error {
	return s.Query(ctx, "DROP TABLE IF EXISTS {schema}, {tasks}, {dead}", nil, nil, nil)
}
