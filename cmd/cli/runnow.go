package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/taskspec"
)

const runNowHelp = `Make pending tasks due now, and change nothing else. A worker must run them.

A task that is already due keeps its place in the backlog. On Kafka a running
task shows as already due.

In a series this brings the next occurrence forward, and the rule decides those
that follow.`

func (a *app) runNowCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "run-now ID...",
		Short:   "Make pending tasks due now",
		Long:    runNowHelp,
		Example: "  tarry run-now -q close order-42",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.withExisting(can[backend.Rescheduler], func(ctx context.Context, s tarry.Scheduler, ids []string) error {
			var errs []error
			results := a.newListing("ID", "RESULT")
			for _, id := range ids {
				if view, err := a.runNow(ctx, s, id); err != nil {
					errs = append(errs, fmt.Errorf("%w: %q", err, id))
				} else {
					errs = append(errs, addRow(results, view, id, view.State))
				}
			}
			err := a.endLookups(ctx, s, results, errs)
			if results.rows == 0 {
				return err
			}
			if paused := a.pausedIfKnown(ctx, s, a.queueName()); paused != nil && *paused {
				fmt.Fprintf(a.stderr, "Note: the queue %s is paused, so nothing starts until it is resumed.\n", a.queueName())
			}
			return err
		}),
	}
}

// runNow leaves a task that is due alone, since a later time would put it behind the backlog.
func (a *app) runNow(ctx context.Context, s tarry.Scheduler, id string) (taskspec.View, error) {
	stored, err := tarry.Get(ctx, s, a.queue, id)
	if err != nil {
		return taskspec.View{}, err
	}
	view := viewOf(tarry.Task{Queue: a.queueName(), ID: id, At: time.Now()})
	if stored.Err == nil && !stored.Running && !stored.At.After(view.At) {
		view.At, view.State = stored.At.UTC(), "already due"
		return view, nil
	}
	view.State = "due"
	return view, tarry.Reschedule(ctx, s, a.queue, id, view.At)
}
