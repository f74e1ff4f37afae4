package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// Put waits up to a second for a locked row, and so keeps its connection. Once that
// has happened it looks for locks first.
func (s *store) Put(ctx context.Context, rows []scanner.Row, mode scanner.Mode) (kept []int, err error) {
	around := s.plain
	if mode.Keeps() {
		around = s.transaction
	}
	err = s.use(ctx, s.callers, around, func(ses *session) error {
		if s.recentLock.Seen() {
			where, args := whereKeys(rows)
			if err := ses.query(ctx, "SELECT 1 FROM "+byKey+where+" FOR UPDATE NOWAIT", args, nil, nil); err != nil {
				return err
			}
		}
		kept, err = put(ctx, ses, rows, mode)
		return err
	})
	if s.Classify(err) == scanner.LockTimeout {
		s.recentLock.Note()
	}
	return kept, err
}

const (
	insert = "INSERT INTO {tasks} (queue, id, due_at, first_at, attempt, token, headers, payload) VALUES "

	orReplace = ` ON DUPLICATE KEY UPDATE
		due_at = VALUES(due_at), first_at = VALUES(first_at), attempt = VALUES(attempt),
		headers = VALUES(headers), payload = VALUES(payload), token = 0, lease_until = 0`

	// Assignments see those before them, so lease_until comes last.
	orKeepPending = ` ON DUPLICATE KEY UPDATE
		due_at = IF(lease_until = 0, due_at, VALUES(due_at)), first_at = IF(lease_until = 0, first_at, VALUES(first_at)),
		attempt = IF(lease_until = 0, attempt, VALUES(attempt)), token = IF(lease_until = 0, token, VALUES(token)),
		headers = IF(lease_until = 0, headers, VALUES(headers)), payload = IF(lease_until = 0, payload, VALUES(payload)),
		lease_until = 0`

	sameSeries = "LEFT(headers, 9) <=> LEFT(VALUES(headers), 9)"

	// The choice rests on two columns that it changes. So it is made once, and the other
	// assignments see whether the row has got the mark.
	orKeepSeries = ` ON DUPLICATE KEY UPDATE token = IF(lease_until = 0 OR ` + sameSeries + `, token, VALUES(token)),
		due_at = IF(token = VALUES(token), VALUES(due_at), due_at), first_at = IF(token = VALUES(token), VALUES(first_at), first_at),
		attempt = IF(token = VALUES(token), VALUES(attempt), attempt), lease_until = IF(token = VALUES(token), 0, lease_until),
		headers = IF(token = VALUES(token), VALUES(headers), headers), payload = IF(token = VALUES(token), VALUES(payload), payload)`

	// Here headers come last. A pending row's token is that of Backend.Remove, which
	// every write takes away.
	orDeclare = ` ON DUPLICATE KEY UPDATE payload = VALUES(payload),
		due_at = IF(` + sameSeries + `, due_at, VALUES(due_at)), first_at = IF(` + sameSeries + `, first_at, VALUES(first_at)),
		attempt = IF(` + sameSeries + `, attempt, VALUES(attempt)),
		token = IF(` + sameSeries + ` AND lease_until <> 0, token, 0), lease_until = IF(` + sameSeries + `, lease_until, 0),
		headers = IF(` + sameSeries + `, CONCAT(LEFT(headers, 17), SUBSTRING(VALUES(headers), 18)), VALUES(headers))`
)

var onConflict = [scanner.Modes]string{
	scanner.Replace: orReplace, scanner.Keep: orKeepPending, scanner.KeepSeries: orKeepSeries, scanner.Declare: orDeclare,
}

// put needs a transaction to keep rows. The server does not say which it kept, so
// those that it stores have a mark for their token.
func put(ctx context.Context, ses *session, rows []scanner.Row, mode scanner.Mode) (kept []int, err error) {
	var mark int64
	if mode.Keeps() {
		mark = randomMark()
	}
	args := make([]any, 0, 8*len(rows))
	for _, r := range rows {
		args = append(args, []byte(r.Queue), r.ID, r.Due, r.First, r.Attempt, mark, r.Headers, r.Payload)
	}
	ses.add(insert+repeat("(?,?,?,?,?,?,?,?)", len(rows))+onConflict[mode], args...)
	if !mode.Keeps() {
		return nil, nil
	}
	var key [2]string
	stored := map[[2]string]bool{}
	where, args := whereKeys(rows)
	err = ses.query(ctx, "SELECT queue, id FROM "+byKey+where+" AND token = ? LIMIT ?", append(args, mark, len(rows)),
		[]any{&key[0], &key[1]}, func() { stored[key] = true })
	if err != nil {
		return nil, err
	}
	return scanner.Kept(rows, stored), nil
}

// randomMark returns a negative number, which no token or lease is.
func randomMark() int64 { return -1 - rand.Int64N(math.MaxInt64) }

// whereKeys selects rows, which are in order of queue.
func whereKeys(rows []scanner.Row) (where string, args []any) {
	var terms []string
	for len(rows) > 0 {
		n := slices.IndexFunc(rows, func(r scanner.Row) bool { return r.Queue != rows[0].Queue })
		if n < 0 {
			n = len(rows)
		}
		more, ids := idTerms(rows[0].Queue, rows[:n], func(r scanner.Row) []byte { return r.ID })
		terms, args, rows = append(terms, more...), append(args, ids...), rows[n:]
	}
	return " WHERE (" + strings.Join(terms, " OR ") + ")", args
}

func (s *store) Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error) {
	s.commits.awaitIn(ctx, queue)
	err = s.use(ctx, s.callers, s.transaction, func(ses *session) error {
		leaseUntil, err = remove(ctx, ses, queue, id, "FOR UPDATE NOWAIT")
		return err
	})
	return leaseUntil, err
}

func (s *store) Reschedule(ctx context.Context, queue string, id []byte, due int64) (running bool, err error) {
	const row = " WHERE queue = ? AND id = ?"
	s.commits.awaitIn(ctx, queue)
	err = s.use(ctx, s.callers, s.transaction, func(ses *session) error {
		missing := sql.ErrNoRows
		err := ses.query(ctx, "SELECT lease_until > {now} FROM "+byKey+row+" FOR UPDATE NOWAIT", []any{[]byte(queue), id}, []any{&running}, func() { missing = nil })
		if err = cmp.Or(err, missing); err == nil && !running {
			ses.add("UPDATE "+byKey+" SET "+scanner.Rescheduling(s.errorColumn, "?")+row, due, due, []byte(queue), id)
		}
		return err
	})
	return running, err
}

func remove(ctx context.Context, ses *session, queue string, id []byte, lock string) (leaseUntil int64, err error) {
	const row = " FROM {tasks} WHERE queue = ? AND id = ? "
	missing := sql.ErrNoRows
	err = ses.query(ctx, "SELECT lease_until"+row+lock, []any{[]byte(queue), id}, []any{&leaseUntil}, func() { missing = nil })
	if err = cmp.Or(err, missing); err == nil {
		ses.add("DELETE"+row, []byte(queue), id)
	}
	return leaseUntil, err
}
