package backend

import (
	"context"
	"time"
)

// A Pinger is a Backend that can tell whether its server answers.
type Pinger interface {
	// Ping makes a cheap call to the server, which changes nothing and needs no right
	// that a producer lacks.
	Ping(ctx context.Context) error
}

// A Rescheduler is a Backend that can change when a pending task is due.
type Rescheduler interface {
	// Reschedule sets the task's At, and its FirstAt too if its Attempt is 1. It answers
	// ErrNotFound if there is no such task, and ErrRunning if it can tell that the task
	// is claimed. It may answer ErrLocked as Cancel does.
	Reschedule(ctx context.Context, queue, id string, at time.Time) error
}
