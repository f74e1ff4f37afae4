package tarry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/repeat"
)

// prepareSeries checks t's rule, and returns it with the first due time. due is what At
// and Delay have given.
func prepareSeries(info backend.Info, t Task, due, now time.Time) (text string, first time.Time, err error) {
	rule, err := repeat.Parse(t.Repeat)
	if err == nil {
		first, err = repeat.First(rule, now.Round(0))
	}
	switch {
	case err != nil:
		return "", first, invalid("Repeat", "%v", err)
	case !info.Repeats:
		return "", first, fmt.Errorf("%w: %s cannot keep a task with Repeat, which is offered by %s", ErrUnsupported, info.Name, haveCancel)
	case !t.At.IsZero() || t.Delay != 0:
		first = due
	}
	return repeat.Normalize(t.Repeat), first, nil
}

// seriesHeader has the ID of the series that a revived occurrence is from. The occurrence
// is stored under an ID of its own, or it would replace that series.
const seriesHeader = "tarry-occurrence-of"

// reviveOccurrence stores a dead occurrence as a task that runs once.
func reviveOccurrence(ctx context.Context, s Scheduler, dead DeadTask) error {
	inner, err := unwrap(s)
	if err != nil {
		return err
	}
	dead.ID = cmp.Or(dead.Headers[seriesHeader], dead.ID) // it may have been revived before
	suffix := "@" + dead.FirstAt.UTC().Format(time.RFC3339Nano)
	task := Task{Queue: dead.Queue, ID: dead.ID + suffix, Payload: dead.Payload, Headers: merged(dead.Headers, map[string]string{seriesHeader: dead.ID})}
	if limits.Check(backend.Record{ID: task.ID}) != nil {
		task.ID = fmt.Sprintf("%x%s", sha256.Sum256([]byte(dead.ID)), suffix)
	}
	if task, err = prepare(inner.info, task, time.Now()); err != nil {
		return err
	}
	r := recordOf(task)
	r.FirstAt = dead.FirstAt
	if err = inner.put(ctx, r); err == nil {
		inner.observers.scheduled(ctx, task)
	}
	return err
}

// attemptOf is deliveryOf for a handler, which knows a revived occurrence by its series' ID.
func attemptOf(r backend.Record) Delivery {
	if id, revived := r.Headers[seriesHeader]; revived {
		r.ID, r.Headers = id, maps.Clone(r.Headers)
		delete(r.Headers, seriesHeader)
	}
	return deliveryOf(r)
}
