package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/backend/doctor"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/names"
	"github.com/tarry-go/tarry/internal/printable"
)

// A target is the configuration, with its URL as a backend takes it.
type target struct{ tarry.Config }

func (a *app) target(ctx context.Context) (target, error) {
	c, err := a.config()
	if err != nil {
		return target{}, err
	}
	if err := checkWorkerSettings(ctx, c); err != nil {
		return target{}, err
	}
	if err := names.Check(a.queueName()); err != nil {
		return target{}, usageError("Queue: %v", err)
	}
	if c.URL, err = dsn.Expand(c.URL); err == nil {
		c.URL, err = dsn.OrDefault(c.URL)
	}
	if err != nil {
		return target{}, usageError("URL: %v", err)
	}
	return target{c}, nil
}

// checkWorkerSettings has Config.Open judge them, on a backend with no server.
func checkWorkerSettings(ctx context.Context, c tarry.Config) error {
	c.URL = "memory://"
	s, err := c.Open(ctx)
	if err != nil {
		return err
	}
	return s.Close()
}

func (t target) open(ctx context.Context, config backend.Config) (backend.Backend, error) {
	config.Namespace, config.Lease = t.Namespace, time.Duration(t.Lease)
	return backend.Open(ctx, t.URL, config)
}

// openExisting creates nothing. Closing the scheduler closes the backend.
func (a *app) openExisting(ctx context.Context, t target) (backend.Backend, tarry.Scheduler, error) {
	b, s, err := a.openScheduler(ctx, t, backend.Config{NoCreate: true})
	return b, s, asMissing("database", err)
}

func (a *app) openScheduler(ctx context.Context, t target, config backend.Config) (backend.Backend, tarry.Scheduler, error) {
	config.Logger = a.logger()
	b, err := t.open(ctx, config)
	if err != nil {
		return nil, nil, err
	}
	s, err := tarry.New(b, tarry.Logger(a.logger()))
	if err != nil {
		return nil, nil, errors.Join(err, b.Close())
	}
	return b, s, nil
}

// withExisting makes the RunE of a command that must not take a mistyped name for
// a new one. A backend that is not able to serve it answers so, whatever the name.
func (a *app) withExisting(able func(backend.Backend) bool, f func(ctx context.Context, s tarry.Scheduler, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return a.useExisting(cmd.Context(), able, a.queueName(), func(_ backend.Backend, s tarry.Scheduler) error { return f(cmd.Context(), s, args) })
	}
}

// acrossQueues is withExisting for a command that covers every queue unless one is named.
// If the backend cannot name them all, the command covers the others and warns.
func (a *app) acrossQueues(able func(backend.Backend) bool, f func(ctx context.Context, s tarry.Scheduler, queues []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		return a.useExisting(ctx, able, a.queue, func(b backend.Backend, s tarry.Scheduler) (err error) {
			var queues []string
			if a.queue == "" && canCount(b) {
				queues, err = tarry.Queues(ctx, s)
			}
			if errors.Is(err, tarry.ErrUnsupported) {
				fmt.Fprintln(a.stderr, "Note: a queue is left out:", printable.Escape(err.Error())+".")
			} else if err != nil {
				return err
			}
			if len(queues) == 0 {
				queues = []string{a.queueName()}
			}
			return f(ctx, s, queues)
		})
	}
}

// useExisting looks only for the namespace if queue is "".
func (a *app) useExisting(ctx context.Context, able func(backend.Backend) bool, queue string, f func(backend.Backend, tarry.Scheduler) error) error {
	t, err := a.target(ctx)
	if err != nil {
		return err
	}
	b, s, err := a.openExisting(ctx, t)
	if err != nil {
		return err
	}
	if able(b) {
		err = find(ctx, b, queue)
	}
	if err == nil {
		err = f(b, s)
	}
	return errors.Join(err, s.Close())
}

// useCreating is useExisting for a command that creates what it needs.
func (a *app) useCreating(ctx context.Context, f func(backend.Backend, tarry.Scheduler) error) error {
	t, err := a.target(ctx)
	if err != nil {
		return err
	}
	b, s, err := a.openScheduler(ctx, t, backend.Config{})
	if err != nil {
		return err
	}
	return errors.Join(f(b, s), s.Close())
}

func can[Interface any](b backend.Backend) bool {
	_, ok := backend.Optional[Interface](b)
	return ok
}

func canCancel(b backend.Backend) bool { return b.Info().Capabilities.Cancel }

func canInspect(b backend.Backend) bool { return can[backend.Inspector](b) }

func canList(b backend.Backend) bool { return can[backend.Lister](b) }

func canCount(b backend.Backend) bool { return can[backend.Counter](b) || canInspect(b) }

func keepsDead(b backend.Backend) bool { return can[backend.DeadKeeper](b) }

// find returns a *missingError for the namespace, or else for the queue, where
// the backend can tell that it has never been used.
func find(ctx context.Context, b backend.Backend, queue string) error {
	finder, ok := backend.Optional[doctor.Finder](b)
	if !ok {
		return nil
	}
	queueErr := finder.Find(ctx, queue)
	if !errors.Is(queueErr, tarry.ErrNotFound) {
		return queueErr
	}
	if err := finder.Find(ctx, ""); err != nil {
		return asMissing("namespace", err)
	}
	return asMissing("queue", queueErr)
}

// A missingError is an ErrNotFound about something other than a task.
type missingError struct {
	what  string
	cause error
}

func asMissing(what string, err error) error {
	if errors.Is(err, tarry.ErrNotFound) {
		return &missingError{what, err}
	}
	return err
}

func (e *missingError) Unwrap() error { return e.cause }

func (e *missingError) Error() string {
	before, after, _ := strings.Cut(e.cause.Error(), tarry.ErrNotFound.Error())
	return fmt.Sprintf("no such %s: %s", e.what, strings.Trim(strings.TrimPrefix(before, "tarry: ")+strings.TrimLeft(after, ": "), ": "))
}

// noteEmptyQueue is for a store, which cannot tell an empty queue from a mistyped one.
func (a *app) noteEmptyQueue(ctx context.Context, s tarry.Scheduler) {
	if note := describeEmptyQueue(ctx, s, a.queueName()); note != "" {
		fmt.Fprintln(a.stderr, "Note:", printable.Escape(note)+".")
	}
}

// scanLimit bounds a listing of the queues that nobody asked for, since it may read
// every key of a server.
const scanLimit = 5 * time.Second

// describeEmptyQueue returns "" if the queue has tasks, or that is not soon known.
func describeEmptyQueue(ctx context.Context, s tarry.Scheduler, queue string) string {
	const maxNamed = 20
	ctx, cancel := context.WithTimeout(ctx, scanLimit)
	defer cancel()
	if pending, _, err := tarry.List(ctx, s, queue, tarry.Page{Limit: 1}); err != nil || len(pending) > 0 {
		return ""
	}
	queues, err := tarry.Queues(ctx, s)
	switch {
	case err != nil || slices.Contains(queues, queue):
		return ""
	case len(queues) == 0:
		return "no queue of this namespace has tasks, so it is empty or mistyped"
	case len(queues) > maxNamed:
		queues = append(queues[:maxNamed], fmt.Sprintf("and %d more", len(queues)-maxNamed))
	}
	return fmt.Sprintf("no queue named %s has tasks; these do: %s", queue, strings.Join(queues, ", "))
}
