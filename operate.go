package tarry

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/engine"
)

const pausing = "pause a queue"

// Pause keeps every worker of a queue from starting tasks, until [Resume]. Handlers that
// are running go on, and so does Schedule. The pause is stored, so it outlives workers,
// and it costs no task an attempt. Workers notice it within a scan or a sweep.
//
// On RabbitMQ and RocketMQ it needs journal=true, here and in the workers' URLs.
func Pause(ctx context.Context, s Scheduler, queue string) error {
	return setPaused(ctx, s, queue, true)
}

// Resume undoes [Pause]. A queue that is not paused is no error.
func Resume(ctx context.Context, s Scheduler, queue string) error {
	return setPaused(ctx, s, queue, false)
}

func setPaused(ctx context.Context, s Scheduler, queue string, paused bool) error {
	return callOptional(ctx, s, queue, pausing, func(ctx context.Context, b backend.Pauser, queue string) error {
		return b.SetPaused(ctx, queue, paused)
	})
}

// Paused reports whether a queue is paused.
func Paused(ctx context.Context, s Scheduler, queue string) (paused bool, err error) {
	err = callOptional(ctx, s, queue, pausing, func(ctx context.Context, b backend.Pauser, queue string) error {
		paused, err = b.Paused(ctx, queue)
		return err
	})
	return paused, err
}

// Reschedule makes a pending task due at another time, and changes nothing else. A time in
// the past means now. In a series it moves the next occurrence, and the rule decides those
// that follow.
//
// It answers [ErrNotFound], or [ErrRunning] and changes nothing. Kafka cannot tell that a
// task is running, and runs it again afterwards. It is [ErrUnsupported] where [List] is.
func Reschedule(ctx context.Context, s Scheduler, queue, id string, at time.Time) error {
	at, atErr := dueTime(Task{At: at}, time.Now())
	if err := cmp.Or(checkID(id), atErr); err != nil {
		return err
	}
	return callOptional(ctx, s, queue, "reschedule a task, as "+haveListing+" can", func(ctx context.Context, b backend.Rescheduler, queue string) error {
		return engine.WhileLocked(ctx, func() error { return b.Reschedule(ctx, queue, id, at.Round(0)) })
	})
}

// Purge deletes a queue's pending tasks, series among them, and returns how many it has
// deleted, even with an error. Dead tasks stay. So do running ones, except on Kafka, which
// cancels them. It is [ErrUnsupported] where [List] is.
func Purge(ctx context.Context, s Scheduler, queue string) (purged int, err error) {
	err = callOptional(ctx, s, queue, "purge a queue, as "+haveListing+" can", func(ctx context.Context, b backend.Remover, queue string) error {
		// The pages start small, since the tasks may be large.
		for after, limit := (backend.Cursor{}), 32; ; {
			page, err := b.List(ctx, queue, after, limit)
			if err != nil || len(page) == 0 {
				return err
			}
			n, err := purgePage(ctx, s, b, queue, page)
			if purged += n; err != nil || len(page) < limit {
				return err
			}
			largest := slices.MaxFunc(page, func(a, b backend.Stored) int { return a.Size() - b.Size() })
			after, limit = backend.Cursor{At: page[limit-1].At, ID: page[limit-1].ID}, min(maxPage, (16<<20)/(1+largest.Size()))
		}
	})
	return purged, err
}

func purgePage(ctx context.Context, s Scheduler, b backend.Remover, queue string, page []backend.Stored) (purged int, fault error) {
	errs := b.Remove(ctx, queue, page)
	if len(errs) == 0 {
		return len(page), nil
	}
	for i, err := range errs {
		if errors.Is(err, ErrNotFound) {
			err = cancelPending(ctx, s, b, queue, page[i].ID)
		}
		if err == nil {
			purged++
		} else if !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrRunning) {
			fault = err
		}
	}
	return purged, fault
}

// cancelPending is for a task that Remove has left, as it does one whose lease has run out.
func cancelPending(ctx context.Context, s Scheduler, b backend.Lister, queue, id string) error {
	switch task, err := b.Get(ctx, queue, id); {
	case err != nil:
		return err
	case task.Running:
		return ErrRunning
	}
	if err := s.Cancel(ctx, queue, id); !errors.Is(err, ErrRunning) {
		return err
	}
	return nil // it is gone all the same
}

// Ping returns nil if the backend's server answers. It is cheap enough for a readiness probe.
func Ping(ctx context.Context, s Scheduler) error {
	return callOptional(ctx, s, "", "ping its server", func(ctx context.Context, b backend.Pinger, _ string) error { return b.Ping(ctx) })
}
