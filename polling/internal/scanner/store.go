// Package scanner is the SQL backend above its dialects: it decides when to
// scan, claim and reclaim, and a Store says how.
package scanner

import (
	"context"
	"database/sql"
	"time"

	"github.com/tarry-go/tarry/internal/alarm"
	"github.com/tarry-go/tarry/internal/doctor"
)

// A Store is one database's way with the task table.
//
// A row is pending while its lease_until is zero. Otherwise it is claimed under
// its token until that time, in Unix milliseconds on the database's clock. Due
// times are Unix nanoseconds, and are compared with the worker's clock alone.
type Store interface {
	Writer

	// InTx returns a Writer for the caller's transaction, or an ErrInvalid.
	InTx(tx any) (Writer, error)

	// Transact is backend.Transactor's.
	Transact(ctx context.Context, f func(tx any) error) error

	// Scan reads a queue's outlook, without writing. after bounds Outlook.Next.
	Scan(ctx context.Context, queue string, after int64) (Outlook, error)

	// Claim leases up to limit pending rows that are due by now, earliest
	// first, passing over those that are locked.
	Claim(ctx context.Context, queue string, now, token int64, limit int) ([]Row, error)

	// Reclaim makes rows whose leases have run out pending again, at the cost
	// of an attempt, and counts them.
	Reclaim(ctx context.Context, queue string) (int64, error)

	// Settle applies one kind of change to the rows that still have its token.
	Settle(ctx context.Context, queue string, kind Kind, changes []Change) error

	// Query runs a statement whose parameters are question marks, as ReadAll
	// does. One with no fields is a write.
	Query(ctx context.Context, query string, args, fields []any, each func()) error

	// Contended reports whether err means that nothing was written because of
	// other writers, so that the call should be made again.
	Contended(err error) bool

	Examine(ctx context.Context) ([]doctor.Finding, error)
	Drop(ctx context.Context) error
	Close() error
}

// A Writer writes tasks, on its own or in a transaction.
type Writer interface {
	// Put stores rows, all or none, each in place of any with its key. With
	// keep it leaves out those whose key is pending, and returns their indexes.
	Put(ctx context.Context, rows []Row, keep bool) (kept []int, err error)

	// Delete removes a row and returns its lease_until, or sql.ErrNoRows.
	Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error)
}

// A Watcher is a Store that learns of other processes' tasks between scans.
type Watcher interface {
	// Watch sets and nudges alarms until ctx ends or a fault stops it. It
	// returns nil at once if the Store turns out to have no way to watch.
	Watch(ctx context.Context, alarms *alarm.Board) error
}

// An Announcer is a Store that tells other processes of new tasks.
type Announcer interface {
	// Announce is called once a task is committed, and does not block.
	Announce(queue string, due time.Time)
}

// A Row is a task in the table.
type Row struct {
	Queue            string
	ID               []byte
	Due, First       int64
	Attempt          int64
	Headers, Payload []byte
}

// ClaimColumns are the columns that Row.Fields reads.
const ClaimColumns = "id, due_at, first_at, attempt, headers, payload"

// Fields returns the destinations for scanning ClaimColumns.
func (r *Row) Fields() []any {
	return []any{&r.ID, &r.Due, &r.First, &r.Attempt, &r.Headers, &r.Payload}
}

// An Outlook is what one scan learns about a queue.
type Outlook struct {
	First     sql.NullInt64 // the earliest due time of a pending row
	Next      sql.NullInt64 // the earliest of those after the given time
	LeaseLeft sql.NullInt64 // milliseconds until the first lease runs out
}

// Fields returns the destinations for scanning an Outlook.
func (o *Outlook) Fields() []any { return []any{&o.First, &o.Next, &o.LeaseLeft} }

// A Kind is a way to change a claimed row.
type Kind int

// The kinds.
const (
	Remove  Kind = iota // delete it
	Requeue             // make it pending, with Change.Due and Change.Attempt
	Bury                // move it to the dead table, with Change.Reason
	Extend              // start its lease anew
	kinds
)

// A Change names a claimed row, and holds the values that its Kind needs.
type Change struct {
	ID                  []byte
	Token, Due, Attempt int64
	Reason              string
}
