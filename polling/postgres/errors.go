package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// The server's error codes, and classes of them.
const (
	dataException        = "22"
	constraintViolation  = "23"
	readOnlyTransaction  = "25006"
	badAuthorization     = "28"
	noSuchDatabase       = "3D"
	noSchemaToCreateIn   = "3F000"
	serializationFailure = "40001"
	deadlock             = "40P01"
	noPrivilege          = "42501"
	noSuchColumn         = "42703"
	noSuchTable          = "42P01"
	limitExceeded        = "54"
	lockTimeout          = "55P03"
	cancelled            = "57014"
	raisedByTrigger      = "P0"
)

// hasCode reports whether the server answered with one of the codes or classes.
func hasCode(err error, codes ...string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(e.Code, code) })
}

func (*store) Classify(err error) scanner.Class {
	switch {
	case hasCode(err, serializationFailure, deadlock):
		return scanner.Contended
	case hasCode(err, lockTimeout), wasCancelled(err):
		return scanner.LockTimeout
	case hasCode(err, dataException, constraintViolation, noPrivilege, noSuchColumn, noSuchTable, limitExceeded, raisedByTrigger):
		return scanner.Refused
	}
	return scanner.Unknown
}

// wasCancelled is true of a lock timeout that fires between two waits: the server
// forgets the cause, and blames a request. A statement timeout has the same code,
// and would only come again.
func wasCancelled(err error) bool {
	return hasCode(err, cancelled) && strings.Contains(err.Error(), "user request")
}

func isReadOnly(err error) bool {
	return hasCode(err, readOnlyTransaction) || errors.Is(err, scanner.ErrReadOnly)
}

func openError(err error) error {
	switch {
	case errors.Is(err, backend.ErrInvalid):
		return err
	case hasCode(err, badAuthorization, noSuchDatabase):
		return fmt.Errorf("%w credentials or database: %w", backend.ErrInvalid, err)
	case hasCode(err, noPrivilege, noSchemaToCreateIn):
		return fmt.Errorf("%w rights: %w; %w", backend.ErrInvalid, err, scanner.ErrCannotCreate)
	}
	return fmt.Errorf("tarry: postgres: %w", err)
}
