package postgres

import "github.com/tarry-go/tarry/polling/internal/scanner"

// statements each take a whole batch, as arrays, so that one plan serves any size.
type statements struct {
	put, putOrKeep, delete, scan, claim, reclaim string

	settle map[scanner.Kind]string
}

// workerSettings goes before each of a worker's statements, in one round trip.
//
// Its commits do not wait for the disk: losing the last of them in a crash can
// only repeat a task. It has no sequential scans, which a plan that was cached
// while the table was empty would keep for ever, and no bitmap scans, which do
// not mark the index entries of finished tasks for later scans to skip.
const workerSettings = `SELECT set_config('synchronous_commit', 'off', true), set_config('lock_timeout', '1s', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true)`

const (
	serverNow = "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"

	upsert = `INSERT INTO {tasks} AS t (queue, id, due_at, first_at, attempt, headers, payload)
		SELECT * FROM unnest($1::text[], $2::bytea[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[], $7::bytea[])
		ON CONFLICT (id, queue) DO UPDATE SET
			due_at = excluded.due_at, first_at = excluded.first_at, attempt = excluded.attempt,
			headers = excluded.headers, payload = excluded.payload, lease_until = 0, token = 0`

	claimed = "t.queue = $1 AND t.id = c.id AND t.token = c.token"
)

func newStatements(expand func(string) string) statements {
	return statements{
		put:       expand(upsert),
		putOrKeep: expand(upsert + " WHERE t.lease_until <> 0 RETURNING queue, id"),
		delete:    expand(`DELETE FROM {tasks} WHERE queue = $1 AND id = $2 RETURNING lease_until`),
		scan: expand(`SELECT
			(SELECT due_at FROM {tasks} WHERE queue = $1 AND lease_until = 0 ORDER BY due_at LIMIT 1),
			(SELECT due_at FROM {tasks} WHERE queue = $1 AND lease_until = 0 AND due_at > $2 ORDER BY due_at LIMIT 1),
			(SELECT lease_until FROM {tasks} WHERE queue = $1 AND lease_until > 0 ORDER BY lease_until LIMIT 1) - {now}`),
		// ARRAY runs its query once. Under IN it could run again, and pass the limit.
		claim: expand(`UPDATE {tasks} SET token = $3, lease_until = {now} + {lease} WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM {tasks} WHERE queue = $1 AND lease_until = 0 AND due_at <= $2
				ORDER BY due_at LIMIT $4 FOR UPDATE SKIP LOCKED))
			RETURNING ` + scanner.ClaimColumns),
		reclaim: expand(`UPDATE {tasks} SET token = 0, lease_until = 0, attempt = attempt + 1 WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM {tasks} WHERE queue = $1 AND lease_until > 0 AND lease_until <= {now} FOR UPDATE SKIP LOCKED))`),
		settle: map[scanner.Kind]string{
			scanner.Remove: expand(`DELETE FROM {tasks} t USING unnest($2::bytea[], $3::bigint[]) c (id, token) WHERE ` + claimed),
			scanner.Requeue: expand(`UPDATE {tasks} t SET token = 0, lease_until = 0, due_at = c.due_at, attempt = c.attempt
				FROM unnest($2::bytea[], $3::bigint[], $4::bigint[], $5::bigint[]) c (id, token, due_at, attempt) WHERE ` + claimed),
			scanner.Bury: expand(`WITH gone AS (
					DELETE FROM {tasks} t USING unnest($2::bytea[], $3::bigint[], $4::text[]) c (id, token, reason) WHERE ` + claimed + `
					RETURNING t.queue, t.id, t.due_at, t.first_at, t.attempt, {now}, c.reason, t.headers, t.payload)
				INSERT INTO {dead} (queue, id, due_at, first_at, attempt, died_at, reason, headers, payload) SELECT * FROM gone`),
			// A row that someone has locked cannot be reclaimed either, and
			// waiting for it would let every other lease run out.
			scanner.Extend: expand(`UPDATE {tasks} SET lease_until = {now} + {lease} WHERE ctid = ANY (ARRAY(
				SELECT t.ctid FROM {tasks} t, unnest($2::bytea[], $3::bigint[]) c (id, token) WHERE ` + claimed + `
				FOR UPDATE OF t SKIP LOCKED))`),
		},
	}
}
