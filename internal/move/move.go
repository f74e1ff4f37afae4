// Package move takes a namespace's tasks from one backend to another. Each task is stored
// at the destination before it is deleted at the source, so a move that is cut short may
// leave a task in both, and never in neither.
package move

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/outage"
)

// parallelQueues is how many queues of a source that can list are moved at a time.
const parallelQueues = 4

// A Report is tarry.MoveReport.
type Report struct {
	Pending, Dead, Skipped, Conflicts, Left int

	WaitingFor string
	Until      time.Time
}

// A Job describes a move.
type Job struct {
	From, To backend.Backend
	Logger   *slog.Logger

	// Queues returns the queues to move. It is called again after those, for any that are new.
	Queues func(context.Context) ([]string, error)
	// Count counts a queue of From.
	Count func(ctx context.Context, queue string) (backend.Counts, error)

	// Progress may be nil. It is called after each change, one call at a time.
	Progress func(Report)

	// Patience is how long a server may go on failing.
	Patience time.Duration
}

type mover struct {
	Job

	mu     sync.Mutex
	report Report
}

// Run moves the tasks.
func (job Job) Run(ctx context.Context) (Report, error) {
	m := &mover{Job: job}
	err := m.run(ctx)
	m.report.WaitingFor, m.report.Until = "", time.Time{}
	return m.report, err
}

// DryRun counts what Run would move, and writes nothing.
func (job Job) DryRun(ctx context.Context) (report Report, _ error) {
	if _, lists := backend.Optional[backend.Remover](job.From); !lists {
		return report, fmt.Errorf("%w: %s cannot list its tasks, as a dry run must", backend.ErrUnsupported, job.From.Info().Name)
	}
	queues, err := job.Queues(ctx)
	for i := 0; err == nil && i < len(queues); i++ {
		var counts backend.Counts
		counts, err = job.Count(ctx, queues[i])
		report.Pending, report.Dead = report.Pending+orZero(counts.Pending), report.Dead+counts.Dead
	}
	return report, err
}

func (m *mover) run(ctx context.Context) error {
	moveQueues, err := m.method()
	if err != nil {
		return err
	}
	moved := map[string]bool{}
	for first := true; ; first = false {
		var queues []string
		err := m.persist(ctx, func() (err error) {
			queues, err = m.Queues(ctx)
			return err
		})
		if err == nil && first {
			err = m.persist(ctx, func() error { return m.refuseSame(ctx, queues) })
		}
		queues = slices.DeleteFunc(slices.Clone(queues), func(queue string) bool { return moved[queue] })
		if err != nil || len(queues) == 0 {
			return err
		}
		if err := moveQueues(ctx, queues); err != nil {
			return err
		}
		for _, queue := range queues {
			moved[queue] = true
		}
	}
}

// method returns the way in which the source gives up its tasks.
func (m *mover) method() (func(context.Context, []string) error, error) {
	if source, ok := backend.Optional[backend.Remover](m.From); ok {
		return func(ctx context.Context, queues []string) error {
			return eachQueue(ctx, queues, func(ctx context.Context, queue string) error { return listedQueue{m, source, queue}.move(ctx) })
		}, nil
	}
	if source, ok := backend.Optional[backend.Drainer](m.From); ok {
		return func(ctx context.Context, queues []string) error { return m.drain(ctx, source, queues) }, nil
	}
	return nil, fmt.Errorf("%w: %s cannot give up its tasks", backend.ErrUnsupported, m.From.Info().Name)
}

// eachQueue stops at the first error.
func eachQueue(ctx context.Context, queues []string, move func(context.Context, string) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var moving sync.WaitGroup
	slots := make(chan struct{}, parallelQueues)
	for _, queue := range queues {
		slots <- struct{}{}
		moving.Go(func() {
			if err := move(ctx, queue); err != nil {
				fail(fmt.Errorf("%w (in the queue %s)", err, queue))
			}
			<-slots
		})
	}
	moving.Wait()
	return context.Cause(ctx)
}

// drain moves the dead tasks first, since the wait for the others may be long, and then
// those that have died meanwhile.
func (m *mover) drain(ctx context.Context, source backend.Drainer, queues []string) error {
	if err := eachQueue(ctx, queues, func(ctx context.Context, queue string) error {
		_, err := m.moveDead(ctx, queue)
		return err
	}); err != nil {
		return err
	}
	job := backend.Drain{
		Queues: queues,
		Take:   m.put,
		Waiting: func(reason string, until time.Time) {
			m.update(func(r *Report) {
				if until.IsZero() || until.After(r.Until) { // the queue that takes longest speaks for all
					r.WaitingFor, r.Until = reason, until
				}
			})
		},
	}
	var left int
	if err := m.persist(ctx, func() (err error) {
		left, err = source.Drain(ctx, job)
		return err
	}); err != nil {
		return err
	}
	m.update(func(r *Report) { r.Left, r.WaitingFor, r.Until = max(r.Left, left), "", time.Time{} })
	return eachQueue(ctx, queues, func(ctx context.Context, queue string) error {
		left, err := m.moveDead(ctx, queue)
		m.update(func(r *Report) { r.Left += left })
		return err
	})
}

func (m *mover) update(change func(*Report)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.report
	change(&m.report)
	if m.Progress != nil && m.report != before {
		m.Progress(m.report)
	}
}

// A gaveUpError is not tried again by an outer call of persist.
type gaveUpError struct{ error }

func (e gaveUpError) Unwrap() error { return e.error }

// persist repeats a step until it succeeds, is refused, or has failed for m.Patience.
func (m *mover) persist(ctx context.Context, step func() error) error {
	failures := outage.Tracker{Logger: m.Logger.With("while", "moving")}
	for failingSince := (time.Time{}); ; {
		began := time.Now()
		err := step()
		if err == nil {
			failures.End()
			return nil
		}
		if failingSince.IsZero() || time.Since(began) > 2*max(m.Patience, callTimeout) { // so long a try got somewhere
			failingSince = time.Now()
		}
		_, gaveUp := errors.AsType[gaveUpError](err)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case gaveUp || errors.Is(err, backend.ErrInvalid) || errors.Is(err, backend.ErrUnsupported):
			return err
		case time.Since(failingSince) > m.Patience:
			return gaveUpError{fmt.Errorf("%w (and has for %v; no task is lost, so move again later)", err, m.Patience)}
		}
		failures.Pause(ctx, err)
	}
}

func orZero(n *int) int {
	if n == nil {
		return 0
	}
	return *n
}
