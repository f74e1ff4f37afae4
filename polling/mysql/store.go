package mysql

import (
	"context"
	"database/sql"
	"errors"

	"github.com/tarry-go/tarry/polling"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// serverNow depends on no time zone.
const serverNow = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)"

// Every statement names its index: on a small table the server would rather
// scan, and a scan waits for the locks of rows that are none of its business.
const (
	byKey = "{tasks} FORCE INDEX (PRIMARY)"
	byDue = "{tasks} FORCE INDEX (due)"
)

type store struct {
	config polling.Config

	db, upkeepDB    *sql.DB          // the same, if they are the caller's
	reserve         *scanner.Reserve // nil unless they are
	callers, upkeep source

	plain, transaction frame

	// These are found as the store starts.
	expand      func(string) string
	pipelines   bool
	exists      bool
	home        scanner.Home
	cluster     string
	errorColumn scanner.ErrorColumn

	recentLock scanner.RecentLock
	commits    commits
}

// ownStore closes its pools.
func ownStore(db, upkeepDB *sql.DB, config polling.Config) *store {
	s := &store{config: config, db: db, upkeepDB: upkeepDB, callers: from(db), upkeep: from(upkeepDB)}
	s.plain, s.transaction = frames(true, config.Lease)
	return s
}

func sharedStore(db *sql.DB, config polling.Config) *store {
	reserve := scanner.ReserveIn(db)
	s := &store{config: config, db: db, upkeepDB: db, callers: from(db), upkeep: reserve.Use, reserve: reserve}
	s.plain, s.transaction = frames(false, config.Lease)
	return s
}

// Scan also notices a server that has become a reader, where it would find nothing to do.
func (s *store) Scan(ctx context.Context, queue string, after int64) (outlook scanner.Outlook, err error) {
	s.commits.awaitIn(ctx, queue)
	err = s.use(ctx, s.upkeep, s.plain, func(ses *session) error {
		var writable bool
		var due int64
		outlook.Next = nil
		ses.addQuery(`SELECT due_at FROM `+byDue+` WHERE queue = ? AND lease_until = 0 AND due_at > ? ORDER BY due_at LIMIT {ahead}`,
			[]any{[]byte(queue), after}, []any{&due}, func() { outlook.Next = append(outlook.Next, due) })
		err := ses.query(ctx, `SELECT
			(SELECT due_at FROM `+byDue+` WHERE queue = ? AND lease_until = 0 ORDER BY due_at LIMIT 1),
			(SELECT lease_until FROM `+byDue+` WHERE queue = ? AND lease_until > 0 ORDER BY lease_until LIMIT 1) - {now},
			EXISTS (SELECT 1 FROM `+byKey+` WHERE queue = '`+scanner.PausedQueue+`' AND id = ?), `+isWritable,
			[]any{[]byte(queue), []byte(queue), []byte(queue)}, append(outlook.Fields(), &writable), func() {})
		if err == nil && !writable {
			return scanner.ErrReadOnly
		}
		return err
	})
	return outlook, err
}

// isWritable allows for servers that give the variable as a word.
const isWritable = "CONCAT(@@read_only) IN ('0', 'OFF')"

// Ending is a transaction for the sake of its frame: a long result could find the client frozen.
func (s *store) Ending(ctx context.Context, queue string, within int64) (leases []scanner.Lease, err error) {
	err = s.use(ctx, s.upkeep, s.transaction, func(ses *session) error {
		leases, err = scanner.ReadLeases(func(fields []any, each func()) error {
			return ses.query(ctx, `SELECT `+scanner.LeaseColumns+` FROM `+byDue+`
				WHERE queue = ? AND lease_until BETWEEN 1 AND {now} + ? ORDER BY lease_until LIMIT ? FOR UPDATE SKIP LOCKED`,
				[]any{[]byte(queue), within, scanner.MaxEnding}, fields, each)
		})
		return err
	})
	return leases, err
}

// Book has the session remember the answer, since an upsert returns nothing. In a
// transaction, a worker that froze would keep the row from all the others.
func (s *store) Book(ctx context.Context, queue string, b scanner.Booking) (first int64, err error) {
	err = s.use(ctx, s.upkeep, s.plain, func(ses *session) error {
		ses.add(`INSERT INTO {tasks} (queue, id, due_at, first_at, attempt, token) VALUES ('`+scanner.RateQueue+`', ?, 0, ?, 0, LAST_INSERT_ID(?))
			ON DUPLICATE KEY UPDATE token = LAST_INSERT_ID(GREATEST(?, first_at + ?)),
				first_at = IF(first_at + ? <= ?, GREATEST(?, first_at + ?) + ?, first_at)`,
			[]byte(queue), b.From+b.Span, b.From, b.From, b.Interval, b.Interval, b.Latest, b.From, b.Interval, b.Span)
		return ses.query(ctx, "SELECT LAST_INSERT_ID()", nil, []any{&first}, func() {})
	})
	return first, err
}

func (s *store) Query(ctx context.Context, query string, args, fields []any, each func()) error {
	s.commits.awaitIn(ctx, "")
	return s.use(ctx, s.callers, s.plain, func(ses *session) error { return ses.query(ctx, query, args, fields, each) })
}

func (s *store) Exists() bool { return s.exists }

func (s *store) ErrorColumn() scanner.ErrorColumn { return s.errorColumn }

func (s *store) Reserve() *scanner.Reserve { return s.reserve }

func (s *store) Close() error {
	s.commits.running.Wait()
	if s.reserve != nil {
		return s.reserve.Close()
	}
	return errors.Join(s.db.Close(), s.upkeepDB.Close())
}
