package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/tarry-go/tarry/web/internal/cache"
	"github.com/tarry-go/tarry/web/internal/inspect"
	"github.com/tarry-go/tarry/web/internal/problem"
)

var tabs = []inspect.Kind{inspect.Pending, inspect.Running, inspect.Recurring, inspect.Dead}

// watch makes a page refresh itself, and reports whether the server is worth asking.
func (d *Dashboard) watch(ctx context.Context, v *visit) (reachable bool) {
	v.Refresh = refreshEvery
	if err := d.reader.Ping(ctx).Err; err != nil {
		v.Outage = problem.Message(err)
	}
	return v.Outage == ""
}

// await has a page that lacks some of its parts refresh sooner.
func (v *visit) await(ready ...bool) {
	if slices.Contains(ready, false) {
		v.Refresh = refreshSoon
	}
}

func (d *Dashboard) showOverview(v *visit) error {
	ctx, cancel := context.WithTimeout(v.ctx, pageWait)
	defer cancel()
	var all cache.Result[[]inspect.Status]
	if d.watch(ctx, v) {
		all = d.reader.Overview(ctx)
		v.await(all.Ready())
	}
	v.Title = "Queues"
	return render(v, http.StatusOK, "overview.html", all)
}

// openQueue is for a queue that is not listed, as a store's is while it has no tasks.
func openQueue(v *visit) error {
	v.Queue = cmp.Or(strings.TrimSpace(v.query.Get("name")), "default")
	if err := v.checkQueue(); err != nil {
		return err
	}
	return v.redirect(v.To(""))
}

type queuePage struct {
	inspect.Query
	Tabs    []inspect.Kind
	Status  cache.Result[inspect.Status]
	Tasks   cache.Result[inspect.Page]
	Due     cache.Result[inspect.Due]
	Reasons cache.Result[inspect.Reasons]
	Job     *progress
}

func (d *Dashboard) showQueue(v *visit) error {
	p := queuePage{Query: inspect.Query{Queue: v.Queue, Kind: inspect.Pending, After: v.query.Get("after")}, Tabs: tabs, Job: d.jobs.progress(v.Queue)}
	if tab := inspect.Kind(v.query.Get("tab")); slices.Contains(tabs, tab) {
		p.Kind = tab
	}
	if p.Kind == inspect.Dead {
		p.Filter = filterOf(v.query)
	}
	ctx, cancel := context.WithTimeout(v.ctx, pageWait)
	defer cancel()
	if d.watch(ctx, v) {
		var reading sync.WaitGroup
		reading.Go(func() { p.Status = d.reader.Status.Get(ctx, v.Queue) })
		reading.Go(func() { p.Tasks = d.reader.Pages.Get(ctx, p.Query) })
		switch p.Kind {
		case inspect.Pending:
			p.Due = d.reader.Due.Get(ctx, v.Queue)
			v.await(p.Due.Ready())
		case inspect.Dead:
			p.Reasons = d.reader.Reasons.Get(ctx, v.Queue)
			v.await(p.Reasons.Ready())
		}
		reading.Wait()
		v.await(p.Status.Ready(), p.Tasks.Ready())
	}
	v.Title = v.Queue
	return render(v, http.StatusOK, "queue.html", p)
}
