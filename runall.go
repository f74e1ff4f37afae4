package tarry

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// A Route is a queue, with the handler and options that serve it.
type Route struct {
	queue   string
	handler Handler
	options []RunOption
}

// Handle returns a route for [RunAll]. Its arguments are those of [Scheduler.Run].
func Handle(queue string, h Handler, opts ...RunOption) Route { return Route{queue, h, opts} }

// RunAll calls [Scheduler.Run] for each route. When ctx ends, or one of them fails, they
// all drain together. It returns their errors, each of which names its queue.
func RunAll(ctx context.Context, s Scheduler, routes ...Route) error {
	if err := checkRoutes(s, routes); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	errs := make([]error, len(routes))
	var running sync.WaitGroup
	for i, r := range routes {
		running.Go(func() {
			defer stop()
			errs[i] = r.explain(s.Run(ctx, r.queue, r.handler, r.options...))
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

// checkRoutes keeps a mistake in one route from starting the tasks of the others.
func checkRoutes(s Scheduler, routes []Route) error {
	if len(routes) == 0 {
		return invalid("routes", "there are none")
	}
	seen := map[string]bool{}
	for _, r := range routes {
		queue, err := queueName(r.queue)
		switch {
		case err != nil:
		case seen[queue]:
			err = invalid("routes", "it comes twice")
		case r.handler == nil:
			err = invalid("Handler", "it is nil")
		default:
			_, err = policyOf(r.options, s.Capabilities().MaxHandlerTime, nil)
		}
		if err != nil {
			return r.explain(err)
		}
		seen[queue] = true
	}
	return nil
}

func (r Route) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("queue %.64q: %w", r.queue, err)
}
