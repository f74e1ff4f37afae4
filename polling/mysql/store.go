package mysql

import (
	"context"
	"database/sql"
	"strings"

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
	db     *sql.DB
	owned  bool
	prefix scanner.Prefix
	expand func(string) string
}

func newStore(db *sql.DB, config polling.Config) *store {
	return &store{db: db, prefix: scanner.PrefixOf(config.Namespace), expand: scanner.Expander(config, serverNow)}
}

// transact avoids the gap locks of REPEATABLE READ, which deadlock with inserts.
func (s *store) transact(ctx context.Context, f func(*sql.Tx) error) error {
	if s.owned {
		return scanner.Transact(ctx, s.db, nil, f)
	}
	return scanner.Transact(ctx, s.db, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, f)
}

func (s *store) exec(ctx context.Context, q scanner.Querier, query string, args ...any) (int64, error) {
	return scanner.Affected(q.ExecContext(ctx, s.expand(query), args...))
}

func (s *store) Scan(ctx context.Context, queue string, after int64) (outlook scanner.Outlook, err error) {
	err = s.db.QueryRowContext(ctx, s.expand(`SELECT
		(SELECT due_at FROM `+byDue+` WHERE queue = ? AND lease_until = 0 ORDER BY due_at LIMIT 1),
		(SELECT due_at FROM `+byDue+` WHERE queue = ? AND lease_until = 0 AND due_at > ? ORDER BY due_at LIMIT 1),
		(SELECT lease_until FROM `+byDue+` WHERE queue = ? AND lease_until > 0 ORDER BY lease_until LIMIT 1) - {now}`),
		[]byte(queue), []byte(queue), after, []byte(queue)).Scan(outlook.Fields()...)
	return outlook, err
}

func (s *store) Claim(ctx context.Context, queue string, now, token int64, limit int) (rows []scanner.Row, err error) {
	err = s.transact(ctx, func(tx *sql.Tx) error {
		rows, err = scanner.ReadRows(tx.QueryContext(ctx, s.expand(`SELECT `+scanner.ClaimColumns+` FROM `+byDue+`
			WHERE queue = ? AND lease_until = 0 AND due_at <= ? ORDER BY due_at LIMIT ? FOR UPDATE SKIP LOCKED`),
			[]byte(queue), now, limit))
		if err != nil || len(rows) == 0 {
			return err
		}
		_, err = s.updateLocked(ctx, tx, "lease_until = {now} + {lease}, token = ?", token, queue, rows)
		return err
	})
	return rows, err
}

func (s *store) Reclaim(ctx context.Context, queue string) (n int64, err error) {
	err = s.transact(ctx, func(tx *sql.Tx) error {
		rows, err := scanner.ReadRows(tx.QueryContext(ctx, s.expand(`SELECT id, 0, 0, 0, NULL, NULL FROM `+byDue+`
			WHERE queue = ? AND lease_until BETWEEN 1 AND {now} LIMIT 10000 FOR UPDATE SKIP LOCKED`), []byte(queue)))
		if err != nil || len(rows) == 0 {
			return err
		}
		n, err = s.updateLocked(ctx, tx, "lease_until = 0, attempt = attempt + 1, token = ?", 0, queue, rows)
		return err
	})
	return n, err
}

func (s *store) updateLocked(ctx context.Context, tx *sql.Tx, set string, token int64, queue string, rows []scanner.Row) (int64, error) {
	args := []any{token, []byte(queue)}
	for _, r := range rows {
		args = append(args, r.ID)
	}
	return s.exec(ctx, tx, "UPDATE "+byKey+" SET "+set+" WHERE queue = ? AND id IN ("+repeat("?", len(rows))+")", args...)
}

func (s *store) Settle(ctx context.Context, queue string, kind scanner.Kind, changes []scanner.Change) error {
	where, args := claimed(queue, changes)
	switch kind {
	case scanner.Remove:
		_, err := s.exec(ctx, s.db, "DELETE {tasks} FROM "+byKey+where, args...)
		return err
	case scanner.Extend:
		_, err := s.exec(ctx, s.db, "UPDATE "+byKey+" SET lease_until = {now} + {lease}"+where, args...)
		return err
	}
	return s.transact(ctx, func(tx *sql.Tx) error {
		settleOne := s.requeue
		if kind == scanner.Bury {
			settleOne = s.bury
		}
		for _, c := range changes {
			if err := settleOne(ctx, tx, queue, c); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *store) requeue(ctx context.Context, tx *sql.Tx, queue string, c scanner.Change) error {
	where, args := claimed(queue, []scanner.Change{c})
	_, err := s.exec(ctx, tx, "UPDATE "+byKey+" SET token = 0, lease_until = 0, due_at = ?, attempt = ?"+where,
		append([]any{c.Due, c.Attempt}, args...)...)
	return err
}

func (s *store) bury(ctx context.Context, tx *sql.Tx, queue string, c scanner.Change) error {
	where, args := claimed(queue, []scanner.Change{c})
	_, err := s.exec(ctx, tx, `INSERT INTO {dead} (queue, id, due_at, first_at, attempt, died_at, reason, headers, payload)
		SELECT queue, id, due_at, first_at, attempt, {now}, ?, headers, payload FROM `+byKey+where+" FOR UPDATE",
		append([]any{[]byte(c.Reason)}, args...)...)
	if err == nil {
		_, err = s.exec(ctx, tx, "DELETE {tasks} FROM "+byKey+where, args...)
	}
	return err
}

// claimed selects the rows that still have the changes' tokens. Rows that were
// claimed together share a token, so the condition is short.
func claimed(queue string, changes []scanner.Change) (where string, args []any) {
	ids := map[int64][]any{}
	for _, c := range changes {
		ids[c.Token] = append(ids[c.Token], c.ID)
	}
	var terms []string
	args = []any{[]byte(queue)}
	for token, group := range ids {
		terms = append(terms, "token = ? AND id IN ("+repeat("?", len(group))+")")
		args = append(append(args, token), group...)
	}
	return " WHERE queue = ? AND (" + strings.Join(terms, " OR ") + ")", args
}

func repeat(item string, n int) string { return strings.Repeat(item+",", n-1) + item }

func (s *store) Query(ctx context.Context, query string, args, fields []any, each func()) error {
	return scanner.Query(ctx, s.db, query, args, fields, each)
}

func (s *store) Contended(err error) bool {
	n := errorNumber(err)
	return n == errDeadlock || n == errLockTimeout || n == errRecordChanged
}

func (s *store) Close() error {
	if s.owned {
		return s.db.Close()
	}
	return nil
}
