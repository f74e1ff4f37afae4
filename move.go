package tarry

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tarry-go/tarry/internal/move"
)

// A MoveReport says what [Move] has done so far.
type MoveReport struct {
	// Pending and Dead count the tasks that were moved.
	Pending int `json:"pending"`
	Dead    int `json:"dead"`

	// Skipped counts the tasks that were only deleted, because the destination had their ID.
	Skipped int `json:"skipped"`
	// Conflicts counts those that were due later than the destination's own, and so may be
	// the newer. They are kept as dead at the destination.
	Conflicts int `json:"conflicts"`

	// Left counts the tasks that are known to be still at the source, once Move has
	// returned. They were running, came late, or cannot be decoded. From RabbitMQ it is
	// an estimate while producers go on.
	Left int `json:"left"`

	// WaitingFor says, in a report of progress, why Move cannot yet finish. Until is when it
	// expects to at the latest, if it knows.
	WaitingFor string    `json:"waiting_for,omitempty"`
	Until      time.Time `json:"until,omitzero"`
}

// A MoveOption configures [Move].
type MoveOption func(*moveSettings)

type moveSettings struct {
	queues   []string
	dryRun   bool
	progress func(MoveReport)
	patience time.Duration
}

// MoveQueues has only some queues moved.
func MoveQueues(queues ...string) MoveOption {
	return func(s *moveSettings) { s.queues = append(s.queues, queues...) }
}

// MoveDryRun has Move count the pending and dead tasks, and change nothing. It is
// [ErrUnsupported] where [List] is.
func MoveDryRun() MoveOption { return func(s *moveSettings) { s.dryRun = true } }

// MoveProgress has f called whenever the report changes, one call at a time. Move waits for it.
func MoveProgress(f func(MoveReport)) MoveOption { return func(s *moveSettings) { s.progress = f } }

// MovePatience sets how long Move goes on trying a server that fails. The default is a minute.
func MovePatience(d time.Duration) MoveOption { return func(s *moveSettings) { s.patience = d } }

// Move takes the pending and dead tasks of from's namespace to another scheduler, on any
// backend, while workers and producers go on. Tasks keep their queue, ID, payload, headers,
// due times, attempt and repeat rule.
//
// A task leaves from only once to has it, so after an error or a crash it is safe to call
// Move again. If to has ExactCancel, a task that is pending there is not overwritten. If to
// is from, under any URL, the answer is [ErrInvalid].
//
// RocketMQ gives up a task only as it comes out of its delay level. So with that source Move
// waits for from's workers to stop, and then for up to the longest level.
func Move(ctx context.Context, from, to Scheduler, opts ...MoveOption) (MoveReport, error) {
	source, fromErr := unwrap(from)
	destination, toErr := unwrap(to)
	settings, optsErr := moveSettingsOf(opts)
	if err := cmp.Or(fromErr, toErr, optsErr); err != nil {
		return MoveReport{}, err
	}
	if source == destination {
		return MoveReport{}, move.ErrSame
	}
	job := move.Job{
		From: source.backend, To: destination.backend, Logger: source.engine.Logger(), Patience: settings.patience,
		Queues: func(ctx context.Context) ([]string, error) {
			if settings.queues != nil {
				return settings.queues, nil
			}
			return Queues(ctx, from)
		},
		Count: func(ctx context.Context, queue string) (QueueCounts, error) { return Count(ctx, from, queue) },
	}
	if settings.progress != nil {
		job.Progress = func(r move.Report) { settings.progress(MoveReport(r)) }
	}
	run := job.Run
	if settings.dryRun {
		run = job.DryRun
	}
	var report move.Report
	err := source.engine.Call(ctx, func(ctx context.Context) error {
		return destination.engine.Call(ctx, func(ctx context.Context) (err error) {
			report, err = run(ctx)
			return err
		})
	})
	return MoveReport(report), err
}

func moveSettingsOf(opts []MoveOption) (s moveSettings, err error) {
	s.patience = time.Minute
	for _, opt := range opts {
		if opt != nil {
			opt(&s)
		}
	}
	if s.patience <= 0 {
		return s, invalid("MovePatience", "%v, and it must be positive", s.patience)
	}
	for i, queue := range s.queues {
		if s.queues[i], err = queueName(queue); err != nil {
			return s, err
		}
	}
	slices.Sort(s.queues)
	s.queues = slices.Compact(s.queues)
	return s, nil
}
