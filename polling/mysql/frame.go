package mysql

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"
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
