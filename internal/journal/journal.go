// Package journal gives Cancel, Replace, series and flow control to a broker that cannot take a message back.
//
// Each queue has a journal: a log on the broker, which every worker reads whole. Schedule
// stores a task with a random version, and then appends a mark, which is the ID and that
// version. Cancel appends a mark whose version no task has. A worker drops a task if it
// has seen the task's own mark, and a later one with the same ID.
//
// Only the journal's order decides. Clocks choose how far back to read and how long to
// wait, and a wrong clock can make a cancelled task run, but cannot lose one.
package journal

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/timetable"
)

// Horizon is the longest hop of a task that follows a journal. Each hop checks the task,
// so a worker need remember only the marks of one horizon.
const Horizon = 2 * time.Hour

// ErrBroken is a Cursor's answer when its journal no longer has what it has read.
var ErrBroken = errors.New("the journal was deleted or truncated")

// A Log is a broker's journals, one for each queue.
type Log interface {
	// Append returns once every later ReadToEnd would see the entry. It creates the
	// journal if need be, and may store the entry twice.
	Append(ctx context.Context, queue string, entry []byte) error

	// Open returns a cursor at the entries from a time on, by the broker's clock. It
	// does not block.
	Open(queue string, from time.Time) Cursor

	// SetPaused and Paused are a flag for each queue, which outlives the journal's entries.
	// The journal exists when the flag is set.
	backend.Pauser
}

// A Cursor reads a journal in order, and goes on after a fault from where it was. One
// goroutine uses it.
type Cursor interface {
	// ReadToEnd reads every entry that was appended before the call. The first call
	// shows at least one entry, unless the journal has never had any.
	ReadToEnd(ctx context.Context, visit func(Entry)) error

	// Follow keeps near the end, at little cost to the broker. It returns once it has
	// received from interrupt, and otherwise within a minute.
	Follow(ctx context.Context, interrupt <-chan struct{}, visit func(Entry)) error

	Close()
}

// An Entry is a message of a journal.
type Entry struct {
	// Log tells apart the journals that a queue may have had on different servers.
	Log      uint32
	Position int64
	Body     []byte
}

// EmptyEntry returns the body of an entry with no marks.
func EmptyEntry() []byte { return codec.EncodeJournalEntry(codec.JournalEntry{WrittenAt: time.Now()}) }

// Config describes a broker's journals.
type Config struct {
	Log    Log
	Logger *slog.Logger

	// Retention is how long the broker keeps an entry.
	Retention time.Duration

	// Lead is for a broker whose ReadToEnd is slow. A worker begins that read this long
	// before a task is due, and so can start it on time. In return, a write returns only
	// this long after its mark is stored: one that returns before the due time is then
	// sure to be in the read. A queue's producers and workers must agree on it.
	Lead time.Duration

	// Horizon is shorter in tests. Zero stands for the constant.
	Horizon time.Duration
}

// A Journal is one backend's use of its queues' journals. It is safe for concurrent use.
type Journal struct {
	Config

	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	writers map[string]*writer // by queue

	bookings timetable.Logs
}

// New starts no goroutine, and makes no call.
func New(config Config) *Journal {
	config.Horizon = cmp.Or(config.Horizon, Horizon)
	j := &Journal{Config: config, writers: map[string]*writer{}}
	j.bookings.Open = j.openBookings
	j.life, j.end = context.WithCancel(context.Background())
	return j
}

// margin is how much further back a worker reads than it should need to. That allows for
// clocks that differ, and shows it the first of an entry's copies.
func (j *Journal) margin() time.Duration { return marginOf(j.Horizon) }

func marginOf(horizon time.Duration) time.Duration { return horizon / 12 }

// Offer adds the journal's promises to a backend's own.
func (j *Journal) Offer(c backend.Capabilities) backend.Capabilities {
	c.Cancel, c.Replace = true, true
	c.Retention = cmp.Or(c.Retention, j.Retention-j.Horizon*3/2)
	return c
}

// Close ends the writes that nobody waits for. Readers are closed before it.
func (j *Journal) Close() {
	j.end()
	j.bookings.Close()
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, w := range j.writers {
		w.cancels.Wait()
		w.voids.Wait()
		w.sightings.Wait()
	}
}
