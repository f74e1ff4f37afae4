package postgres

import "github.com/tarry-go/tarry/polling/internal/scanner"

// statements each take a whole batch, as arrays, so that one plan serves any size.
type statements struct {
	delete, reschedule, scan, claim, ending, removeAll, book string

	put    [scanner.Modes]string
	settle map[scanner.Kind]string
}

// Settings go before a statement, in the same round trip, and last as long as its
// transaction. So they work through a pooler, and leave a caller's session as it was.
//
// A statement gives up on a lock almost at once, and is repeated: waiting would
// keep its connection, and the rest of its batch.
const (
	// callerSettings make an acknowledged write wait for the disk.
	callerSettings = `SELECT set_config('lock_timeout', '25ms', true), set_config('synchronous_commit',
		replace(current_setting('synchronous_commit'), 'off', 'on'), true)`

	// Under workerSettings commits do not wait for the disk: losing the last of
	// them in a crash can only repeat a task. There are no sequential scans, which
	// a plan that was cached while the table was empty would keep for ever, and no
	// bitmap scans, which do not mark the index entries of finished tasks for later
	// scans to skip.
	workerSettings = `SELECT set_config('synchronous_commit', 'off', true), set_config('lock_timeout', '25ms', true),
		set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
		set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true), set_config('jit', 'off', true)`
)

const (
	serverNow  = "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"
	isWritable = "current_setting('transaction_read_only') = 'off'"

	insert = `INSERT INTO {tasks} AS t (queue, id, due_at, first_at, attempt, headers, payload)
		SELECT * FROM unnest($1::text[], $2::bytea[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[], $7::bytea[])
		ON CONFLICT (id, queue) DO UPDATE SET `

	upsert = insert + `due_at = excluded.due_at, first_at = excluded.first_at, attempt = excluded.attempt,
		headers = excluded.headers, payload = excluded.payload, lease_until = 0, token = 0`

	sameSeries = "substr(t.headers, 1, 9) IS NOT DISTINCT FROM substr(excluded.headers, 1, 9)"

	// A pending row's token is that of Backend.Remove, which every write takes away.
	declare = insert + `payload = excluded.payload,
		due_at      = CASE WHEN ` + sameSeries + ` THEN t.due_at ELSE excluded.due_at END,
		first_at    = CASE WHEN ` + sameSeries + ` THEN t.first_at ELSE excluded.first_at END,
		attempt     = CASE WHEN ` + sameSeries + ` THEN t.attempt ELSE excluded.attempt END,
		token       = CASE WHEN ` + sameSeries + ` AND t.lease_until <> 0 THEN t.token ELSE 0 END,
		lease_until = CASE WHEN ` + sameSeries + ` THEN t.lease_until ELSE 0 END,
		headers     = CASE WHEN ` + sameSeries + ` THEN substr(t.headers, 1, 17) || substr(excluded.headers, 18) ELSE excluded.headers END`

	claimed = "t.queue = $1 AND t.id = c.id AND t.token = c.token"
)

// settling returns a statement that locks what it can of some claimed rows, as
// "mine", and changes those. It returns the index of each other, and whether that is
// still there. Beside IDs and tokens, the changes may have more arrays and columns.
func settling(arrays, columns, condition, change string) string {
	return `WITH given AS (SELECT * FROM unnest($2::bytea[], $3::bigint[]` + arrays + `) WITH ORDINALITY c (id, token` + columns + `, n)),
		mine AS MATERIALIZED (SELECT c.* FROM given c, {tasks} t WHERE ` + claimed + condition + ` FOR UPDATE OF t SKIP LOCKED),
		` + change + `
		SELECT n - 1, (SELECT count(*) > 0 FROM {tasks} t WHERE ` + claimed + `) FROM given c WHERE n NOT IN (SELECT n FROM mine)`
}

func updating(assignments string) string {
	return `changed AS (UPDATE {tasks} t SET ` + assignments + ` FROM mine c WHERE ` + claimed + `)`
}

func newStatements(expand func(string) string, column scanner.ErrorColumn) statements {
	remove := expand(settling("", "", "", `gone AS (DELETE FROM {tasks} t USING mine c WHERE `+claimed+`)`))
	return statements{
		put: [...]string{
			scanner.Replace:    expand(upsert),
			scanner.Keep:       expand(upsert + " WHERE t.lease_until <> 0 RETURNING queue, id"),
			scanner.KeepSeries: expand(upsert + " WHERE t.lease_until <> 0 AND NOT (" + sameSeries + ") RETURNING queue, id"),
			scanner.Declare:    expand(declare),
		},
		delete: expand(`DELETE FROM {tasks} WHERE queue = $1 AND id = $2 RETURNING lease_until`),
		reschedule: expand(`WITH found AS MATERIALIZED (SELECT lease_until > {now} AS running FROM {tasks} WHERE queue = $1 AND id = $2 FOR UPDATE),
			changed AS (UPDATE {tasks} SET ` + scanner.Rescheduling(column, "$3") + ` FROM found WHERE queue = $1 AND id = $2 AND NOT running)
			SELECT running FROM found`),
		book: expand(`INSERT INTO {tasks} AS t (queue, id, due_at, first_at, attempt, token)
			VALUES ('` + scanner.RateQueue + `', $1, 0, $2::bigint + $3::bigint, 0, $2)
			ON CONFLICT (id, queue) DO UPDATE SET token = GREATEST($2, t.first_at + $4),
				first_at = CASE WHEN t.first_at + $4 <= $5 THEN GREATEST($2, t.first_at + $4) + $3 ELSE t.first_at END
			RETURNING token`),
		scan: expand(`SELECT
			(SELECT due_at FROM {tasks} WHERE queue = $1 AND lease_until = 0 ORDER BY due_at LIMIT 1),
			(SELECT lease_until FROM {tasks} WHERE queue = $1 AND lease_until > 0 ORDER BY lease_until LIMIT 1) - {now},
			EXISTS (SELECT FROM {tasks} WHERE queue = '` + scanner.PausedQueue + `' AND id = $3),
			ARRAY(SELECT due_at FROM {tasks} WHERE queue = $1 AND lease_until = 0 AND due_at > $2 ORDER BY due_at LIMIT {ahead}), ` + isWritable),
		// ARRAY runs its query once. Under IN it could run again, and pass the limit.
		claim: expand(`UPDATE {tasks} SET token = $3, lease_until = {now} + {lease} WHERE ctid = ANY (ARRAY(
				SELECT ctid FROM {tasks} WHERE queue = $1 AND lease_until = 0 AND due_at BETWEEN $5 AND $2
				ORDER BY due_at LIMIT $4 FOR UPDATE SKIP LOCKED))
			RETURNING ` + scanner.ClaimColumns),
		ending: expand(`SELECT ` + scanner.LeaseColumns + ` FROM {tasks} WHERE queue = $1 AND lease_until > 0 AND lease_until <= {now} + $2
			ORDER BY lease_until LIMIT $3 FOR UPDATE SKIP LOCKED`),
		removeAll: expand(`DELETE FROM {tasks} t USING unnest($2::bytea[], $3::bigint[]) c (id, token) WHERE ` + claimed),
		settle: map[scanner.Kind]string{
			scanner.Remove:   remove,
			scanner.Withdraw: remove,
			scanner.Requeue: expand(settling(", $4::bigint[], $5::bigint[], $6::bigint[], $7::bytea[]", ", due_at, first_at, next_attempt, failure", "",
				updating(column.Assign("c.failure")+"token = 0, lease_until = 0, due_at = c.due_at, first_at = c.first_at, attempt = c.next_attempt"))),
			scanner.MarkDead: expand(settling(", $4::text[]", ", reason", "", `gone AS (DELETE FROM {tasks} t USING mine c WHERE `+claimed+`
					RETURNING t.queue, t.id, t.due_at, t.first_at, t.attempt, {now}, c.reason, t.headers, t.payload),
				buried AS (INSERT INTO {dead} (queue, id, due_at, first_at, attempt, died_at, reason, headers, payload) SELECT * FROM gone)`)),
			scanner.Extend: expand(settling("", "", "", updating("lease_until = {now} + {lease}"))),
			scanner.Reclaim: expand(settling("", "", " AND t.lease_until <= {now}",
				updating(column.Assign("NULL")+"token = 0, lease_until = 0, attempt = t.attempt + 1"))),
		},
	}
}
