package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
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
	cmd := &cobra.Command{
		Use:     "ls [ID...]",
		Short:   "List pending tasks, soonest first, or show some by ID",
		Example: "  tarry ls -q close\n  tarry ls -q close --json order-42",
		RunE: a.withExisting(canList, func(ctx context.Context, s tarry.Scheduler, ids []string) error {
			tasks := a.newListing("ID", "STATE", "DUE", "IN", "ATTEMPT", "PAYLOAD")
			show := func(t tarry.StoredTask) error {
				view := storedView(t)
				return addRow(tasks, view, t.ID, view.State, stamp(t.At), time.Until(t.At).Round(time.Second).String(), strconv.Itoa(t.Attempt), excerpt(string(t.Payload)))
			}
			if len(ids) == 0 {
				more, err := eachListed(int(limit), func(p tarry.Page) ([]tarry.StoredTask, string, error) { return tarry.List(ctx, s, a.queue, p) }, show)
				return a.endListing(ctx, s, tasks, "pending tasks", more, err)
			}
			var errs []error
			for _, id := range ids {
				if t, err := tarry.Get(ctx, s, a.queue, id); err != nil {
					errs = append(errs, fmt.Errorf("%w: %q", err, id))
				} else {
					errs = append(errs, show(t))
				}
			}
			return a.endLookups(ctx, s, tasks, errs)
		}),
	}
	cmd.Flags().UintVarP(&limit, "limit", "n", 100, "the most to list, or 0 for all")
	return cmd
}
