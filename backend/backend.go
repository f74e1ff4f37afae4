// Package backend is the contract between tarry's engine and its drivers, and
// the registry that maps URL schemes to them. Programs that only schedule and
// run tasks need not import it.
//
// A driver stores records and hands them back near their due time. Validation,
// the never-early check, concurrency, retries and shutdown belong to the
// engine, so a driver sees only valid input and decides no policy.
//
// The interfaces here never gain a method. The contract grows through struct
// fields with useful zero values, and through optional interfaces such as
// [Transactor] and [Dropper], which [Optional] finds.
package backend

import (
	"context"
	"time"
)

// A Backend keeps the tasks of one namespace. It is safe for concurrent use.
type Backend interface {
	// Info describes the backend. It does not block, and never changes.
	Info() Info

	Writer

	// Consume prepares to take tasks from a queue, and may block on the
	// server. ctx ends when the worker stops taking tasks: a driver that
	// prefetches then gives back what it has, while Settle works until Close.
	// [LoadOf] finds the worker's load in ctx.
	//
	// An error that wraps ErrInvalid, as one about configuration or
	// credentials must, ends the worker. After any other the engine calls again.
	Consume(ctx context.Context, queue string) (Consumer, error)

	// Close frees what the backend opened, but not a client that it was
	// given. The engine calls it once, after every other call has returned.
	Close() error
}

// A Writer stores and removes tasks.
type Writer interface {
	// Put stores records, and blocks until the server has acknowledged them or
	// ctx ends. It returns one error for each record, nil where stored, or
	// just nil if all were. ErrExists means that the record was not stored; a
	// fault means that it may have been.
	//
	// ErrInvalid means that the server has refused, and would again. If that,
	// or ErrLocked, is the answer for several records, none of them was stored,
	// and the engine splits them to find those that are to blame.
	//
	// There are at most 1,000 records and 4 MiB. No two of them share a queue
	// and an ID, and Put may keep them.
	Put(ctx context.Context, records []Record) []error

	// Cancel removes a task, and blocks as Put does. The engine calls it only
	// where Capabilities.Cancel is set. With ExactCancel it answers ErrRunning
	// for a claimed task, which it also removes, and ErrNotFound for none.
	Cancel(ctx context.Context, queue, id string) error
}

// A Consumer takes tasks from one queue for one worker. Fetch is called by one
// goroutine at a time; Settle may run beside Fetch and beside itself.
type Consumer interface {
	// Fetch blocks until it has between one and limit claims that are due
	// within Info.Lead, or ctx ends. The driver owns its wake-ups.
	//
	// When ctx ends while the server may be granting claims, Fetch waits a
	// moment for the answer and returns them, so that the engine can give
	// them back. After a fault it returns the error; the engine logs it,
	// pauses and calls again, and that call reconnects.
	Fetch(ctx context.Context, limit int) ([]Claim, error)

	// Settle records outcomes, and blocks until the server has them or ctx
	// ends. It takes at most 1,000, and reports errors as Put does. The engine
	// repeats outcomes that failed, in smaller batches, so each must be safe to
	// apply twice.
	//
	// An outcome whose claim no longer holds its task, because the task was
	// cancelled, replaced or taken over, changes nothing and is no error;
	// see [Outcome.ReportStale].
	Settle(ctx context.Context, outcomes []Outcome) []error

	// Close stops the consumer within a few seconds, even in an outage.
	// Unsettled claims return to the queue, at once or when their leases end.
	// A Settle after Close may fail or do nothing, but must not touch a task that
	// another consumer has taken.
	Close() error
}

// A Transactor is a Backend that can write inside a caller's transaction.
type Transactor interface {
	// InTx returns a Writer whose work commits or rolls back with tx. It
	// answers ErrInvalid if tx is not of a type that the driver knows.
	InTx(tx any) (Writer, error)

	// Transact calls f with a new transaction, which it commits if f returns
	// nil. With it the conformance suite needs no client of its own.
	Transact(ctx context.Context, f func(tx any) error) error
}

// A Sharder is a Backend whose tasks are spread over servers that fail apart.
type Sharder interface {
	// Shard names the servers that a Put of a task would wait for, from memory, or
	// is "" if they are not known. Concurrent calls share a batch only within a
	// shard, so a server that hangs holds up no others. The names must be few.
	Shard(ctx context.Context, queue, id string) string
}

// A Dropper is a Backend that can remove its namespace.
type Dropper interface {
	// Drop deletes everything that the namespace keeps on the server, pending
	// and dead tasks included. Only Close may follow it.
	Drop(ctx context.Context) error
}

// Info describes a Backend to the engine.
type Info struct {
	// Name appears in errors, logs and reports. Nothing branches on it.
	Name string

	Capabilities Capabilities

	// Lead is how long before its due time Fetch may deliver a task. The
	// engine holds the claim until then. It is zero if no claim comes early.
	Lead time.Duration

	// Prefetches says that the driver takes tasks from its server ahead of Fetch,
	// as far as the worker's [Load] allows. The engine then fetches all that it
	// has, and releases those that turn out to be too many.
	Prefetches bool

	// Lease is how long a claim lasts unless it is extended. It is zero where
	// a claim lasts as long as its consumer, and then none is ever extended.
	// Otherwise it is Config.Lease, and unless the driver prefetches, any of a
	// queue's consumers can claim any task that is due.
	Lease time.Duration

	// LockGrace is how long a claim is safe after an Extend that was answered
	// with ErrLocked, even if its lease has run out.
	LockGrace time.Duration

	// Repeats says that the driver keeps series. It needs Capabilities.Replace and a
	// [DeadWriter], stores Record.Repeat and Record.Start, and takes FirstAt from a Retry.
	//
	// A Put of a series may find a pending or claimed task with the same Repeat. With a
	// zero IfExists it then changes only that task's payload and headers: a claim stays
	// good, and its outcome must not undo the change. With Keep it answers ErrExists.
	// With Replace, which only a move gives a series, it stores the record as any other.
	Repeats bool
}

// Capabilities are the promises that a backend makes beyond the contract that
// all of them keep.
type Capabilities struct {
	// Durable: tasks outlive workers, and a server configured to persist.
	Durable bool `json:"durable"`
	// Cancel: a Cancel that returns nil before the due time wins.
	Cancel bool `json:"cancel"`
	// Replace: scheduling a pending ID replaces that task in one step.
	Replace bool `json:"replace"`
	// ExactCancel: Cancel says truly, at any time, whether it won, and
	// scheduling with Keep works.
	ExactCancel bool `json:"exact_cancel"`
	// Transactional: tasks can be written in the caller's SQL transaction.
	Transactional bool `json:"transactional"`

	// Retention is how long a task survives with no worker. Zero: unlimited.
	Retention time.Duration `json:"retention_ns"`
	// MaxHandlerTime is how long one attempt may last. Zero: unlimited.
	MaxHandlerTime time.Duration `json:"max_handler_time_ns"`
}
