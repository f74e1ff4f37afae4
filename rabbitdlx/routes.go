package rabbitdlx

import (
	"context"
	"sync"
	"time"

	"github.com/tarry-go/tarry/internal/outage"
	"github.com/tarry-go/tarry/internal/retry"
)

// A route is a part of the topology that a message needs: a task's queue, with or
// without a named delay before it, a rung, or a queue's journal. The zero route is the
// shared one, NS/due and NS/parked, which every message needs.
type route struct {
	queue   string
	delay   *DelayConfig
	rung    time.Duration
	journal string
}

func (d *declarer) route(r route) {
	if r == (route{}) {
		d.sharedRoute()
	}
	if r.rung > 0 {
		d.rung(r.rung)
	}
	if r.queue != "" {
		d.taskQueue(r.queue)
	}
	if r.delay != nil {
		d.namedDelay(*r.delay)
	}
	if r.journal != "" {
		d.journal(r.journal)
	}
}

// A router declares routes, and remembers which it has. It has a connection of its own,
// so that no message waits for another's route. It declares a route again only on
// evidence that it is broken: the broker returns a message that it cannot route as it is
// published, and parks one that it cannot route as it leaves a rung.
type router struct {
	topology
	life  context.Context
	conn  *sharedConn
	slots chan struct{} // limits the declarations at a time of tasks' queues, of which there may be thousands

	mu    sync.Mutex
	known map[route]*declaration // none that has failed
}

func newRouter(life context.Context, dial Dialer, t topology) *router {
	return &router{topology: t, life: life, conn: newSharedConn(dial), slots: make(chan struct{}, 8), known: map[route]*declaration{}}
}

// A declaration is one attempt to declare a route. It is under way until done is closed.
type declaration struct {
	done     chan struct{}
	err      error
	repairAt time.Time // when it began, if it is a repair
}

func (d *declaration) wait(ctx context.Context) error {
	select {
	case <-d.done:
		return d.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startDeclaring starts declaring the routes that need it. It returns a declaration to
// wait for, or nil if all are ready.
func (r *router) startDeclaring(routes ...route) (pending *declaration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, route := range routes {
		d := r.known[route]
		if d == nil {
			d = r.begin(route, time.Time{})
		}
		select {
		case <-d.done:
		default:
			pending = d
		}
	}
	return pending
}

func (r *router) ensure(ctx context.Context, route route) error {
	if d := r.startDeclaring(route); d != nil {
		return d.wait(ctx)
	}
	return nil
}

// repair starts declaring routes again, unless it has done so since they were seen
// to be broken.
func (r *router) repair(seen time.Time, routes ...route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, route := range routes {
		if d := r.known[route]; d == nil || d.repairAt.Before(seen) {
			r.begin(route, time.Now())
		}
	}
}

func (r *router) forget(route route) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.known, route)
}

// begin is called with r.mu held.
func (r *router) begin(route route, repairAt time.Time) *declaration {
	d := &declaration{done: make(chan struct{}), repairAt: repairAt}
	r.known[route] = d
	go func() {
		err := r.declareRoute(route, !repairAt.IsZero())
		r.mu.Lock()
		defer r.mu.Unlock()
		d.err = err
		if err != nil && r.known[route] == d {
			delete(r.known, route)
		}
		close(d.done)
	}()
	return d
}

func (r *router) declareRoute(part route, repair bool) (err error) {
	if part != (route{}) {
		if err := r.ensure(r.life, route{}); err != nil {
			return err
		}
	}
	if part.queue != "" || part.journal != "" {
		r.slots <- struct{}{}
		defer func() { <-r.slots }()
	}
	declare := r.declareMissing
	if repair {
		declare = r.declare
	}
	return retryWhileQueueStarts(r.life, func() error {
		for again := true; ; again = false { // the connection may have broken unnoticed
			conn, err := r.conn.get(r.life)
			if err != nil {
				return err
			}
			if err = declare(conn, func(d *declarer) { d.route(part) }); err == nil || !again || !conn.IsClosed() {
				return err
			}
		}
	})
}

// checkPeriod bounds how long a route that is kept stays missing, if someone deletes it.
const checkPeriod = 10 * time.Second

// keepDeclared repairs, until r.life ends, a route whose loss leaves no evidence: the
// shared one, or that of a named delay, which other programs publish to.
func (r *router) keepDeclared(kept route, failures *outage.Tracker) {
	for retry.Sleep(r.life, checkPeriod) == nil {
		failures.Observe(r.life, r.declareRoute(kept, true))
	}
}
