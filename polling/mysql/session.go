package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// A session sends statements on one connection. It keeps them until a result is needed
// or its end, and where it may, sends them all in one round trip.
type session struct {
	conn      scanner.Querier
	expand    func(string) string
	pipelines bool
	pending   []statement

	// afterResults, if set, is called when a pipeline's results have been read, as its last statements run.
	afterResults func()
}

// A statement with fields has a result, which is read as by scanner.ReadAll.
type statement struct {
	text         string
	args, fields []any
	each         func()
}

func (s *session) add(text string, args ...any) { s.addQuery(text, args, nil, nil) }

// addQuery has its result read at the next flush.
func (s *session) addQuery(text string, args, fields []any, each func()) {
	s.pending = append(s.pending, statement{s.expand(text), args, fields, each})
}

func (s *session) addAll(texts []string) {
	for _, text := range texts {
		s.pending = append(s.pending, statement{text: text})
	}
}

// query is scanner.Query, after the pending statements.
func (s *session) query(ctx context.Context, text string, args, fields []any, each func()) error {
	s.addQuery(text, args, fields, each)
	return s.flush(ctx)
}

// flush runs no statement after one that has failed.
func (s *session) flush(ctx context.Context) error {
	pending := s.pending
	s.pending = nil
	if s.pipelines && len(pending) > 1 {
		return s.sendTogether(ctx, pending)
	}
	for _, p := range pending {
		if err := scanner.Query(ctx, s.conn, p.text, p.args, p.fields, p.each); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) sendTogether(ctx context.Context, statements []statement) error {
	var texts []string
	var args []any
	var queries []statement
	for _, p := range statements {
		texts, args = append(texts, p.text), append(args, p.args...)
		if len(p.fields) > 0 {
			queries = append(queries, p)
		}
	}
	text := strings.Join(texts, "; ")
	if len(queries) == 0 {
		return scanner.Query(ctx, s.conn, text, args, nil, nil)
	}
	results, err := s.conn.QueryContext(ctx, text, args...)
	if err != nil {
		return err
	}
	defer results.Close()
	for i, q := range queries {
		if i > 0 && !results.NextResultSet() {
			return cmp.Or(results.Err(), errors.New("the server left out a result"))
		}
		if err := scanner.ReadAll(results, q.fields, q.each); err != nil {
			return err
		}
	}
	if s.afterResults != nil {
		s.afterResults()
	}
	// Only this reports a failure of the statements after the last query, such as a commit.
	results.NextResultSet()
	return results.Err()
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
