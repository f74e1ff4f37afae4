package tarry

import "context"

// A Scheduler stores tasks, and runs them when they are due. It is safe for
// concurrent use.
//
// The interface never gains a method, so it is safe to implement or wrap.
// Functions that take a Scheduler see through a wrapper that has the method
// Unwrap() Scheduler.
type Scheduler interface {
	// Schedule stores t, and returns it with Queue, ID and At filled in and
	// Delay zero.
	//
	// An error that is none of this package's Err values leaves it unknown
	// whether the task was stored. Schedule the returned value again: it has
	// the same ID and due time.
	Schedule(ctx context.Context, t Task) (Task, error)

	// ScheduleBatch stores up to 100,000 tasks, and returns them as Schedule
	// would. If one is invalid, none is stored. Past that check the batch is
	// not atomic, and the error is a [*BatchError].
	ScheduleBatch(ctx context.Context, ts []Task) ([]Task, error)

	// Cancel removes a pending task. It needs Capabilities.Cancel. With
	// ExactCancel, nil means that the task will never start, and the other
	// answers are [ErrRunning] and [ErrNotFound].
	Cancel(ctx context.Context, queue, id string) error

	// Run calls h for each task of a queue as it falls due. Any number of
	// Run calls, in any processes, may share a queue. An outage does not end
	// it: it logs, and reconnects.
	//
	// When ctx ends, Run takes no more tasks and lets running handlers finish.
	// It returns nil, or an error if it had to cancel some after [Grace].
	Run(ctx context.Context, queue string, h Handler, opts ...RunOption) error

	// Capabilities tells what the backend promises.
	Capabilities() Capabilities

	// Close drains active Run calls, which return [ErrClosed], and frees the
	// backend. Stored tasks stay.
	Close() error
}

// A Producer is the writing half of a [Scheduler].
type Producer interface {
	Schedule(ctx context.Context, t Task) (Task, error)
	ScheduleBatch(ctx context.Context, ts []Task) ([]Task, error)
	Cancel(ctx context.Context, queue, id string) error
}
