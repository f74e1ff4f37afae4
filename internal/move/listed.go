package move

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// A task that is due within guard may be started by a worker as it is being copied. So
	// it is not listed, but left to fall due, and then claimed as a worker would.
	guard = 2 * time.Second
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
		if err := q.persist(ctx, func() error { return q.moveDue(ctx) }); err != nil {
			return err
		}
		if err := q.moveLater(ctx); err != nil {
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

// moveLater moves the tasks that are not due soon, from the soonest.
func (q listedQueue) moveLater(ctx context.Context) error {
	var after backend.Cursor
	for limit := minPage; ; {
		var page []backend.Stored
		if err := q.persist(ctx, func() (err error) {
			if soon := time.Now().Add(guard).Round(0); after.At.Before(soon) {
				after = backend.Cursor{At: soon}
			}
			page, err = q.source.List(ctx, q.name, after, limit)
			return err
		}); err != nil || len(page) == 0 {
			return err
		}
		after = backend.Cursor{At: page[len(page)-1].At, ID: page[len(page)-1].ID}
		size, listed := 0, len(page)
		page = slices.DeleteFunc(page, func(t backend.Stored) bool { return t.Err != nil })
		records := make([]backend.Record, len(page))
		for i, t := range page {
			records[i], size = t.Record, size+t.Size()
		}
		if err := q.put(ctx, records); err != nil {
			return err
		}
		if err := q.remove(ctx, page); err != nil || listed < limit {
			return err
		}
		limit = nextLimit(listed, size)
	}
}

func nextLimit(tasks, size int) int { return min(max(pageBytes/(1+size/tasks), minPage), maxPage) }

// remove deletes tasks that the destination has. It goes on for a moment after ctx has ended,
// so that an interruption leaves none in both places.
func (q listedQueue) remove(ctx context.Context, tasks []backend.Stored) error {
	var changed []backend.Record
	uncertain := false // an earlier try may have removed them, which would look like a change
	err := q.persist(ctx, func() (fault error) {
		if len(tasks) == 0 {
			return nil
		}
		call, cancel := retry.Linger(ctx)
		defer cancel()
		var failed []backend.Stored
		for i, err := range q.source.Remove(call, q.name, tasks) {
			switch {
			case errors.Is(err, backend.ErrNotFound) && !uncertain:
				changed = append(changed, tasks[i].Record)
			case err != nil && !errors.Is(err, backend.ErrNotFound):
				failed, fault = append(failed, tasks[i]), err
			}
		}
		tasks, uncertain = failed, true
		return fault
	})
	for i := 0; err == nil && i < len(changed); i++ {
		err = q.withdraw(ctx, changed[i])
	}
	return err
}
