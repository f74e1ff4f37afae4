package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/retry"
)

// maxEntryMarks is as many as one Put can have.
const maxEntryMarks = 1000

// maxEntryContents is the size at which an entry takes no more declarations.
const maxEntryContents = 128 << 10

// A writer appends to one queue's journal. The engine has batched the marks of a Put.
// Those that come alone wait here, behind the call in flight.
type writer struct {
	*Journal
	queue          string
	cancels, voids *batch.Queue[request]
	sightings      *batch.Queue[sighting]
	cancelling     atomic.Pointer[flight]

	mu       sync.Mutex
	prepared bool
	owed     map[codec.Mark]struct{} // of tasks that may be stored with no mark
}

// A flight is the cancels of one append.
type flight struct {
	keys   map[codec.Key]bool
	landed chan struct{}
}

type request struct {
	mark      codec.Mark
	abandoned func() bool
	result    chan error
}

func (j *Journal) writerOf(queue string) *writer {
	j.mu.Lock()
	defer j.mu.Unlock()
	w := j.writers[queue]
	if w == nil {
		w = &writer{Journal: j, queue: queue, owed: map[codec.Mark]struct{}{}}
		cut := func(waiting []request) int { return min(len(waiting), maxEntryMarks) }
		w.cancels = batch.New(cut, w.flushCancels)
		w.voids = batch.New(cut, func(reqs []request) { w.flush(reqs, true) })
		w.sightings = batch.New(func(waiting []sighting) int { return min(len(waiting), maxEntryMarks) }, w.flushSightings)
		j.writers[queue] = w
	}
	return w
}

// A Store sends tasks of one queue to the broker, each with the stamp at its index, and
// returns an error for each.
type Store func(ctx context.Context, records []backend.Record, stamps []*Stamp) []error

// Put implements backend.Writer. A task is stored before its mark, so a producer that
// dies between the two has dropped no other task.
func (j *Journal) Put(ctx context.Context, records []backend.Record, store Store) []error {
	return batch.Split(records, func(r backend.Record) string { return r.Queue }, func(queue string, group []backend.Record) []error {
		return j.writerOf(queue).put(ctx, group, store)
	})
}

func (w *writer) put(ctx context.Context, records []backend.Record, store Store) []error {
	err := w.awaitCancels(ctx, records)
	if err == nil {
		err = w.prepare(ctx)
	}
	if err != nil {
		return backend.FailAll(len(records), err)
	}
	stamps, now := make([]*Stamp, len(records)), time.Now()
	for i, r := range records {
		stamps[i] = newStamp(r, now)
	}
	errs := store(ctx, records, stamps)
	var unmarked []int
	for i, s := range stamps {
		if errs[i] == nil && s.lacksMark() {
			unmarked = append(unmarked, i)
		}
	}
	if len(unmarked) > 0 {
		err := w.mark(ctx, entriesFor(records, stamps, unmarked))
		for _, i := range unmarked {
			errs[i] = err
		}
	}
	if w.owe(stamps, errs) {
		ctx, cancel := retry.Linger(ctx)
		defer cancel()
		_ = w.prepare(ctx) // or else the next write will
	}
	return errs
}

// awaitCancels keeps a cancel whose caller has given up from landing after a new task's mark.
func (w *writer) awaitCancels(ctx context.Context, records []backend.Record) error {
	f := w.cancelling.Load()
	if f == nil || !slices.ContainsFunc(records, func(r backend.Record) bool { return f.keys[keyOf(r.ID)] }) {
		return nil
	}
	select {
	case <-f.landed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// owe notes the tasks whose outcome is unknown, and reports whether there were any. Each
// needs a void mark, or no later Schedule or Cancel would reach it.
func (w *writer) owe(stamps []*Stamp, errs []error) (owes bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, s := range stamps {
		if errs[i] != nil && !errors.Is(errs[i], backend.ErrInvalid) && s.lacksMark() {
			w.owed[s.mark()], owes = struct{}{}, true
		}
	}
	return owes
}

// prepare appends the void marks that are owed. The first time it appends even none, so
// that a journal which the broker refuses is an ErrInvalid with nothing done. That also
// makes the journal older than its tasks.
func (w *writer) prepare(ctx context.Context) error {
	w.mu.Lock()
	prepared, owed := w.prepared, slices.Collect(maps.Keys(w.owed))
	w.mu.Unlock()
	if prepared && len(owed) == 0 {
		return nil
	}
	if err := w.appendVoids(ctx, owed); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.prepared = true
	for _, mark := range owed {
		delete(w.owed, mark)
	}
	return nil
}

// appendVoids writes marks that take the place of their tasks' own, and supersede nothing.
func (w *writer) appendVoids(ctx context.Context, marks []codec.Mark) error {
	return w.append(ctx, codec.JournalEntry{Void: true, Marks: marks})
}

func (w *writer) append(ctx context.Context, entry codec.JournalEntry) error {
	entry.WrittenAt = time.Now()
	return w.Log.Append(ctx, w.queue, codec.EncodeJournalEntry(entry))
}

// entriesFor returns the marks of the tasks at some indexes.
func entriesFor(records []backend.Record, stamps []*Stamp, indexes []int) (entries []codec.JournalEntry) {
	var marks []codec.Mark
	size := maxEntryContents
	for _, i := range indexes {
		if !stamps[i].isSeries() {
			marks = append(marks, stamps[i].mark())
			continue
		}
		if size >= maxEntryContents {
			entries, size = append(entries, codec.JournalEntry{}), 0
		}
		last, m := &entries[len(entries)-1], declarationOf(records[i], stamps[i])
		last.Series, size = append(last.Series, m), size+len(m.Contents)
	}
	if len(marks) > 0 {
		entries = append(entries, codec.JournalEntry{Marks: marks})
	}
	return entries
}

// mark outlasts its caller for a moment, since a task with no mark cannot be cancelled.
func (w *writer) mark(ctx context.Context, entries []codec.JournalEntry) error {
	ctx, cancel := retry.Linger(ctx)
	defer cancel()
	for _, entry := range entries {
		if err := repeat(ctx, func() error { return w.append(ctx, entry) }); err != nil {
			return fmt.Errorf("tarry: the task is stored, but its mark may not be in the journal: %v", err) //nolint:errorlint // an ErrInvalid would say that nothing was written
		}
	}
	return w.waitLead(ctx)
}

// Cancel implements backend.Writer.
func (j *Journal) Cancel(ctx context.Context, queue, id string) error {
	if err := submit(ctx, j.writerOf(queue).cancels, codec.Mark{Key: keyOf(id), Version: newVersion()}); err != nil {
		return err
	}
	return j.waitLead(ctx)
}

func (j *Journal) waitLead(ctx context.Context) error {
	if j.Lead == 0 {
		return nil
	}
	batch.MakeWay(ctx) // other writes need not wait for this
	return retry.Sleep(ctx, j.Lead)
}

func submit(ctx context.Context, to *batch.Queue[request], mark codec.Mark) error {
	req := request{mark: mark, abandoned: func() bool { return ctx.Err() != nil }, result: make(chan error, 1)}
	to.Add(req)
	select {
	case err := <-req.result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) flushCancels(reqs []request) {
	f := &flight{keys: make(map[codec.Key]bool, len(reqs)), landed: make(chan struct{})}
	for _, req := range reqs {
		f.keys[req.mark.Key] = true
	}
	w.cancelling.Store(f)
	defer w.cancelling.Store(nil)
	defer close(f.landed)
	w.flush(reqs, false)
}

// flush sends no mark whose caller has given up. That caller may have scheduled the ID
// again, and a late cancel would drop the new task.
func (w *writer) flush(reqs []request, void bool) {
	ctx, cancel := context.WithTimeout(w.life, retry.CallTimeout)
	defer cancel()
	err := repeat(ctx, func() error {
		if err := w.prepare(ctx); err != nil {
			return err
		}
		reqs = slices.DeleteFunc(reqs, func(req request) bool { return req.abandoned() })
		if len(reqs) == 0 {
			return nil
		}
		entry := codec.JournalEntry{Void: void}
		for _, req := range reqs {
			entry.Marks = append(entry.Marks, req.mark)
		}
		return w.append(ctx, entry)
	})
	for _, req := range reqs {
		req.result <- err
	}
}

// appendPace has a low limit, because workers hold a due task until its mark comes.
var appendPace = retry.Backoff{First: 25 * time.Millisecond, Limit: 250 * time.Millisecond}

// repeat tries an append until ctx ends. That is safe, as only a mark's first copy counts.
func repeat(ctx context.Context, try func() error) error {
	var fault error
	err := appendPace.While(ctx, func(err error) bool { return !errors.Is(err, backend.ErrInvalid) }, func() error {
		err := try()
		if fault == nil && !errors.Is(err, backend.ErrInvalid) {
			fault = err
		}
		return err
	})
	if err != nil && fault != nil {
		return fault // it may have stored the entry, so no later refusal may hide it
	}
	return err
}
