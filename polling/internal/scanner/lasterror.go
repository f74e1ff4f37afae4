package scanner

import (
	"bytes"
	"context"
	"strconv"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/doctor"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/polling"
)

// The column last_error holds a task's first_at in decimal, a space, and the error.
// Put does not clear it, and older releases know nothing of it. So it counts only
// while first_at is the same and the attempt is not the first.

func errorStamp(first int64) []byte { return append(strconv.AppendInt(nil, first, 10), ' ') }

// encodeLastError returns nil for an outcome that has no error to record.
func encodeLastError(o backend.Outcome) []byte {
	if o.Action != backend.Retry || o.Reason == "" {
		return nil
	}
	return append(errorStamp(o.FirstAt.UnixNano()), limits.LastError(o.Reason)...)
}

func decodeLastError(r Row, stored []byte) string {
	if text, ok := bytes.CutPrefix(stored, errorStamp(r.First)); ok && r.Attempt > 1 {
		return string(text)
	}
	return ""
}

// An ErrorColumn says whether the task table has last_error. Schema version 1 was
// released without it, and works either way.
type ErrorColumn bool

// Assign returns what must begin the assignments of an UPDATE that may raise a row's
// attempt. If value is NULL the row keeps its error, but not one from a task that it
// has replaced, which may have had the same first_at.
func (c ErrorColumn) Assign(value string) string {
	if !c {
		return ""
	}
	return "last_error = COALESCE(" + value + ", CASE WHEN attempt > 1 THEN last_error END), "
}

func (c ErrorColumn) read() string {
	if !c {
		return "NULL AS last_error"
	}
	return "last_error"
}

// Finding is doctor's, given the statement that adds the column.
func (c ErrorColumn) Finding(alter string) doctor.Finding {
	found := "the task table has the column last_error"
	if !c {
		found = "the task table lacks the column last_error, so a retrying task's error is not kept"
	}
	return doctor.Check("last errors", found, bool(c), doctor.Warning, "apply this, and restart the workers: "+alter)
}

// An ErrorColumnAdder is a dialect's way to add last_error to a table that lacks it.
type ErrorColumnAdder struct {
	Find func(context.Context) (ErrorColumn, error)
	// Add soon gives up on a lock, since other sessions queue behind it.
	Add      func(context.Context) error
	Classify func(error) Class
}

// Ensure adds the column if that is allowed and quick, and returns whether it is there.
func (a ErrorColumnAdder) Ensure(ctx context.Context, config polling.Config) (ErrorColumn, error) {
	const patience, pause = 400 * time.Millisecond, 50 * time.Millisecond
	column, err := a.Find(ctx)
	if err != nil || bool(column) || config.NoCreate {
		return column, err
	}
	for deadline := time.Now().Add(patience); ; {
		addErr := a.Add(ctx)
		// Another process may have added it first.
		if column, err = a.Find(ctx); err != nil || column {
			return column, err
		}
		if class := a.Classify(addErr); class != Contended && class != LockTimeout || time.Now().After(deadline) {
			config.Logger.Debug("tarry: cannot add the column last_error, so retrying tasks' errors are not kept; see tarry doctor", "error", addErr)
			return false, nil
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return false, err
		}
	}
}
