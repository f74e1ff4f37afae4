package backend

import (
	"context"
	"time"
)

// tarry.Move takes pending tasks from a [Remover] or a [Drainer], and dead ones from a
// [DeadKeeper]. It gives them to any Backend's Put, and to a [DeadWriter].

// A Remover is a Backend that can delete tasks which it has listed.
type Remover interface {
	Lister

	// Remove deletes up to 1,000 pending tasks that List has returned, and reports
	// errors as Put does. It leaves one that has since been claimed, cancelled or
	// replaced, and answers ErrNotFound for it if it can tell.
	Remove(ctx context.Context, queue string, tasks []Stored) []error
}

// A Drainer is a Backend that cannot list its pending tasks, but can give them up before
// they are due.
type Drainer interface {
	// Drain returns once it has given up all that it can reach, with the number of
	// tasks that it takes to be left.
	Drain(ctx context.Context, d Drain) (left int, err error)
}

// A Drain says which tasks a [Drainer] is to give up, and to whom. Its functions are safe
// for concurrent use.
type Drain struct {
	Queues []string

	// Take is given up to 1,000 tasks. The driver deletes them only if it returns nil,
	// and otherwise returns its error.
	Take func(ctx context.Context, records []Record) error

	// Waiting tells the user why a queue is not yet drained, in words that follow
	// "waiting for". until is when that will be over at the latest, if it is known.
	Waiting func(reason string, until time.Time)
}

// A DeadWriter is a Backend that can keep tasks which died elsewhere.
type DeadWriter interface {
	DeadKeeper

	// PutDead stores up to 1,000 tasks and 4 MiB, with their Reason and DiedAt, and
	// gives them keys of its own. ListDead shows them once it has returned.
	PutDead(ctx context.Context, queue string, tasks []DeadRecord) error
}
