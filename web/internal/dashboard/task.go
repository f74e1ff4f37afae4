package dashboard

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/taskspec"
	"github.com/tarry-go/tarry/web/internal/inspect"
)

type taskPage struct {
	tarry.Delivery
	State   string
	Failure string // the last error, or why it died
	Err     error  // why it cannot be decoded
	Next    []time.Time

	// These are a dead task's.
	DiedAt     time.Time
	Key, After string
	Replaces   bool // reviving it may, so that asks first
}

// findTask takes an ID as it was typed or pasted: with spaces around it, or in the quotes
// in which the pages show one that is not plain text.
func (d *Dashboard) findTask(v *visit) error {
	id := v.query.Get("id")
	meant := strings.TrimSpace(id)
	if unquoted, err := strconv.Unquote(meant); err == nil {
		meant = unquoted
	}
	if meant != id {
		if _, err := tarry.Get(v.ctx, d.scheduler, v.Queue, id); err != nil {
			id = meant
		}
	}
	return v.redirect(v.To("task", "id", id))
}

func (d *Dashboard) showTask(v *visit) error {
	id := v.query.Get("id")
	v.Title = showID(id)
	t, err := tarry.Get(v.ctx, d.scheduler, v.Queue, id)
	if errors.Is(err, tarry.ErrNotFound) || errors.Is(err, tarry.ErrUnsupported) {
		return d.showMissing(v, id, errors.Is(err, tarry.ErrUnsupported))
	} else if err != nil {
		return err
	}
	return render(v, http.StatusOK, "task.html", taskPage{
		Delivery: t.Delivery, State: taskspec.State(t.Running, t.Err), Failure: t.LastError, Err: t.Err,
		Next: taskspec.NextTimes(t.Repeat, t.SeriesStart, t.At),
	})
}

// showMissing looks among the dead for a task that is not live, or is not known to be.
func (d *Dashboard) showMissing(v *visit, id string, unknown bool) error {
	ctx, cancel := context.WithTimeout(v.ctx, pageWait)
	defer cancel()
	p := struct {
		queuePage
		Unknown, CanCancel bool
	}{Unknown: unknown, CanCancel: unknown && d.scheduler.Capabilities().Cancel}
	p.Query = inspect.Query{Queue: v.Queue, Kind: inspect.Dead, Filter: inspect.Filter{ID: id}}
	p.Tasks = d.reader.Pages.Get(ctx, p.Query)
	v.await(p.Tasks.Ready())
	status := http.StatusOK
	if !unknown && p.Tasks.Ready() && len(p.Tasks.Value.Rows) == 0 {
		status = http.StatusNotFound
	}
	return render(v, status, "missing.html", p)
}

func (d *Dashboard) showDead(v *visit) error {
	t, err := d.findDead(v)
	if err != nil {
		return err
	}
	v.Title = showID(t.ID)
	return render(v, http.StatusOK, "task.html", taskPage{
		Delivery: t.Delivery, State: "dead", Failure: t.Reason, Err: t.Err, DiedAt: t.DiedAt, Key: t.Key, After: v.query.Get("after"),
		Replaces: revival.replaces(d.scheduler),
	})
}

func (d *Dashboard) findDead(v *visit) (tarry.DeadTask, error) {
	return inspect.FindDead(v.ctx, d.scheduler, v.Queue, v.query.Get("after"), v.query.Get("key"))
}
