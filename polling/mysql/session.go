package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A setting is a session variable and its value.
type setting struct{ name, value string }

// needed is the state that tarry's statements depend on, whatever the defaults of
// the server or the URL. A lock is waited for as briefly as the server allows.
var needed = []setting{
	{"autocommit", "1"},
	{"innodb_lock_wait_timeout", "1"},
	{"sql_safe_updates", "0"},
	{"sql_select_limit", "18446744073709551615"},
}

// deadlines has the server end a transaction whose client has frozen, and so free
// its rows while the rest of their lease still runs.
func deadlines(lease time.Duration) []setting {
	seconds := fmt.Sprint(int64(max(time.Second, lease/2) / time.Second))
	return []setting{{"wait_timeout", seconds}, {"net_read_timeout", seconds}, {"net_write_timeout", seconds}}
}

// override returns a statement that applies settings, and one that undoes that.
func override(settings []setting) (apply, undo string) {
	var saves, sets, restores []string
	for _, s := range settings {
		saves = append(saves, fmt.Sprintf("@tarry_%s = @@SESSION.%[1]s", s.name))
		sets = append(sets, fmt.Sprintf("SESSION %s = %s", s.name, s.value))
		restores = append(restores, fmt.Sprintf("SESSION %s = @tarry_%[1]s", s.name))
	}
	return "SET " + strings.Join(append(saves, sets...), ", "), "SET " + strings.Join(restores, ", ")
}

// A frame is the statements that go around a piece of work: before it, and after
// it has succeeded or failed.
type frame struct{ begin, commit, rollback []string }

// frames returns those of a lone statement and of a transaction. A connection of
// the caller's gets its settings for each use, and goes back as it was.
func frames(owned bool, lease time.Duration) (plain, transaction frame) {
	// The endings are spelled out, since completion_type can change their meaning.
	const start, commit, rollback = "START TRANSACTION", "COMMIT AND NO CHAIN NO RELEASE", "ROLLBACK AND NO CHAIN NO RELEASE"
	if owned {
		apply, undo := override(deadlines(lease))
		return frame{}, frame{[]string{apply, start}, []string{commit, undo}, []string{rollback, undo}}
	}
	apply, undo := override(needed)
	plain = frame{[]string{apply}, []string{undo}, []string{undo}}
	apply, undo = override(append(deadlines(lease), needed...))
	return plain, frame{[]string{apply, "SET " + readCommitted, start}, []string{commit, undo}, []string{rollback, undo}}
}

// readCommitted avoids the gap locks of REPEATABLE READ, which deadlock with inserts.
const readCommitted = "TRANSACTION ISOLATION LEVEL READ COMMITTED"

// A connector gives tarry's own connections their settings once and for all.
type connector struct{ driver.Connector }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	session, ok := conn.(driver.ExecerContext)
	if err != nil || !ok {
		return conn, err
	}
	apply, _ := override(needed)
	for _, statement := range []string{apply, "SET SESSION " + readCommitted} {
		if _, err := session.ExecContext(ctx, statement, nil); err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}

// A session sends statements on one connection. It keeps those with no result
// until the next query or its end, and where it may, sends them all in one round trip.
type session struct {
	conn      scanner.Querier
	expand    func(string) string
	pipelines bool
	pending   []statement
}

type statement struct {
	text string
	args []any
}

func (s *session) add(text string, args ...any) {
	s.pending = append(s.pending, statement{s.expand(text), args})
}

func (s *session) addAll(texts []string) {
	for _, text := range texts {
		s.pending = append(s.pending, statement{text: text})
	}
}

// query is scanner.Query, after the pending statements.
func (s *session) query(ctx context.Context, text string, args, fields []any, each func()) error {
	s.add(text, args...)
	last, err := s.sendAllButLast(ctx)
	if err != nil {
		return err
	}
	return scanner.Query(ctx, s.conn, last.text, last.args, fields, each)
}

func (s *session) flush(ctx context.Context) error {
	if len(s.pending) == 0 {
		return nil
	}
	last, err := s.sendAllButLast(ctx)
	if err == nil {
		_, err = s.conn.ExecContext(ctx, last.text, last.args...)
	}
	return err
}

// sendAllButLast returns what is left to send, which in a pipeline is everything.
// Either way, no statement runs after one that has failed.
func (s *session) sendAllButLast(ctx context.Context) (last statement, err error) {
	pending := s.pending
	s.pending = nil
	if s.pipelines && len(pending) > 1 {
		texts := make([]string, len(pending))
		for i, p := range pending {
			texts[i], last.args = p.text, append(last.args, p.args...)
		}
		last.text = strings.Join(texts, "; ")
		return last, nil
	}
	for _, p := range pending[:len(pending)-1] {
		if _, err := s.conn.ExecContext(ctx, p.text, p.args...); err != nil {
			return last, err
		}
	}
	return pending[len(pending)-1], nil
}

// A source calls a function with a connection.
type source func(context.Context, func(*sql.Conn) error) error

func from(db *sql.DB) source {
	return func(ctx context.Context, f func(*sql.Conn) error) error { return scanner.Borrow(ctx, db, f) }
}

// use runs work in a frame. After a switch-over the pool may be full of connections
// to what is now a reader, so it discards those until it has a new one.
//
// A sql.Tx would not do: the driver's commit ignores its context.
func (s *store) use(ctx context.Context, connect source, around frame, work func(*session) error) (err error) {
	for range max(s.db.Stats().OpenConnections, s.upkeepDB.Stats().OpenConnections) + 2 {
		err = connect(ctx, func(conn *sql.Conn) error { return s.useConn(ctx, conn, around, work) })
		if !isReadOnly(err) {
			break
		}
	}
	return err
}

func (s *store) useConn(ctx context.Context, conn *sql.Conn, around frame, work func(*session) error) error {
	ses := &session{conn: conn, expand: s.expand, pipelines: s.pipelines}
	ses.addAll(around.begin)
	err := work(ses)
	if err == nil {
		ses.addAll(around.commit)
		err = ses.flush(ctx)
	}
	if err == nil {
		return nil
	}
	ses.pending = nil
	ses.addAll(around.rollback)
	if isReadOnly(err) || ses.flush(ctx) != nil {
		scanner.Discard(conn)
	}
	return err
}
