package dashboard

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web/internal/problem"
)

// notices say what an action has done. A link names one, so that it cannot make a page say more.
var notices = map[string]string{
	"paused":      "You paused the queue. That does not stop tasks that are running.",
	"resumed":     "You resumed the queue.",
	"cancelled":   "The task was cancelled.",
	"cancel-sent": "If a task with that ID was pending, it was cancelled. This backend cannot tell.",
	"too-late":    "The task may have started. It will not run again.",
	"due":         "The task was made due. It needs a worker, and a queue that is not paused.",
	"already-due": "The task was already due, and keeps its place.",
	"revived":     "The task was revived.",
	"discarded":   "The task was discarded.",
}

// A question is asked before an action that cannot be undone.
type question struct {
	Verb, Subject, Effect string
	Details               []string
	Action, Back          string // links
}

func (v *visit) ask(q question) error {
	if v.ReadOnly {
		return problem.ErrReadOnly
	}
	v.Title = q.Verb + " " + q.Subject + "?"
	return render(v, http.StatusOK, "confirm.html", q)
}

// finish follows a write, which may have taken effect even if it failed.
func (d *Dashboard) finish(v *visit, err error, notice string, params ...string) error {
	d.reader.Changed()
	if err != nil {
		return problem.OfWrite(err)
	}
	return v.redirect(v.To("", append(params, "done", notice)...))
}

func (d *Dashboard) setPaused(set func(context.Context, tarry.Scheduler, string) error, notice string) func(*visit) error {
	return func(v *visit) error {
		return d.finish(v, set(v.ctx, d.scheduler, v.Queue), notice, "tab", v.query.Get("tab"))
	}
}

func askToCancel(v *visit) error {
	id := v.query.Get("id")
	return v.ask(question{
		Verb: "Cancel", Subject: showID(id), Effect: "It is deleted, and will not run. If it is a series, the series ends.",
		Action: v.To("cancel", "id", id), Back: v.To("task", "id", id),
	})
}

func (d *Dashboard) cancel(v *visit) error {
	err := d.scheduler.Cancel(v.ctx, v.Queue, v.query.Get("id"))
	if errors.Is(err, tarry.ErrRunning) {
		return d.finish(v, nil, "too-late")
	} else if !d.scheduler.Capabilities().ExactCancel {
		return d.finish(v, err, "cancel-sent")
	}
	return d.finish(v, err, "cancelled")
}

func askToRunNow(v *visit) error {
	id := v.query.Get("id")
	return v.ask(question{
		Verb: "Run", Subject: showID(id) + " now", Effect: "It starts before its time. If it is a series, the rule decides the runs that follow.",
		Action: v.To("run-now", "id", id), Back: v.To("task", "id", id),
	})
}

// runNow leaves a task that is due alone, since a later time would put it behind the backlog.
func (d *Dashboard) runNow(v *visit) error {
	id, now := v.query.Get("id"), time.Now()
	t, err := tarry.Get(v.ctx, d.scheduler, v.Queue, id)
	switch {
	case err != nil:
		return err
	case t.Err == nil && !t.Running && !t.At.After(now):
		return d.finish(v, nil, "already-due")
	}
	return d.finish(v, tarry.Reschedule(v.ctx, d.scheduler, v.Queue, id, now), "due")
}
