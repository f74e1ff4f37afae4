package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/dsn"
	"github.com/tarry-go/tarry/internal/move"
	"github.com/tarry-go/tarry/internal/printable"
	"github.com/tarry-go/tarry/internal/retry"
)

const moveHelp = `Move a namespace's pending and dead tasks to another backend, while programs run.

FROM and TO are URLs, each with its own namespace. ${NAME} in them stands for an
environment variable. A task leaves FROM only once TO has it, so it is safe to
interrupt the command and to run it again.

Start workers on TO and switch the producers first. Then move, stop the workers
of FROM, and move once more. From RocketMQ the command goes on until those
workers have stopped and its delay levels have run out, which can take 2 hours.

The status is 1 if tasks are left at FROM.`

// progressPace is how often a move that goes on says how far it is.
const progressPace = 2 * time.Second

func (a *app) moveCommand() *cobra.Command {
	var queues []string
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "move FROM TO",
		Short:   "Move pending and dead tasks to another backend",
		Long:    moveHelp,
		Example: "  tarry move --dry-run redis://localhost postgres://localhost/shop\n  tarry move -q close 'amqp://localhost' 'amqp://localhost?namespace=new&journal=true'",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, urls []string) error {
			ctx := cmd.Context()
			from, to, err := a.openPair(ctx, urls[0], urls[1], queues, dryRun)
			if err != nil {
				return err
			}
			opts := []tarry.MoveOption{tarry.MoveQueues(queues...)}
			if dryRun {
				opts = append(opts, tarry.MoveDryRun())
			}
			report, err := a.moveWithProgress(ctx, from, to, opts)
			return errors.Join(a.endMove(report, dryRun, err), from.Close(), to.Close())
		},
	}
	cmd.Flags().StringArrayVarP(&queues, "queue", "q", nil, "move only the queue `NAME`; it may be repeated")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "count what would move, and change nothing")
	return cmd
}

// openPair creates nothing at the source, nor for a dry run at the destination.
func (a *app) openPair(ctx context.Context, fromURL, toURL string, queues []string, dryRun bool) (from, to tarry.Scheduler, err error) {
	fromURL, fromErr := expandURL("FROM", fromURL)
	toURL, toErr := expandURL("TO", toURL)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, nil, err
	}
	if fromURL == toURL {
		return nil, nil, move.ErrSame
	}
	source, from, err := a.openExisting(ctx, target{tarry.Config{URL: fromURL}})
	if err != nil {
		return nil, nil, fmt.Errorf("%w (in FROM)", err)
	}
	if err := findAll(ctx, source, queues); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%w (in FROM)", err), from.Close())
	}
	if to, err = a.openDestination(ctx, toURL, dryRun); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%w (in TO)", err), from.Close())
	}
	return from, to, nil
}

func expandURL(name, url string) (string, error) {
	url, err := dsn.Expand(url)
	if err == nil && url == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return "", usageError("%s: %v", name, err)
	}
	return url, nil
}

func findAll(ctx context.Context, b backend.Backend, queues []string) error {
	errs := []error{find(ctx, b, "")}
	for i := 0; errs[0] == nil && i < len(queues); i++ {
		errs = append(errs, find(ctx, b, queues[i]))
	}
	return errors.Join(errs...)
}

func (a *app) openDestination(ctx context.Context, url string, dryRun bool) (tarry.Scheduler, error) {
	if dryRun {
		_, to, err := a.openExisting(ctx, target{tarry.Config{URL: url}})
		if errors.Is(err, tarry.ErrNotFound) { // a real move would create it
			return tarry.Open(ctx, "memory://")
		}
		return to, err
	}
	to, err := tarry.Open(ctx, url, tarry.Logger(a.logger()))
	if err == nil && !to.Capabilities().Durable {
		return nil, errors.Join(usageError("destination: it keeps nothing once this command ends"), to.Close())
	}
	return to, err
}

func (a *app) moveWithProgress(ctx context.Context, from, to tarry.Scheduler, opts []tarry.MoveOption) (tarry.MoveReport, error) {
	var latest atomic.Pointer[tarry.MoveReport]
	moving, stop := context.WithCancel(ctx)
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		for retry.Sleep(moving, progressPace) == nil {
			if r := latest.Swap(nil); r != nil {
				fmt.Fprintln(a.stderr, describeProgress(*r))
			}
		}
	}()
	report, err := tarry.Move(ctx, from, to, append(opts, tarry.MoveProgress(func(r tarry.MoveReport) { latest.Store(&r) }))...)
	stop()
	<-printed
	return report, err
}

func describeProgress(r tarry.MoveReport) string {
	text := fmt.Sprintf("So far %d pending and %d dead tasks.", r.Pending, r.Dead)
	if r.WaitingFor != "" {
		text += " Waiting for " + printable.Escape(r.WaitingFor)
		if !r.Until.IsZero() {
			text += ", until about " + r.Until.Local().Format(time.DateTime)
		}
		text += "."
	}
	return text
}

// endMove prints the closing count, after an error too.
func (a *app) endMove(r tarry.MoveReport, dryRun bool, err error) error {
	switch {
	case err != nil && r == tarry.MoveReport{}:
		return err
	case err == nil && r.Left > 0:
		err = fmt.Errorf("%d tasks are left at FROM: they were running, came late, wait in a named delay or cannot be decoded; move again once its workers and producers have stopped", r.Left)
	}
	if a.json {
		return errors.Join(err, writeJSON(a.stdout, r))
	}
	lines := []string{fmt.Sprintf("Moved %d pending and %d dead tasks.", r.Pending, r.Dead)}
	if r.Skipped > 0 {
		lines = append(lines, fmt.Sprintf("TO already had %d more.", r.Skipped))
	}
	if r.Conflicts > 0 {
		lines = append(lines, fmt.Sprintf("%d were due later than TO's own task with that ID, and are kept there as dead.", r.Conflicts))
	}
	if dryRun {
		lines = []string{fmt.Sprintf("Would move %d pending and %d dead tasks.", r.Pending, r.Dead)}
	} else if err == nil {
		lines = append(lines, "Nothing more waits at FROM. If its producers and workers had stopped, it is safe to retire.")
	}
	_, printErr := fmt.Fprintln(a.stdout, strings.Join(lines, "\n"))
	return errors.Join(err, printErr)
}
