package move

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/engine"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// A task that is due within guard may be started by a worker as it is being copied. So
	// it is not listed, but left to fall due, and then claimed as a worker would.
	guard = 5 * time.Second
	// rounds bounds the passes over a queue that producers still write to.
	rounds    = 3
	roundPace = 200 * time.Millisecond

	// A page has as many tasks as fit pageBytes, going by the page before.
	minPage, maxPage, pageBytes = 32, 1000, 8 << 20
)

// A listedQueue is one queue of a source that can list its tasks.
type listedQueue struct {
	*mover
	source backend.Remover
	name   string
}

// move makes passes until the queue is empty, or what is left will not come.
func (q listedQueue) move(ctx context.Context) error {
	// A task that is running may be a worker's, or be held by a move that was killed.
	leasesEnd := time.Now().Add(q.From.Info().Lease + time.Second)
	for round := 1; ; round++ {
		if err := q.movePending(ctx); err != nil {
			return err
		}
		if _, err := q.moveDead(ctx, q.name); err != nil {
			return err
		}
		var counts backend.Counts
		if err := q.persist(ctx, func() (err error) {
			counts, err = q.Count(ctx, q.name)
			return err
		}); err != nil {
			return err
		}
		left := orZero(counts.Pending) + orZero(counts.Running) + counts.Dead
		if left == 0 || round >= rounds && (orZero(counts.Running) == 0 && counts.Overdue == 0 || time.Now().After(leasesEnd.Add(guard))) {
			q.update(func(r *Report) { r.Left += left })
			return nil
		}
		if err := retry.Sleep(ctx, roundPace); err != nil {
			return err
		}
	}
}

// movePending lists a paused queue's due tasks too, since nobody can claim them.
func (q listedQueue) movePending(ctx context.Context) error {
	paused := false
	err := q.persist(ctx, func() (err error) {
		if pauser, ok := backend.Optional[backend.Pauser](q.From); ok {
			paused, err = pauser.Paused(ctx, q.name)
		}
		if err != nil || paused {
			return err
		}
		return q.moveDue(ctx)
	})
	switch {
	case err != nil:
		return err
	case paused:
		return q.moveListed(ctx, func() time.Time { return time.Time{} })
	}
	return q.moveListed(ctx, func() time.Time { return time.Now().Add(guard).Round(0) })
}

// moveListed moves the tasks that are due from a time on, the soonest first.
func (q listedQueue) moveListed(ctx context.Context, from func() time.Time) error {
	after := backend.Cursor{At: from()}
	for limit := minPage; ; {
		var page []backend.Stored
		// After a fault it lists again, since workers may have run some of the page meanwhile.
		if err := q.persist(ctx, func() (err error) {
			if page, err = q.source.List(ctx, q.name, after, limit); err != nil {
				return err
			}
			return q.movePage(ctx, page, from())
		}); err != nil || len(page) < limit {
			return err
		}
		size := 0
		for _, t := range page {
			size += t.Size()
		}
		after = backend.Cursor{At: page[len(page)-1].At, ID: page[len(page)-1].ID}
		limit = nextLimit(len(page), size)
	}
}

// movePage makes one try, and leaves the tasks that are due before soon.
func (q listedQueue) movePage(ctx context.Context, page []backend.Stored, soon time.Time) error {
	page = slices.DeleteFunc(slices.Clone(page), func(t backend.Stored) bool { return t.Err != nil || t.At.Before(soon) })
	if len(page) == 0 {
		return nil
	}
	records := make([]backend.Record, len(page))
	for i, t := range page {
		records[i] = t.Record
	}
	failed, putErr := q.tryPut(ctx, records)
	page = slices.DeleteFunc(page, func(t backend.Stored) bool { return hasID(failed, t.ID) })
	return cmp.Or(q.remove(ctx, page), putErr)
}

func hasID(records []backend.Record, id string) bool {
	return slices.ContainsFunc(records, func(r backend.Record) bool { return r.ID == id })
}

func nextLimit(tasks, size int) int { return min(max(pageBytes/(1+size/tasks), minPage), maxPage) }

// remove deletes tasks that the destination has. It goes on for a moment after ctx has ended,
// so that an interruption leaves none in both places.
func (q listedQueue) remove(ctx context.Context, tasks []backend.Stored) error {
	var changed []backend.Record
	err := q.persist(ctx, func() (fault error) {
		if len(tasks) == 0 {
			return nil
		}
		call, cancel := retry.Linger(ctx)
		defer cancel()
		var failed []backend.Stored
		for i, err := range q.source.Remove(call, q.name, tasks) {
			switch {
			case errors.Is(err, backend.ErrNotFound):
				changed = append(changed, tasks[i].Record)
			case err != nil:
				failed, fault = append(failed, tasks[i]), err
			}
		}
		tasks = failed
		return fault
	})
	for i := 0; err == nil && i < len(changed); i++ {
		err = q.follow(ctx, changed[i])
	}
	return err
}

// follow is for a task that changed at the source as it was being copied. If it was replaced,
// so is its copy, where the destination can show that to be still the same.
//
// If it has gone, the copy stays. It may have been cancelled, but another move may as well
// have removed it, and then the copy is all that is left.
func (q listedQueue) follow(ctx context.Context, copied backend.Record) error {
	destination, lists := backend.Optional[backend.Lister](q.To)
	if !lists || !q.To.Info().Capabilities.ExactCancel {
		return nil // the next round overwrites the copy, if anything can
	}
	return q.persist(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		var theirs backend.Stored
		ours, err := q.source.Get(ctx, q.name, copied.ID)
		if err == nil {
			theirs, err = destination.Get(ctx, q.name, copied.ID)
		}
		if err == nil && ours.Err == nil && !theirs.Running && isSame(theirs.Record, copied) {
			ours.IfExists = backend.Replace
			return cmp.Or(engine.PutAll(ctx, q.To, []backend.Record{ours.Record})...)
		}
		if errors.Is(err, backend.ErrNotFound) {
			return nil
		}
		return err
	})
}

func isSame(a, b backend.Record) bool {
	return a.At.Equal(b.At) && a.Attempt == b.Attempt && a.Repeat == b.Repeat && bytes.Equal(a.Payload, b.Payload) && maps.Equal(a.Headers, b.Headers)
}
