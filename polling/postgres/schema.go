package postgres

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A queue's statistics are always out of date, so the indexes leave the planner
// one choice for each statement: the key starts with id, and the others are partial.
var migrations = scanner.Migrations{{
	`CREATE TABLE {schema} (version integer PRIMARY KEY)`,
	`CREATE TABLE {tasks} (
	due_at      bigint  NOT NULL,
	first_at    bigint  NOT NULL,
	lease_until bigint  NOT NULL DEFAULT 0,
	token       bigint  NOT NULL DEFAULT 0,
	attempt     integer NOT NULL,
	queue       text    COLLATE "C" NOT NULL,
	id          bytea   NOT NULL,
	headers     bytea,
	payload     bytea,
	last_error  bytea,
	PRIMARY KEY (id, queue)
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_threshold = 5000)`,
	`CREATE INDEX {tasks}_due ON {tasks} (queue, due_at) WHERE lease_until = 0`,
	`CREATE INDEX {tasks}_lease ON {tasks} (queue, lease_until) WHERE lease_until > 0`,
	`CREATE TABLE {dead} (
	seq      bigint  GENERATED ALWAYS AS IDENTITY,
	due_at   bigint  NOT NULL,
	first_at bigint  NOT NULL,
	died_at  bigint  NOT NULL,
	attempt  integer NOT NULL,
	queue    text    COLLATE "C" NOT NULL,
	id       bytea   NOT NULL,
	reason   text    NOT NULL,
	headers  bytea,
	payload  bytea,
	PRIMARY KEY (queue, seq)
)`,
}}

const addErrorColumn = "ALTER TABLE {tasks} ADD COLUMN last_error bytea"

// A tableLocation is where a session finds a namespace's tables.
type tableLocation struct {
	schema       *string  // the first on its search path that has them
	creation     *string  // where it would create them
	otherSchemas []string // other roles' schemas that have them, if its path has "$user"
	place        string
}

// Unlike to_regclass, pg_tables shows a table made while a lock was awaited.
const locateTablesQuery = `WITH found AS (SELECT schemaname, array_position(current_schemas(false), schemaname) AS position
		FROM pg_catalog.pg_tables WHERE tablename = $1)
	SELECT (SELECT schemaname::text FROM found WHERE position IS NOT NULL ORDER BY position LIMIT 1), current_schema()::text,
		ARRAY(SELECT schemaname::text FROM found WHERE position IS NULL AND schemaname IN (SELECT rolname FROM pg_catalog.pg_roles)
			AND current_setting('search_path') LIKE '%$user%'), ` + serverPlace

// start brings the schema up to date, and writes the statements for it.
func (s *store) start(ctx context.Context) (err error) {
	if err = s.migrate(ctx); err != nil {
		return err
	}
	s.errorColumn, err = scanner.ErrorColumnAdder{
		Find:     s.findErrorColumn,
		Add:      func(ctx context.Context) error { return s.Query(ctx, addErrorColumn, nil, nil, nil) },
		Classify: s.Classify,
	}.Ensure(ctx, s.config)
	s.sql = newStatements(s.expand, s.errorColumn)
	return err
}

func (s *store) findErrorColumn(ctx context.Context) (scanner.ErrorColumn, error) {
	var found bool
	err := s.pool.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass($1) AND attname = 'last_error')",
		s.expand("{tasks}")).Scan(&found)
	return scanner.ErrorColumn(found), err
}

// migrate runs no DDL on a schema that is up to date, so that it needs no right to.
func (s *store) migrate(ctx context.Context) error {
	// The lock is the transaction's, because a pooler does not keep sessions.
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		table := s.prefix.Expand("{schema}")
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext($1))", table); err != nil {
			return err
		}
		var found tableLocation
		if err := tx.QueryRow(ctx, locateTablesQuery, table).Scan(&found.schema, &found.creation, &found.otherSchemas, &found.place); err != nil {
			return err
		}
		if err := s.adopt(found); err != nil {
			return err
		}
		var version int
		if s.exists {
			if err := tx.QueryRow(ctx, s.expand(scanner.VersionQuery)).Scan(&version); err != nil {
				return err
			}
		}
		statements, err := migrations.From(version, s.prefix)
		if err != nil || s.config.NoCreate {
			return err
		}
		s.exists = true
		for i := 0; err == nil && i < len(statements); i++ {
			_, err = tx.Exec(ctx, statements[i])
		}
		return err
	})
}

// adopt fixes the store's schema. The default search path gives each role its own,
// in which a producer and a worker would each make tables that the other never sees.
func (s *store) adopt(found tableLocation) error {
	s.exists, s.otherSchemas = found.schema != nil, found.otherSchemas
	if len(s.otherSchemas) > 0 && !s.exists {
		return fmt.Errorf("%w schema: the namespace's tables are in %q, which is another role's and is not on this role's search path; "+
			"set search_path in the URL, to that schema to share them, or to another to keep apart", backend.ErrInvalid, s.otherSchemas[0])
	}
	if len(s.otherSchemas) > 0 {
		s.config.Logger.Warn("tarry: other roles have tables of their own for this namespace, whose tasks are not seen here", "schemas", s.otherSchemas)
	}
	prefix := s.prefix
	if schema := cmp.Or(found.schema, found.creation); schema != nil {
		prefix = prefix.In(pgx.Identifier{*schema}.Sanitize())
	}
	s.expand = scanner.Expander(prefix, s.config.Lease, serverNow)
	s.home.Ask = s.askPlace
	s.home.Set(found.place)
	return nil
}

func (s *store) Drop(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, s.expand("DROP TABLE IF EXISTS {tasks}, {dead}, {schema}"))
	return err
}
