package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/printable"
)

const pauseHelp = `Keep every worker of a queue from starting tasks, until "tarry resume".

Running tasks go on, and new ones can be scheduled. The pause is stored, so it
outlives workers. On RabbitMQ and RocketMQ it needs journal=true.`

func (a *app) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pause",
		Short:   "Keep a queue's workers from starting tasks",
		Long:    pauseHelp,
		Example: "  tarry pause -q close",
		Args:    queueInFlag,
		RunE: a.withPausable(func(ctx context.Context, s tarry.Scheduler) error {
			if err := tarry.Pause(ctx, s, a.queue); err != nil {
				return err
			}
			return a.endPause(ctx, s, true, "is paused")
		}),
	}
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume",
		Short:   "Let a paused queue's workers start tasks again",
		Example: "  tarry resume -q close",
		Args:    queueInFlag,
		RunE: a.withPausable(func(ctx context.Context, s tarry.Scheduler) error {
			// It resumes whatever this says, since on Kafka a call that failed may have left some partitions paused.
			paused := a.pausedIfKnown(ctx, s, a.queueName())
			if err := tarry.Resume(ctx, s, a.queue); err != nil {
				return err
			}
			if paused != nil && !*paused { // which on call may mean that another queue was meant
				return a.endPause(ctx, s, false, "was not paused")
			}
			return a.endPause(ctx, s, false, "is resumed")
		}),
	}
}

// withPausable refuses a mistyped name as withExisting does. Then it connects again, since
// the place where a pause is kept may have to be created.
func (a *app) withPausable(f func(context.Context, tarry.Scheduler) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		if err := a.useExisting(ctx, can[backend.Pauser], a.queueName(), func(backend.Backend, tarry.Scheduler) error { return nil }); err != nil {
			return err
		}
		return a.useCreating(ctx, func(_ backend.Backend, s tarry.Scheduler) error { return f(ctx, s) })
	}
}

func (a *app) endPause(ctx context.Context, s tarry.Scheduler, paused bool, outcome string) (err error) {
	if a.json {
		err = writeJSON(a.stdout, struct {
			Queue  string `json:"queue"`
			Paused bool   `json:"paused"`
		}{a.queueName(), paused})
	} else {
		_, err = fmt.Fprintf(a.stdout, "The queue %s %s.\n", a.queueName(), outcome)
	}
	a.noteEmptyQueue(ctx, s)
	return err
}

// pausedIfKnown returns nil if it is not. It is for commands that have another job,
// which a pause that cannot be read must not fail.
func (a *app) pausedIfKnown(ctx context.Context, s tarry.Scheduler, queue string) *bool {
	paused, err := tarry.Paused(ctx, s, queue)
	if err == nil {
		return &paused
	}
	if !errors.Is(err, tarry.ErrUnsupported) {
		fmt.Fprintf(a.stderr, "Note: it is not known whether %s is paused: %s.\n", printable.Escape(queue), printable.Escape(err.Error()))
	}
	return nil
}
