package sqlite

import (
	"errors"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// Classify never says LockTimeout: there is one lock, and no batch can be split around it.
func (*store) Classify(err error) scanner.Class {
	switch primaryCode(err) {
	case sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL:
		return scanner.Contended
	case sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_TOOBIG, sqlite3.SQLITE_AUTH:
		return scanner.Refused
	}
	return scanner.Unknown
}

// messages are SQLite's own, which is all that another driver's errors have in common.
var messages = map[string]int{
	"database is locked":                   sqlite3.SQLITE_BUSY,
	"locking protocol":                     sqlite3.SQLITE_PROTOCOL,
	"attempt to write a readonly database": sqlite3.SQLITE_READONLY,
}

func primaryCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code() & 0xff
	}
	for message, code := range messages {
		if err != nil && strings.Contains(err.Error(), message) {
			return code
		}
	}
	return 0
}
