package cli

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
)

const unknown = "unknown"

func (a *app) statsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "stats",
		Short:   "Count the tasks of every queue, or of one",
		Long:    "Count the tasks of every queue, or of one, and show which are paused.\n\nWhat a broker cannot count is unknown, or null in JSON. A ~ marks an estimate.",
		Example: "  tarry stats\n  tarry stats -q close --json",
		Args:    noArguments,
		RunE: a.acrossQueues(canCount, func(ctx context.Context, s tarry.Scheduler, queues []string) (err error) {
			counts := a.newListing("QUEUE", "PENDING", "OVERDUE", "OLDEST OVERDUE", "RUNNING", "DEAD", "PAUSED")
			empty := true
			for i := 0; err == nil && i < len(queues); i++ {
				row := struct {
					Queue string `json:"queue"`
					tarry.QueueCounts
					Paused *bool `json:"paused"`
				}{Queue: queues[i]}
				if row.QueueCounts, err = tarry.Count(ctx, s, row.Queue); err == nil {
					empty = empty && row.Running != nil && row.Pending != nil && *row.Pending+*row.Running+row.Dead == 0
					row.Paused = a.pausedIfKnown(ctx, s, row.Queue)
					err = addRow(counts, row, slices.Concat([]string{row.Queue}, countCells(row.QueueCounts), []string{pausedCell(row.Paused)})...)
				}
			}
			if err = errors.Join(err, counts.flush()); err == nil && empty {
				a.noteEmptyQueue(ctx, s)
			}
			return err
		}),
	}
}

func pausedCell(paused *bool) string {
	switch {
	case paused == nil:
		return unknown
	case *paused:
		return "yes"
	}
	return "no"
}

func countCells(c tarry.QueueCounts) []string {
	about, oldest := "", unknown
	if c.Estimated {
		about = "~"
	}
	if c.OldestOverdue != nil {
		oldest = c.OldestOverdue.Round(time.Millisecond).String()
	}
	cell := func(prefix string, n *int) string {
		if n == nil {
			return unknown
		}
		return prefix + strconv.Itoa(*n)
	}
	return []string{cell(about, c.Pending), cell(about, &c.Overdue), oldest, cell("", c.Running), strconv.Itoa(c.Dead)}
}
