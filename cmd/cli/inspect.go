package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/printable"
	"github.com/tarry-go/tarry/internal/taskspec"
)

// pageSize keeps a page of the largest payloads to 16 MiB.
const pageSize = 32

// eachListed shows visit up to limit items of a listing, or all for zero.
func eachListed[T any](limit int, list func(tarry.Page) ([]T, string, error), visit func(T) error) (more bool, err error) {
	for page, seen := (tarry.Page{}), 0; ; {
		page.Limit = pageSize
		if limit > 0 {
			page.Limit = min(pageSize, limit-seen)
		}
		var items []T
		items, page.After, err = list(page)
		for i := 0; err == nil && i < len(items); i++ {
			err = visit(items[i])
		}
		seen += len(items)
		if err != nil || page.After == "" || seen == limit {
			return page.After != "", err
		}
	}
}

// endListing says on standard error what the table alone would not.
func (a *app) endListing(ctx context.Context, s tarry.Scheduler, l *listing, what string, more bool, err error) error {
	err = errors.Join(err, l.flush())
	switch {
	case err == nil && more:
		fmt.Fprintln(a.stderr, "There are more; --limit 0 lists all.")
	case err == nil && !a.json && l.rows == 0:
		fmt.Fprintf(a.stderr, "The queue %s has no %s.\n", a.queueName(), what)
	}
	if l.rows == 0 && (err == nil || errors.Is(err, tarry.ErrNotFound)) {
		a.noteEmptyQueue(ctx, s)
	}
	return err
}

// endLookups is endListing for tasks that were named, each of which has a row or an error.
func (a *app) endLookups(ctx context.Context, s tarry.Scheduler, l *listing, errs []error) error {
	return a.endListing(ctx, s, l, "such tasks", false, errors.Join(errs...))
}

func (a *app) lsCommand() *cobra.Command {
	var limit uint
	var running bool
	cmd := &cobra.Command{
		Use:     "ls [ID...]",
		Short:   "List pending or running tasks, or show some by ID",
		Long:    "List pending tasks, soonest first, or running ones.\n\nA task that is named is shown with its whole last error, and a series with its next times.",
		Example: "  tarry ls -q close\n  tarry ls -q close --running\n  tarry ls -q close --json order-42",
		Args: func(_ *cobra.Command, ids []string) error {
			if running && len(ids) > 0 {
				return errors.New("name some tasks, or give --running, but not both")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, ids []string) error {
			ctx := cmd.Context()
			able, list, what := canList, tarry.List, "pending tasks"
			if running {
				able, list, what = can[backend.RunningLister], tarry.ListRunning, "running tasks"
			}
			return a.useExisting(ctx, able, a.queueName(), func(_ backend.Backend, s tarry.Scheduler) error {
				tasks := a.newListing("ID", "STATE", "DUE", "IN", "ATTEMPT", "PAYLOAD", "REPEAT", "LAST ERROR")
				if len(ids) > 0 {
					return a.showTasks(ctx, s, tasks, ids)
				}
				more, err := eachListed(int(limit),
					func(p tarry.Page) ([]tarry.StoredTask, string, error) { return list(ctx, s, a.queue, p) },
					func(t tarry.StoredTask) error { return addTask(tasks, t, nil) })
				return a.endListing(ctx, s, tasks, what, more, err)
			})
		},
	}
	cmd.Flags().UintVarP(&limit, "limit", "n", 100, "the most to list, or 0 for all")
	cmd.Flags().BoolVar(&running, "running", false, "list the running tasks, on a store")
	return cmd
}

func addTask(tasks *listing, t tarry.StoredTask, next []time.Time) error {
	view := storedView(t)
	view.Next = next
	return addRow(tasks, view, t.ID, view.State, stamp(t.At), time.Until(t.At).Round(time.Second).String(), strconv.Itoa(t.Attempt),
		excerpt(string(t.Payload)), t.Repeat, excerpt(t.LastError))
}

// showTasks prints beneath the table what its cells have no room for.
func (a *app) showTasks(ctx context.Context, s tarry.Scheduler, tasks *listing, ids []string) error {
	var errs []error
	var details strings.Builder
	for _, id := range ids {
		t, err := tarry.Get(ctx, s, a.queue, id)
		if err != nil {
			errs = append(errs, fmt.Errorf("%w: %q", err, id))
			continue
		}
		next := taskspec.NextTimes(t.Repeat, t.SeriesStart, t.At)
		errs = append(errs, addTask(tasks, t, next))
		if excerpt(t.LastError) != printable.Escape(t.LastError) {
			fmt.Fprintf(&details, "\nThe last error of %s:\n  %s\n", printable.Escape(id), printable.Escape(t.LastError))
		}
		if len(next) > 0 {
			fmt.Fprintf(&details, "\nThe next times of %s:\n", printable.Escape(id))
			printTimes(&details, t.Repeat, next)
		}
	}
	err := a.endLookups(ctx, s, tasks, errs)
	if !a.json {
		fmt.Fprint(a.stdout, details.String())
	}
	return err
}
