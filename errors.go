package tarry

import (
	"fmt"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/engine"
	"github.com/tarry-go/tarry/internal/limits"
)

// These errors have a definite meaning; test for them with errors.Is. After any
// other, a write may or may not have taken effect.
var (
	// ErrInvalid is bad input or configuration. Nothing was written.
	ErrInvalid = backend.ErrInvalid
	// ErrUnsupported is a request for a capability that the backend lacks.
	ErrUnsupported = backend.ErrUnsupported
	// ErrExists is the answer to [Keep] when the ID is pending.
	ErrExists = backend.ErrExists
	// ErrNotFound is Cancel's answer when the ID is neither pending nor running.
	ErrNotFound = backend.ErrNotFound
	// ErrRunning is Cancel's answer when the task may have started. It will
	// not run again.
	ErrRunning = backend.ErrRunning
	// ErrClosed is the answer of a Scheduler that has been closed.
	ErrClosed = backend.ErrClosed
)

// A BatchError reports the tasks of a batch that were not stored, or may not
// have been. errors.Is matches any of them.
type BatchError struct {
	Errs []error // by index in the batch; nil where stored
}

func (e *BatchError) Error() string {
	for i, err := range e.Errs {
		if err != nil {
			return fmt.Sprintf("tarry: %d of %d tasks failed; the first, at index %d: %v", len(e.Unwrap()), len(e.Errs), i, err)
		}
	}
	return "tarry: no task of the batch failed"
}

// Unwrap returns the errors that are not nil.
func (e *BatchError) Unwrap() []error {
	var errs []error
	for _, err := range e.Errs {
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// Snooze is what a handler returns to run the task again in d. That is not a
// failed attempt, unless d is over the limit of 10 years.
func Snooze(d time.Duration) error {
	if d > limits.MaxDelay {
		return tooFar("Snooze")
	}
	return &engine.SnoozeError{Delay: d}
}

// Permanent is what a handler returns to make the task dead, with no more
// attempts. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &engine.PermanentError{Err: err}
}

func invalid(field, format string, args ...any) error {
	return fmt.Errorf("%w %s: %s", ErrInvalid, field, fmt.Sprintf(format, args...))
}

func tooFar(field string) error {
	return invalid(field, "further ahead than the limit of 10 years")
}
