package tarry

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/batch"
)

const keepingDead = "show its dead tasks"

// A DeadTask is one that will not be tried again unless it is revived. Its At and
// Attempt are those of its last attempt.
type DeadTask struct {
	Delivery
	Reason string
	DiedAt time.Time

	// Key tells it from other dead tasks, which may have the same ID.
	Key string
	// Err is set if the stored bytes cannot be decoded. Payload then has them.
	Err error
}

// ListDead returns a page of a queue's dead tasks, in an order that depends on the
// backend. next is for the following page's After, and is "" if there is none.
func ListDead(ctx context.Context, s Scheduler, queue string, page Page) (tasks []DeadTask, next string, err error) {
	limit, err := page.limit()
	if err != nil {
		return nil, "", err
	}
	err = callOptional(ctx, s, queue, keepingDead, func(ctx context.Context, b backend.DeadKeeper, queue string) error {
		found, err := b.ListDead(ctx, queue, page.After, limit+1)
		if len(found) > limit {
			found, next = found[:limit], cmp.Or(found[limit-1].Cursor, found[limit-1].Key)
		}
		for _, r := range found {
			tasks = append(tasks, DeadTask{Delivery: deliveryOf(r.Record), Reason: r.Reason, DiedAt: r.DiedAt, Key: r.Key, Err: r.Err})
		}
		return err
	})
	if err == nil && !page.advancesTo(next) {
		return nil, "", stuckListing("ListDead")
	}
	return tasks, next, err
}

// Revive schedules tasks from [ListDead] to run now, from attempt 1, and then
// discards them. An error is or wraps a [*BatchError], in which the tasks that
// were scheduled have nil, even if discarding them failed. The others stay dead.
//
// With ExactCancel, a task whose ID is pending is [ErrExists]. With only Replace
// it takes the pending one's place, and with neither both run.
//
// An occurrence of a series runs once more, beside the series and with no effect on it. Its
// handler is given the series' ID and the occurrence's FirstAt, and it is listed as ID@TIME.
func Revive(ctx context.Context, s Scheduler, tasks ...DeadTask) error {
	if err := checkKeys(tasks); err != nil {
		return err
	}
	var revived []DeadTask
	errs := make([]error, len(tasks))
	for i, dead := range tasks {
		if errs[i] = revive(ctx, s, dead); errs[i] == nil {
			revived = append(revived, dead)
		}
	}
	if err := Discard(ctx, s, revived...); err != nil {
		return &undiscardedError{batch: &BatchError{Errs: errs}, revived: len(revived), cause: err}
	}
	if cmp.Or(errs...) != nil {
		return &BatchError{Errs: errs}
	}
	return nil
}

func revive(ctx context.Context, s Scheduler, dead DeadTask) error {
	switch {
	case dead.Err != nil:
		return invalid("task", "%v", dead.Err)
	case dead.Repeat != "" || dead.Headers[seriesHeader] != "":
		return reviveOccurrence(ctx, s, dead)
	}
	task := Task{Queue: dead.Queue, ID: dead.ID, Payload: dead.Payload, Headers: dead.Headers}
	if s.Capabilities().ExactCancel {
		task.IfExists = Keep
	}
	_, err := s.Schedule(ctx, task)
	return err
}

// An undiscardedError is Revive's, when it has scheduled tasks and cannot discard them.
type undiscardedError struct {
	batch   *BatchError
	revived int
	cause   error
}

func (e *undiscardedError) Error() string {
	return fmt.Sprintf("tarry: %d of %d tasks were revived and will run, but may be still listed as dead; discard them, and do not revive them again: %v",
		e.revived, len(e.batch.Errs), e.cause)
}

func (e *undiscardedError) Unwrap() []error { return []error{e.batch, e.cause} }

// Discard deletes tasks from [ListDead]. One that is already gone is no error.
func Discard(ctx context.Context, s Scheduler, tasks ...DeadTask) error {
	if err := checkKeys(tasks); err != nil {
		return err
	}
	return cmp.Or(batch.Split(tasks, func(t DeadTask) string { return t.Queue }, func(queue string, group []DeadTask) []error {
		keys := make([]string, len(group))
		for i, t := range group {
			keys[i] = t.Key
		}
		return backend.FailAll(len(group), callOptional(ctx, s, queue, keepingDead, func(ctx context.Context, b backend.DeadKeeper, queue string) error {
			for some := range slices.Chunk(keys, maxPage) {
				if err := b.Discard(ctx, queue, some); err != nil {
					return err
				}
			}
			return nil
		}))
	})...)
}

func checkKeys(tasks []DeadTask) error {
	if slices.ContainsFunc(tasks, func(t DeadTask) bool { return t.Key == "" }) {
		return invalid("Key", "it is empty; dead tasks come from ListDead")
	}
	return nil
}
