package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/printable"
	"github.com/tarry-go/tarry/web/internal/inspect"
)

// applyTimeout is also the longest that a stalled backend can hold up a shutdown.
const applyTimeout = 25 * time.Second

// A deadAction is one of the two things that can be done with dead tasks.
type deadAction struct {
	page, verb, done, effect string
	do                       func(context.Context, tarry.Scheduler, ...tarry.DeadTask) error
}

var (
	revival    = deadAction{"revive", "Revive", "revived", "A revived task runs now, from attempt 1.", tarry.Revive}
	discarding = deadAction{"discard", "Discard", "discarded", "A discarded task is deleted for good.", tarry.Discard}
)

var errStaysDead = fmt.Errorf("%w: a task stays dead if its ID is pending", tarry.ErrExists)

// replaces reports whether the action would drop a pending task that has the same ID.
func (a deadAction) replaces(s tarry.Scheduler) bool {
	return a.page == revival.page && s.Capabilities().Replace && !s.Capabilities().ExactCancel
}

// askAboutDead is for the task that a key names, or else for all that match.
func (d *Dashboard) askAboutDead(a deadAction) func(*visit) error {
	return func(v *visit) error {
		q := question{Verb: a.verb, Effect: a.effect}
		if a.replaces(d.scheduler) {
			q.Effect += " On this backend it takes the place of any pending task with its ID."
		}
		if v.query.Has("key") {
			t, err := d.findDead(v)
			if err != nil {
				return err
			}
			params := []string{"key", t.Key, "after", v.query.Get("after")}
			q.Subject, q.Action, q.Back = showID(t.ID), v.To(a.page, params...), v.To("dead", params...)
			return v.ask(q)
		}
		filter := filterOf(v.query)
		chosen, err := inspect.SelectDead(v.ctx, d.scheduler, v.Queue, filter)
		if err != nil {
			return err
		} else if len(chosen.Keys) == 0 {
			return fmt.Errorf("%w: no dead task matches", tarry.ErrNotFound)
		}
		q.Subject, q.Details, q.Back = plural(len(chosen.Keys), "dead task"), describe(filter), v.Matching("", filter, "tab", "dead")
		filter.Until = chosen.Until
		q.Action = v.Matching(a.page, filter, "count", strconv.Itoa(len(chosen.Keys)))
		return v.ask(q)
	}
}

func describe(f inspect.Filter) (conditions []string) {
	if f.ID != "" {
		conditions = append(conditions, "The ID is "+showID(f.ID))
	}
	if f.Reason != "" {
		conditions = append(conditions, "The reason is "+printable.Escape(f.Reason))
	}
	if f.Text != "" {
		conditions = append(conditions, "The ID or the reason has "+printable.Escape(f.Text))
	}
	return conditions
}

func (d *Dashboard) actOnDead(a deadAction) func(*visit) error {
	return func(v *visit) error {
		if v.query.Has("key") {
			return d.actOnOne(v, a)
		}
		filter := filterOf(v.query)
		confirmed, err := strconv.Atoi(v.query.Get("count"))
		if err != nil {
			return fmt.Errorf("%w request: it names no task, and has not been confirmed", tarry.ErrInvalid)
		}
		finished, err := d.jobs.start(v.Queue, a, filter, confirmed)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(v.ctx, jobWait)
		defer cancel()
		select {
		case <-finished:
		case <-ctx.Done():
		}
		return v.redirect(v.To("", "tab", "dead"))
	}
}

func (d *Dashboard) actOnOne(v *visit, a deadAction) error {
	release, err := d.jobs.reserve(v.Queue)
	if err != nil {
		return err
	}
	defer release()
	t, err := d.findDead(v)
	if err != nil {
		return err
	}
	_, err = a.apply(v.ctx, d.scheduler, t)
	return d.finish(v, err, a.done, "tab", "dead")
}

// apply returns how many of the tasks it was done to, and the gravest failure. It outlasts
// ctx, or a task could be revived and still be listed as dead.
func (a deadAction) apply(ctx context.Context, s tarry.Scheduler, tasks ...tarry.DeadTask) (done int, failure error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), applyTimeout)
	defer cancel()
	err := a.do(ctx, s, tasks...)
	each, partial := errors.AsType[*tarry.BatchError](err)
	switch {
	case err == nil:
		return len(tasks), nil
	case !partial:
		return 0, err
	}
	failures := each.Unwrap()
	if notDiscarded := err != error(each); notDiscarded { //nolint:errorlint // only then does Revive wrap the batch's errors
		return len(tasks) - len(failures), errors.New(err.Error()) // a fault, whatever those are
	}
	failure = failures[max(0, slices.IndexFunc(failures, isFault))]
	if errors.Is(failure, tarry.ErrExists) {
		failure = errStaysDead
	}
	return len(tasks) - len(failures), failure
}

// isFault is false for the refusals that concern one task alone.
func isFault(err error) bool {
	return err != nil && !errors.Is(err, tarry.ErrExists) && !errors.Is(err, tarry.ErrInvalid)
}
