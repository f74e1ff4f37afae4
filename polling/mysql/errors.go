package mysql

import (
	"errors"

	"github.com/go-sql-driver/mysql"

	"github.com/tarry-go/tarry/polling/internal/scanner"
)

// The server's error numbers.
const (
	errRecordChanged    = 1020
	errDatabaseDenied   = 1044
	errAccessDenied     = 1045
	errNoSuchDatabase   = 1049
	errNoSuchColumn     = 1054
	errTableDenied      = 1142
	errColumnDenied     = 1143
	errNoSuchTable      = 1146
	errPacketTooLarge   = 1153
	errLockTimeout      = 1205
	errDeadlock         = 1213
	errReadOnlyOption   = 1290
	errBadString        = 1366
	errTooLong          = 1406
	errReferenced       = 1451
	errSignal           = 1644 // a trigger's
	errStatementLogging = 1665
	errReadOnlyTx       = 1792
	errReadOnlyMode     = 1836
	errGroupConflict    = 3101 // Group Replication has rolled the transaction back
	errWouldWait        = 3572
)

func errorNumber(err error) uint16 {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

func (*store) Classify(err error) scanner.Class {
	switch errorNumber(err) {
	case errDeadlock, errRecordChanged, errGroupConflict:
		return scanner.Contended
	case errLockTimeout, errWouldWait:
		return scanner.LockTimeout
	case errTableDenied, errColumnDenied, errNoSuchTable, errNoSuchColumn,
		errPacketTooLarge, errBadString, errTooLong, errReferenced, errSignal, errStatementLogging:
		return scanner.Refused
	}
	if errors.Is(err, mysql.ErrPktTooLarge) {
		return scanner.Refused
	}
	return scanner.Unknown
}

func isReadOnly(err error) bool {
	n := errorNumber(err)
	return n == errReadOnlyOption || n == errReadOnlyTx || n == errReadOnlyMode || errors.Is(err, scanner.ErrReadOnly)
}
