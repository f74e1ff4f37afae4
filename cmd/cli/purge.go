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

const purgeHelp = `Delete a queue's pending tasks, series among them. Dead tasks stay. So do running
ones, and a series among those goes on. But Kafka cannot tell that a task is
running: its handler goes on, it is not retried, and if it is a series that ends.

It says how many there are, and asks first. With no terminal to ask at, it needs
--yes. Tasks that are scheduled before you answer are deleted too.`

func (a *app) purgeCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "purge",
		Short:   "Delete a queue's pending tasks",
		Long:    purgeHelp,
		Example: "  tarry purge -q close\n  tarry purge -q close --yes --json",
		Args:    queueInFlag,
		RunE: a.withExisting(can[backend.Remover], func(ctx context.Context, s tarry.Scheduler, _ []string) error {
			if yes {
				return a.purge(ctx, s)
			}
			return a.purgeIfConfirmed(ctx, s)
		}),
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmd
}

func (a *app) purgeIfConfirmed(ctx context.Context, s tarry.Scheduler) error {
	counts, err := tarry.Count(ctx, s, a.queue)
	if err != nil {
		return err
	}
	if counts.Pending == nil {
		return fmt.Errorf("%w: the backend cannot count pending tasks, as the stores and Kafka can", tarry.ErrUnsupported)
	}
	what := fmt.Sprintf("%s of the queue %s", pendingTasks(*counts.Pending), a.queueName())
	switch {
	case !isTerminal(a.stdin):
		return usageError("use: there is no terminal to ask at; give --yes to delete %s", what)
	case *counts.Pending == 0:
		return a.endPurge(ctx, s, 0)
	case !a.confirm(ctx, "Delete "+what+"? This cannot be undone."):
		return errors.New("nothing was deleted")
	}
	return a.purge(ctx, s)
}

func (a *app) purge(ctx context.Context, s tarry.Scheduler) error {
	purged, err := tarry.Purge(ctx, s, a.queue)
	if err != nil && purged == 0 {
		return err
	}
	return errors.Join(err, a.endPurge(ctx, s, purged))
}

func (a *app) endPurge(ctx context.Context, s tarry.Scheduler, purged int) (err error) {
	if a.json {
		err = writeJSON(a.stdout, struct {
			Queue  string `json:"queue"`
			Purged int    `json:"purged"`
		}{a.queueName(), purged})
	} else {
		_, err = fmt.Fprintf(a.stdout, "Deleted %s of the queue %s.\n", pendingTasks(purged), a.queueName())
	}
	a.noteRunning(ctx, s)
	if purged == 0 {
		a.noteEmptyQueue(ctx, s)
	}
	return err
}

// noteRunning says nothing on Kafka, where a purge spares no running task.
func (a *app) noteRunning(ctx context.Context, s tarry.Scheduler) {
	switch stats, err := tarry.Stats(ctx, s, a.queue); {
	case errors.Is(err, tarry.ErrUnsupported):
	case err != nil:
		fmt.Fprintf(a.stderr, "Note: it is not known whether tasks were running: %s.\n", printable.Escape(err.Error()))
	case stats.Running == 1:
		fmt.Fprintln(a.stderr, `Note: 1 task was running, and stays. If it is a series, that goes on until "tarry cancel".`)
	case stats.Running > 1:
		fmt.Fprintf(a.stderr, "Note: %d tasks were running, and stay. A series among them goes on until \"tarry cancel\".\n", stats.Running)
	}
}

func pendingTasks(n int) string {
	if n == 1 {
		return "1 pending task"
	}
	return fmt.Sprintf("%d pending tasks", n)
}
