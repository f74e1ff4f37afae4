package rocketlevels

import (
	"context"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/journal"
	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/internal/wake"
)

// What a worker may have pulled and not finished.
const (
	maxOpen      = 100_000
	maxOpenBytes = 64 << 20
)

// A ledger is the set of tasks that a worker has pulled and not yet finished, which are
// called open. It works out which offset is safe to save for each message queue. So that
// a crash loses nothing, an open task either holds that offset back or has a safety copy.
type ledger struct {
	mu        sync.Mutex
	entries   map[uint64]*entry
	seen      repeatFilter
	bytes     int
	lastToken uint64
	obsolete  []safetyCopy // copies that are no longer needed, and have no tombstone yet
}

// A cursor is a worker's progress through a message queue, during one assignment.
// Its fields are guarded by the ledger's mutex.
type cursor struct {
	moved       wake.Signal      // signalled when the offset to save may have changed
	pending     []*pulledMessage // in order, from the first that holds back the offset
	next        int64            // the offset after those that were pulled
	passed      int64            // the offset after the last that has had a task finish
	handingOver bool             // the message queue is being handed over
}

func newCursor(offset int64) *cursor { return &cursor{moved: wake.NewSignal(), next: offset} }

// A pulledMessage counts the tasks of one message that still hold back the offset.
type pulledMessage struct {
	cursor *cursor
	offset int64
	open   int // its entries that hold back the offset
}

// An entry is a task that has been pulled.
type entry struct {
	codec.Envelope
	record  backend.Record
	stamp   *journal.Stamp
	err     error
	lastHop bool // it is due so soon that the worker holds it, and does not send it on
	token   uint64
	key     hopKey        // set unless err is
	since   time.Time     // when it could first have started
	lost    chan struct{} // on the last hop: closed if the task is abandoned

	// Guarded by the ledger's mutex.
	message *pulledMessage // nil once it has a copy
	copy    *safetyCopy    // the latest
	copying bool
}

// requeued returns the task to send for a retry or a release. Its count of requeues is
// higher, so that no worker takes it for a repeat of e.
func (e *entry) requeued(r backend.Record) outgoing {
	envelope := codec.Envelope{Identity: e.Identity, Requeues: e.Requeues + 1, Record: e.Record}
	if e.err == nil {
		envelope.Record = journal.Encode(r, e.stamp)
	}
	return outgoing{Envelope: envelope, queue: e.record.Queue, due: r.At}
}

// forwarded returns the task to send for the next hop or, after the last, to give the
// claim back.
func (e *entry) forwarded() outgoing {
	if e.lastHop {
		return e.requeued(e.record)
	}
	next := outgoing{Envelope: e.Envelope, queue: e.record.Queue, due: e.record.At}
	next.Hop++
	if e.stamp != nil {
		next.Record = journal.Encode(e.record, e.stamp)
	}
	return next
}

// decodeEntries returns the tasks of a message. A body that cannot be decoded becomes
// one entry with an error.
func decodeEntries(queue string, body []byte) []*entry {
	envelopes, err := codec.DecodeEnvelopes(body)
	if err != nil {
		return []*entry{{Envelope: codec.Envelope{Record: body}, record: backend.Record{Queue: queue}, err: err}}
	}
	entries := make([]*entry, len(envelopes))
	for i, envelope := range envelopes {
		entries[i] = &entry{Envelope: envelope}
		entries[i].record, entries[i].stamp, entries[i].err = journal.Decode(queue, envelope.Record)
	}
	return entries
}

// A decodedMessage is the tasks of one message, before they enter the ledger.
type decodedMessage struct {
	offset  int64
	entries []*entry
	isCopy  bool
}

func newLedger() *ledger { return &ledger{entries: map[uint64]*entry{}} }

// add takes in a pull that ended before next, and returns its tasks without those
// that are repeats. A safety copy is never one: its original holds back no offset.
func (l *ledger) add(c *cursor, messages []decodedMessage, next int64, hold time.Duration) (entries []*entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	for _, a := range messages {
		m := &pulledMessage{cursor: c, offset: a.offset}
		for _, e := range a.entries {
			wait := e.record.At.Sub(now)
			e.lastHop = wait < hold
			if e.lastHop {
				e.lost, e.since = make(chan struct{}), now.Add(max(wait, 0))
			}
			if e.err == nil {
				e.key = hopKeyOf(e)
				if !l.seen.has(e.key) {
					l.seen.add(e.key, now)
				} else if !a.isCopy {
					continue
				}
			}
			l.lastToken++
			e.token, e.message = l.lastToken, m
			l.entries[e.token] = e
			l.bytes += len(e.Record)
			m.open++
			entries = append(entries, e)
		}
		if m.open > 0 {
			c.pending = append(c.pending, m)
		}
	}
	if c.next != next {
		c.next = next
		c.moved.Send()
	}
	return entries
}

// offset returns where another worker would have to begin.
func (l *ledger) offset(c *cursor) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(c.pending) == 0 {
		return c.next
	}
	return c.pending[0].offset
}

// isClear reports whether no task holds back a cursor's offset.
func (l *ledger) isClear(c *cursor) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(c.pending) == 0
}

// find returns nil for a task that is finished, or is no longer this worker's.
func (l *ledger) find(token uint64) *entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[token]
}

func (l *ledger) finish(e *entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries[e.token] == nil {
		return
	}
	if m := e.message; m != nil {
		m.cursor.passed = max(m.cursor.passed, m.offset+1)
	}
	l.remove(e)
	l.unpin(e)
}

// unpin does away with what has kept e safe: its hold on the offset, or its copy.
func (l *ledger) unpin(e *entry) {
	if e.copy != nil {
		l.obsolete, e.copy = append(l.obsolete, *e.copy), nil
	}
	if e.message == nil {
		return
	}
	c := e.message.cursor
	e.message.open--
	e.message = nil
	for len(c.pending) > 0 && c.pending[0].open == 0 {
		c.pending = c.pending[1:]
		c.moved.Send()
	}
}

func (l *ledger) remove(e *entry) {
	delete(l.entries, e.token)
	l.bytes -= len(e.Record)
}

// abandon gives up a task, which will come again from its offset or its copy.
func (l *ledger) abandon(e *entry) {
	l.remove(e)
	l.seen.forget(e.key)
	if e.lastHop {
		close(e.lost)
	}
}

// drop gives up the tasks that still depend on a cursor. Its offset stays behind them.
func (l *ledger) drop(c *cursor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.message != nil && e.message.cursor == c {
			l.abandon(e)
		}
	}
}

// beginHandover has every claim that depends on a cursor copied, slow or not.
func (l *ledger) beginHandover(c *cursor) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c.handingOver = true
}

// claims returns the open tasks that are not on their way to another hop.
func (l *ledger) claims() (entries []*entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.lastHop {
			entries = append(entries, e)
		}
	}
	return entries
}

// review gives up the tasks whose copies are due. It returns those that need a new
// copy, each of which must go to endCopy, and the copies that need a tombstone.
func (l *ledger) review(now time.Time) (toCopy []*entry, obsolete []safetyCopy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		switch {
		case e.copy != nil && !now.Before(e.copy.due):
			l.abandon(e)
		case e.lastHop && !e.copying && e.needsCopy(now):
			e.copying, toCopy = true, append(toCopy, e)
		}
	}
	obsolete, l.obsolete = l.obsolete, nil
	return toCopy, obsolete
}

func (e *entry) needsCopy(now time.Time) bool {
	if e.copy != nil {
		return !now.Before(e.copy.renewAt)
	}
	c := e.message.cursor
	return c.handingOver || c.passed > e.message.offset && now.Sub(e.since) >= slowTask
}

// endCopy ends an attempt to copy a task. made is nil if nothing was sent. stored says
// that the broker acknowledged it; if not, the broker may have it, and it is withdrawn.
func (l *ledger) endCopy(e *entry, made *safetyCopy, stored bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e.copying = false
	switch {
	case stored && l.entries[e.token] != nil:
		l.unpin(e)
		e.copy = made
	case made != nil:
		l.obsolete = append(l.obsolete, *made)
	}
}

// awaitRoom bounds what hops and large payloads take up.
func (l *ledger) awaitRoom(ctx context.Context) error {
	for l.isFull() {
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) isEmpty() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries) == 0
}

func (l *ledger) isFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries) >= maxOpen || l.bytes >= maxOpenBytes
}
