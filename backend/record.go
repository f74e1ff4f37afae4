package backend

import (
	"bytes"
	"context"
	"maps"
	"time"
)

// IfExists says what scheduling does when a task with the same queue and ID is
// pending. The zero value replaces it where the backend can; elsewhere both run.
type IfExists uint8

const (
	// Replace drops the pending task for the new one.
	Replace IfExists = iota + 1
	// Keep leaves the pending task, and answers ErrExists.
	Keep
)

// A Record is a task as a backend stores it.
type Record struct {
	Queue   string
	ID      string // any bytes
	Payload []byte
	Headers map[string]string

	// At is when the next attempt is due, and FirstAt when the first was.
	// Both fit time.Time.UnixNano and are not before 1970.
	At, FirstAt time.Time

	// Attempt numbers the next attempt, from 1. A backend that can tell that
	// a worker died with the task adds one.
	Attempt int

	// Repeat is the rule of a series, and Start is when its first occurrence was due.
	// FirstAt is then that of the present occurrence. Only a backend that sets
	// [Info.Repeats] is given them, and it need not understand either.
	Repeat string
	Start  time.Time

	// IfExists matters to Put alone, and need not be stored.
	IfExists IfExists

	// GeneratedID says that the ID was made for this call, so that no task has had
	// it. It too is for Put alone.
	GeneratedID bool
}

// Clone returns a record that shares no memory with r.
func (r Record) Clone() Record {
	r.Payload = bytes.Clone(r.Payload)
	r.Headers = maps.Clone(r.Headers)
	return r
}

// Size is the number of bytes in the record's ID, rule, payload and headers.
func (r Record) Size() int {
	size := len(r.ID) + len(r.Repeat) + len(r.Payload)
	for key, value := range r.Headers {
		size += len(key) + len(value)
	}
	return size
}

// A Claim is one worker's right to run a record.
type Claim struct {
	Record

	// Token tells this claim from any other on the same task. Only the driver
	// interprets it.
	Token uint64

	// Since is a reading of the local clock from just before the lease began.
	// It is needed where Info.Lease or Capabilities.MaxHandlerTime is set. Where
	// Info.Lease is, a claim without it ends the worker with an ErrInvalid.
	Since time.Time

	// Lost, if not nil, is closed when the driver learns that the claim is
	// void, as when its connection breaks. Claims may share one channel. The
	// engine notices a lease that runs out without it.
	Lost <-chan struct{}

	// Annotate, if not nil, adds the driver's own values to the handler's context.
	Annotate func(context.Context) context.Context

	// Verify, if not nil, is called once the task is due and has a free handler. It may
	// block, for a few seconds at most, to find out whether the task still stands. The
	// engine settles one that does not as Done, and after an error as Release. The
	// driver logs that error.
	Verify func(context.Context) (stands bool, err error)

	// Refresh, if not nil, is called after Verify, and may block as that does. It returns
	// the record with the payload and headers that its series has been given since it was
	// stored. After an error the engine settles the claim as Release.
	Refresh func(context.Context, Record) (Record, error)

	// Err is set if the task must not run, as when it cannot be decoded. The
	// engine settles such a claim as Dead, and the driver keeps the bytes as they were.
	Err error
}

// An Action is what becomes of a claim.
type Action uint8

const (
	// Done removes the task.
	Done Action = iota + 1
	// Retry makes the task pending again, with the outcome's At, FirstAt and Attempt. It is
	// also how a series goes on to its next occurrence.
	Retry
	// Dead keeps the task for an operator, with the outcome's Reason, and
	// frees its ID.
	Dead
	// Release gives the task back unchanged.
	Release
	// Extend starts the lease anew. It alone leaves the claim open.
	Extend
)

// An Outcome is the engine's verdict on a claim.
type Outcome struct {
	// Claim is as Fetch returned it, except that for Retry its At, FirstAt and
	// Attempt describe the next run.
	Claim
	Action Action
	// Reason is why a task is Dead, or the error of the failed attempt that a Retry
	// follows: at most 4 KiB of UTF-8, with no NUL.
	Reason string

	// OnStale, if not nil, is for Settle to call before it returns, if it finds
	// that the claim no longer holds its task. That is how the engine learns
	// that a retry will not come. A driver that cannot tell need not call it.
	// For an Extend, it is called only if another worker has taken the task over.
	OnStale func()
}

// ReportStale calls OnStale, if it is set.
func (o Outcome) ReportStale() {
	if o.OnStale != nil {
		o.OnStale()
	}
}
