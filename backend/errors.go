package backend

import (
	"errors"
	"slices"
)

// The errors with a definite meaning. The root package has the same values,
// and describes each.
var (
	ErrInvalid     = errors.New("tarry: invalid")
	ErrUnsupported = errors.New("tarry: unsupported")
	ErrExists      = errors.New("tarry: task exists")
	ErrNotFound    = errors.New("tarry: task not found")
	ErrRunning     = errors.New("tarry: task is running")
	ErrClosed      = errors.New("tarry: scheduler is closed")
)

// ErrLocked is a driver's answer to a write that it has not made, because another
// transaction has locked the task. The engine makes the call again, apart from
// those for other tasks.
var ErrLocked = errors.New("tarry: another transaction has locked the task")

// FailAll is the result of a Put or Settle of n items that share one fate: nil
// if err is nil, and otherwise err for each.
func FailAll(n int, err error) []error {
	if err == nil {
		return nil
	}
	return slices.Repeat([]error{err}, n)
}
