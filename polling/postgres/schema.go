package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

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

// migrate runs no DDL on a schema that is up to date, so that it needs no right to.
func (s *store) migrate(ctx context.Context) error {
	// The lock is the transaction's, because a pooler does not keep sessions.
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		table := s.prefix.Expand("{schema}")
		if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock(hashtext($1))", table); err != nil {
			return err
		}
		var exists bool
		var version int
		// Unlike to_regclass, this sees a table made while the lock was awaited.
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_catalog.pg_tables
			WHERE tablename = $1 AND schemaname = ANY (current_schemas(false)))`, table).Scan(&exists)
		if err == nil && exists {
			err = tx.QueryRow(ctx, s.prefix.Expand(scanner.VersionQuery)).Scan(&version)
		}
		if err != nil {
			return err
		}
		statements, err := migrations.From(version, s.prefix)
		for i := 0; err == nil && i < len(statements); i++ {
			_, err = tx.Exec(ctx, statements[i])
		}
		return err
	})
}

func (s *store) Drop(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, s.prefix.Expand("DROP TABLE IF EXISTS {tasks}, {dead}, {schema}"))
	return err
}
