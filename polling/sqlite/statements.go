package sqlite

import (
	"context"
	"database/sql"
	"errors"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A statement indexes queries. Each writes one row at a time, or takes a limit:
// a call into SQLite is cheap, and compiling a statement is not.
type statement int

const (
	putRow statement = iota
	keepRow
	keepSeries
	declareSeries
	deleteRow
	rescheduleRow
	bookSlots
	scanQueue
	claimRows
	endingLeases
	removeClaimed
	requeueClaimed
	copyToDead
	extendClaimed
	reclaimClaimed
	statementCount
)

const (
	serverNow = "CAST(unixepoch('subsec') * 1000 AS INTEGER)"
	claimed   = "queue = ?1 AND id = ?2 AND token = ?3"

	insert = `INSERT INTO {tasks} (queue, id, due_at, first_at, attempt, headers, payload) VALUES (?, ?, ?, ?, ?, ?, ?)
		ON CONFLICT (queue, id) DO UPDATE SET `
	upsert = insert + `due_at = excluded.due_at, first_at = excluded.first_at, attempt = excluded.attempt,
		headers = excluded.headers, payload = excluded.payload, lease_until = 0, token = 0`
	sameSeries = "substr(headers, 1, 9) IS substr(excluded.headers, 1, 9)"
)

var putters = [scanner.Modes]statement{
	scanner.Replace: putRow, scanner.Keep: keepRow, scanner.KeepSeries: keepSeries, scanner.Declare: declareSeries,
}

func newQueries(column scanner.ErrorColumn) [statementCount]string {
	return [...]string{
		putRow:     upsert,
		keepRow:    upsert + " WHERE lease_until <> 0",
		keepSeries: upsert + " WHERE lease_until <> 0 AND NOT (" + sameSeries + ")",
		// A pending row's token is that of Backend.Remove, which every write takes away.
		// Blobs are joined in hex, since || makes text, which a UTF-16 file cuts to an even length.
		declareSeries: insert + `payload = excluded.payload,
			due_at = iif(` + sameSeries + `, due_at, excluded.due_at), first_at = iif(` + sameSeries + `, first_at, excluded.first_at),
			attempt = iif(` + sameSeries + `, attempt, excluded.attempt),
			token = iif(` + sameSeries + ` AND lease_until <> 0, token, 0), lease_until = iif(` + sameSeries + `, lease_until, 0),
			headers = iif(` + sameSeries + `, unhex(hex(substr(headers, 1, 17)) || hex(substr(excluded.headers, 18))), excluded.headers)`,
		rescheduleRow: `UPDATE {tasks} SET ` + scanner.Rescheduling(column, "?3") + ` WHERE queue = ?1 AND id = ?2 AND lease_until <= {now}`,
		bookSlots: `INSERT INTO {tasks} (queue, id, due_at, first_at, attempt, token) VALUES ('` + scanner.RateQueue + `', ?1, 0, ?2 + ?3, 0, ?2)
			ON CONFLICT (queue, id) DO UPDATE SET token = max(?2, first_at + ?4),
				first_at = iif(first_at + ?4 <= ?5, max(?2, first_at + ?4) + ?3, first_at)
			RETURNING token`,
		deleteRow: `DELETE FROM {tasks} WHERE queue = ? AND id = ? RETURNING lease_until`,
		scanQueue: `SELECT
			(SELECT MIN(due_at) FROM {tasks} WHERE queue = ?1 AND lease_until = 0),
			(SELECT MIN(lease_until) FROM {tasks} WHERE queue = ?1 AND lease_until > 0) - {now},
			EXISTS (SELECT 1 FROM {tasks} WHERE queue = '` + scanner.PausedQueue + `' AND id = ?3),
			(SELECT json_group_array(due_at) FROM (
				SELECT due_at FROM {tasks} WHERE queue = ?1 AND lease_until = 0 AND due_at > ?2 ORDER BY due_at LIMIT {ahead}))`,
		// The unary plus keeps SQLite from compiling the statement anew for each limit.
		claimRows: `UPDATE {tasks} SET token = ?3, lease_until = {now} + {lease} WHERE rowid IN (
				SELECT rowid FROM {tasks} WHERE queue = ?1 AND lease_until = 0 AND due_at <= +?2 ORDER BY due_at LIMIT +?4)
			RETURNING ` + scanner.ClaimColumns,
		// It changes nothing, but like a claim it fails while another has the write lock.
		endingLeases: `UPDATE {tasks} SET token = token WHERE rowid IN (
				SELECT rowid FROM {tasks} WHERE queue = ?1 AND lease_until BETWEEN 1 AND {now} + ?2 ORDER BY lease_until LIMIT +?3)
			RETURNING ` + scanner.LeaseColumns,
		removeClaimed:  `DELETE FROM {tasks} WHERE ` + claimed,
		requeueClaimed: `UPDATE {tasks} SET ` + column.Assign("?7") + `token = 0, lease_until = 0, due_at = ?4, first_at = ?5, attempt = ?6 WHERE ` + claimed,
		copyToDead: `INSERT INTO {dead} (queue, id, due_at, first_at, attempt, died_at, reason, headers, payload)
			SELECT queue, id, due_at, first_at, attempt, {now}, ?4, headers, payload FROM {tasks} WHERE ` + claimed,
		extendClaimed: `UPDATE {tasks} SET lease_until = {now} + {lease} WHERE ` + claimed,
		reclaimClaimed: `UPDATE {tasks} SET ` + column.Assign("NULL") + `token = 0, lease_until = 0, attempt = attempt + 1
			WHERE lease_until <= {now} AND ` + claimed,
	}
}

// run is scanner.Query for a statement. One that is prepared cannot be given a
// connection, so it serves only the store's own pools.
func (s *store) run(ctx context.Context, db scanner.DB, which statement, args, fields []any, each func()) error {
	if !s.owned() {
		return scanner.Query(ctx, db, s.expand(s.queries[which]), args, fields, each)
	}
	rows, err := s.prepared[which].QueryContext(ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return scanner.ReadAll(rows, fields, each)
}

// prepare starts anew each time, since the queries may have changed.
func (s *store) prepare(ctx context.Context) error {
	if err := closeAll(s.prepared[:]); err != nil {
		return err
	}
	for which := range statementCount {
		db := s.writer
		if which == scanQueue {
			db = s.reader
		}
		stmt, err := db.PrepareContext(ctx, s.expand(s.queries[which]))
		if err != nil {
			return err
		}
		s.prepared[which] = stmt
	}
	return nil
}

func closeAll(stmts []*sql.Stmt) error {
	var errs []error
	for _, stmt := range stmts {
		if stmt != nil {
			errs = append(errs, stmt.Close())
		}
	}
	return errors.Join(errs...)
}
