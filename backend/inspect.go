package backend

import (
	"context"
	"time"
)

// An Inspector is a Backend whose server can answer for its live tasks.
type Inspector interface {
	// Queues lists, in any order, the queues that have live or dead tasks.
	Queues(ctx context.Context) ([]string, error)

	// Stats counts a queue's tasks. Those due by now are overdue. Here, as in
	// Get and List, a task whose lease has run out is pending, not running.
	Stats(ctx context.Context, queue string, now time.Time) (Stats, error)

	Lister
}

// A Lister is a Backend that can show its live tasks. One that cannot tell which of
// them are running shows all as pending.
type Lister interface {
	// Get returns a pending or running task, or ErrNotFound.
	Get(ctx context.Context, queue, id string) (Stored, error)

	// List returns up to limit pending tasks, by due time and then by ID, from
	// just after a task that it has returned before, or from the first.
	List(ctx context.Context, queue string, after Cursor, limit int) ([]Stored, error)
}

// A RunningLister is a Backend that can show the tasks that workers have claimed.
type RunningLister interface {
	// ListRunning is Lister.List for running tasks.
	ListRunning(ctx context.Context, queue string, after Cursor, limit int) ([]Stored, error)
}

// A DueCounter is a Backend that can count its pending tasks by when they are due.
type DueCounter interface {
	// CountDue returns, for each of 1 to 100 times, how many of the tasks that List has are
	// due by then.
	CountDue(ctx context.Context, queue string, times []time.Time) ([]int, error)
}

// A Cursor is a place in the order of a List. The zero value is its start.
type Cursor struct {
	At time.Time
	ID string
}

// Stored is a live task.
type Stored struct {
	Record
	Running bool
	Err     error // as Claim.Err

	// LastError is the Reason of the last Retry that had one, if the backend keeps that.
	// It may be cut short. It is "" until the task, or its present occurrence, has failed.
	LastError string

	// Token is for a [Remover] that needs more than the record to know the task again.
	Token uint64
}

// Stats counts the tasks of a queue.
type Stats struct {
	Pending int `json:"pending"`
	Overdue int `json:"overdue"` // those of Pending that are due
	Running int `json:"running"`
	Dead    int `json:"dead"`

	// OldestOverdue is how long ago the earliest overdue task was due.
	OldestOverdue time.Duration `json:"oldest_overdue_ns"`
}

// A Counter is a Backend that is no [Inspector], but can count some things.
type Counter interface {
	// Queues lists, in any order, the queues that have been used. If it cannot name
	// some, it returns the others with an error.
	Queues(ctx context.Context) ([]string, error)

	// Count is Inspector.Stats, as far as the server can tell.
	Count(ctx context.Context, queue string, now time.Time) (Counts, error)
}

// Counts is what a server can tell of [Stats]. A nil field is unknown.
type Counts struct {
	Pending       *int           `json:"pending"`
	Overdue       int            `json:"overdue"`
	Running       *int           `json:"running"`
	Dead          int            `json:"dead"`
	OldestOverdue *time.Duration `json:"oldest_overdue_ns"`

	// Estimated says that Pending and Overdue are the backend's nearest measures of
	// those. They may include running tasks, for one.
	Estimated bool `json:"estimated,omitempty"`
}

// A DeadKeeper is a Backend that can show and delete its dead tasks.
type DeadKeeper interface {
	// ListDead returns up to limit dead tasks, from just after one that it has
	// returned before, or from the first for "". after is that task's Cursor, or
	// else its Key. A walk from "" meets each task that stays exactly once.
	ListDead(ctx context.Context, queue, after string, limit int) ([]DeadRecord, error)

	// Discard deletes up to 1,000 dead tasks. A key that names none is no error.
	Discard(ctx context.Context, queue string, keys []string) error
}

// A DeadRecord is a dead task.
type DeadRecord struct {
	Record
	Key    string // tells it from other dead tasks of its queue; printable ASCII
	Reason string
	DiedAt time.Time
	Err    error // as Claim.Err

	// Cursor is for a driver that needs more than Key to go on from this task.
	Cursor string
}
