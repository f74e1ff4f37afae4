// Package scanner is the SQL backend above its dialects: it decides when to
// scan, claim and reclaim, and a Store says how.
package scanner

import (
	"context"
	"database/sql"
	"time"

	"github.com/tarry-go/tarry/backend/alarm"
	"github.com/tarry-go/tarry/backend/doctor"
)

// A Store is one database's way with the task table.
//
// A row is pending while its lease_until is zero. Otherwise it is claimed under
// its token until that time, in Unix milliseconds on the database's clock. Due
// times are Unix nanoseconds, and are compared with the worker's clock alone.
type Store interface {
	Writer

	// InTx returns a Writer for the caller's transaction, or an ErrInvalid.
	InTx(tx any) (TxWriter, error)

	// Transact is backend.Transactor's.
	Transact(ctx context.Context, f func(tx any) error) error

	// Reschedule applies Rescheduling to a row, unless that has a lease which has
	// not run out. It answers sql.ErrNoRows if there is none.
	Reschedule(ctx context.Context, queue string, id []byte, due int64) (running bool, err error)

	// The next five are a worker's upkeep. They wait for no connection that
	// callers or handlers use, and pass over tasks that are locked.

	// Scan reads a queue's outlook, without writing. after bounds Outlook.Next.
	Scan(ctx context.Context, queue string, after int64) (Outlook, error)

	// Claim leases pending rows, earliest first.
	Claim(ctx context.Context, queue string, c Claim) ([]Row, error)

	// Ending returns up to MaxEnding leases that end within some milliseconds.
	Ending(ctx context.Context, queue string, within int64) ([]Lease, error)

	// Settle applies changes of one kind, in order of ID, to the rows that still have their tokens.
	// It returns the misses by index, but need not for the Stale of a Remove.
	// With no changes it still fails if a right is missing.
	Settle(ctx context.Context, queue string, kind Kind, changes []Change) (map[int]Miss, error)

	// Book applies backend.Timetable.Book to a queue's row of RateQueue, and
	// returns the first slot that b can have.
	Book(ctx context.Context, queue string, b Booking) (first int64, err error)

	// Query runs a statement as ReadAll does. Its parameters are question marks,
	// and its tables and {now} are yet to be expanded. One with no fields is a write.
	Query(ctx context.Context, query string, args, fields []any, each func()) error

	// Classify tells what an error of the Store's means.
	Classify(err error) Class

	// Exists reports whether the namespace had its tables when it was opened.
	Exists() bool

	// ErrorColumn is as it was when the Store was opened.
	ErrorColumn() ErrorColumn

	Examine(ctx context.Context) ([]doctor.Finding, error)
	Drop(ctx context.Context) error
	Close() error
}

// A Class is what an error says about the call that met it.
type Class int

// After all but the first, nothing was written.
const (
	Unknown     Class = iota
	Contended         // it lost to another writer, and can be made again at once
	LockTimeout       // it gave up waiting for a lock
	Refused           // it would fail again
)

// A Writer writes tasks, on its own or in a transaction.
type Writer interface {
	// Put stores rows, all or none. It returns the indexes of those that the mode
	// has it leave out.
	Put(ctx context.Context, rows []Row, mode Mode) (kept []int, err error)

	// Delete removes a row and returns its lease_until, or sql.ErrNoRows.
	Delete(ctx context.Context, queue string, id []byte) (leaseUntil int64, err error)
}

// A Mode says what Put does with a stored row that has the key of a new one.
//
// The headers of a series begin with 9 bytes that stand for its rule, and 8 of its
// start. So two rows are of the same series if their first 9 bytes are equal.
type Mode int

// The modes. The last two are for new rows that are series.
const (
	Replace    Mode = iota // overwrite it
	Keep                   // leave it if it is pending
	KeepSeries             // leave it if it is pending, or the same series
	Declare                // if it is the same series, overwrite only its payload, and its headers after the start
	Modes                  // their number
)

// Keeps reports whether Put may leave rows out.
func (m Mode) Keeps() bool { return m == Keep || m == KeepSeries }

// A TxWriter is a Writer in a transaction that may be on any database.
type TxWriter interface {
	Writer

	// Verify comes before the first write. It answers ErrInvalid unless the
	// transaction reaches the Store's own tables, and leaves that usable.
	Verify(ctx context.Context) error
}

// A Watcher is a Store that learns of other processes' tasks between scans.
type Watcher interface {
	// Watch sets and nudges alarms until ctx ends or a fault stops it. It
	// returns nil at once if the Store turns out to have no way to watch.
	Watch(ctx context.Context, alarms *alarm.Registry) error
}

// A Sharer is a Store that may have to share a caller's pool.
type Sharer interface {
	// Reserve returns nil if the pool is the Store's own.
	Reserve() *Reserve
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

	// Lost is set by a Claim that has yet to commit, and closed if that fails.
	Lost <-chan struct{}
}

// A Claim is for up to Limit rows whose due times lie between From and To, inclusive. A Store
// may take earlier ones too.
type Claim struct {
	From, To, Token int64
	Limit           int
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
	Next      []int64       // the first few of those after the given time, in order
	LeaseLeft sql.NullInt64 // milliseconds until the first lease runs out
	Paused    bool          // the queue has a row in PausedQueue
}

// Fields returns the destinations for scanning all of an Outlook but Next.
func (o *Outlook) Fields() []any { return []any{&o.First, &o.LeaseLeft, &o.Paused} }

func (o *Outlook) nextTimes() []time.Time {
	times := make([]time.Time, len(o.Next))
	for i, due := range o.Next {
		times[i] = time.Unix(0, due)
	}
	return times
}

// MaxEnding is the most leases that one call of Ending returns.
const MaxEnding = 10_000

// A Lease is a claimed row that nobody had locked when it was read.
type Lease struct {
	ID           []byte
	Token, Until int64
	Left         int64 // milliseconds
}

// LeaseColumns are the columns that ReadLeases reads.
const LeaseColumns = "id, token, lease_until, lease_until - {now}"

// ReadLeases collects the rows of a query for LeaseColumns.
func ReadLeases(query func(fields []any, each func()) error) (leases []Lease, _ error) {
	var l Lease
	err := query([]any{&l.ID, &l.Token, &l.Until, &l.Left}, func() { leases = append(leases, l) })
	return leases, err
}

// A Miss is why a change was not applied.
type Miss int

// The misses.
const (
	Stale  Miss = iota + 1 // the row is gone, or has another token
	Locked                 // by another transaction
)

// A Kind is a way to change a claimed row.
type Kind int

// The kinds.
const (
	Remove   Kind = iota // delete it
	Requeue              // make it pending, with the Change's Due, First, Attempt and LastError
	MarkDead             // move it to the dead table, with Change.Reason
	Extend               // start its lease anew
	Reclaim              // make it pending at the cost of an attempt, if its lease has run out
	Withdraw             // as Remove, but Settle returns every miss
	kinds
)

// A Change names a claimed row, and holds the values that its Kind needs.
type Change struct {
	ID                         []byte
	Token, Due, First, Attempt int64
	Reason                     string
	LastError                  []byte // for ErrorColumn.Assign
}
