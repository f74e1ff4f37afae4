package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tarry-go/tarry"
)

func (a *app) deadCommand() *cobra.Command {
	var limit uint
	cmd := &cobra.Command{
		Use:     "dead",
		Short:   "List, revive or discard dead tasks",
		Long:    "List the dead tasks of every queue, or of one. revive and discard act on one queue.",
		Example: "  tarry dead\n  tarry dead revive -q close order-42\n  tarry dead discard -q close --all",
		Args:    noArguments,
		RunE: a.acrossQueues(keepsDead, func(ctx context.Context, s tarry.Scheduler, queues []string) error {
			return a.listDead(ctx, s, queues, int(limit))
		}),
	}
	cmd.Flags().UintVarP(&limit, "limit", "n", 100, "the most to list of each queue, or 0 for all")
	cmd.AddCommand(
		a.deadAction("revive", "revived", "Run dead tasks again, now and from attempt 1", tarry.Revive),
		a.deadAction("discard", "discarded", "Delete dead tasks", tarry.Discard),
	)
	return cmd
}

// listDead gives each queue the whole limit, so that one with many dead tasks hides no other.
func (a *app) listDead(ctx context.Context, s tarry.Scheduler, queues []string, limit int) (err error) {
	first := 0 // the queue's column is left out if it would say nothing new
	if slices.Equal(queues, []string{a.queueName()}) {
		first = 1
	}
	tasks, more := a.newListing([]string{"QUEUE", "ID", "KEY", "DIED", "ATTEMPT", "REASON"}[first:]...), false
	for i := 0; err == nil && i < len(queues); i++ {
		var cut bool
		cut, err = eachListed(limit, deadPages(ctx, s, queues[i]), func(t tarry.DeadTask) error {
			cells := []string{t.Queue, t.ID, t.Key, stamp(t.DiedAt), strconv.Itoa(t.Attempt), excerpt(t.Reason)}
			return addRow(tasks, deadView(t, "dead"), cells[first:]...)
		})
		more = more || cut
	}
	if first == 0 && tasks.rows == 0 && err == nil {
		if !a.json {
			fmt.Fprintln(a.stderr, "The namespace has no dead tasks.")
		}
		return nil
	}
	return a.endListing(ctx, s, tasks, "dead tasks", more, err)
}

func deadPages(ctx context.Context, s tarry.Scheduler, queue string) func(tarry.Page) ([]tarry.DeadTask, string, error) {
	return func(p tarry.Page) ([]tarry.DeadTask, string, error) { return tarry.ListDead(ctx, s, queue, p) }
}

func (a *app) deadAction(verb, done, short string, act func(context.Context, tarry.Scheduler, ...tarry.DeadTask) error) *cobra.Command {
	var all, byKey bool
	cmd := &cobra.Command{
		Use:     verb + " {ID... | --key KEY... | --all}",
		Short:   short,
		Example: "  tarry dead " + verb + " -q close order-42",
		Args: func(_ *cobra.Command, names []string) error {
			if all == (len(names) > 0) {
				return errors.New("name some tasks, or give --all")
			}
			return nil
		},
		RunE: a.withExisting(keepsDead, func(ctx context.Context, s tarry.Scheduler, names []string) error {
			// They are all chosen first, or one that died again would be revived for ever.
			// Only keys are kept, since the payloads may not fit in memory.
			chosen, errs := a.chooseDead(ctx, s, names, byKey)
			results := a.newListing("ID", "KEY", "RESULT")
			err := a.eachChosen(ctx, s, chosen, func(some []tarry.DeadTask) {
				errs = append(errs, addResults(results, some, done, act(ctx, s, some...)))
			})
			return a.endListing(ctx, s, results, "dead tasks", false, errors.Join(append(errs, err)...))
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "every dead task of the queue")
	cmd.Flags().BoolVar(&byKey, "key", false, "the arguments are keys, which tell apart tasks with one ID")
	return cmd
}

// addResults lists the tasks that an action, which returned err, has done.
func addResults(results *listing, tasks []tarry.DeadTask, done string, err error) error {
	var errs []error
	each, _ := errors.AsType[*tarry.BatchError](err)
	if err != nil && err != error(each) { //nolint:errorlint // what wraps the batch's errors has more to say
		errs = append(errs, err)
	}
	for i, t := range tasks {
		switch {
		case each != nil && each.Errs[i] != nil:
			errs = append(errs, fmt.Errorf("%w: %q stays dead", each.Errs[i], t.ID))
		case each != nil || err == nil:
			errs = append(errs, addRow(results, deadView(t, done), t.ID, t.Key, done))
		}
	}
	return errors.Join(errs...)
}

// chooseDead returns the keys of the tasks that have the names, or of all if there are none.
func (a *app) chooseDead(ctx context.Context, s tarry.Scheduler, names []string, byKey bool) (chosen map[string]bool, errs []error) {
	chosen, found := map[string]bool{}, map[string]bool{}
	_, err := eachListed(0, deadPages(ctx, s, a.queue), func(t tarry.DeadTask) error {
		name := t.ID
		if byKey {
			name = t.Key
		}
		if len(names) == 0 || slices.Contains(names, name) {
			chosen[t.Key], found[name] = true, true
		}
		return nil
	})
	if err != nil {
		return nil, []error{err}
	}
	for _, name := range names {
		if !found[name] {
			errs = append(errs, fmt.Errorf("%w: %q is not among the dead", tarry.ErrNotFound, name))
		}
	}
	return chosen, errs
}

// eachChosen shows visit the chosen tasks that are still dead, a page at a time.
func (a *app) eachChosen(ctx context.Context, s tarry.Scheduler, chosen map[string]bool, visit func([]tarry.DeadTask)) error {
	for page := (tarry.Page{Limit: pageSize}); len(chosen) > 0; {
		tasks, next, err := tarry.ListDead(ctx, s, a.queue, page)
		if err != nil {
			return err
		}
		tasks = slices.DeleteFunc(tasks, func(t tarry.DeadTask) bool { return !chosen[t.Key] })
		for _, t := range tasks {
			delete(chosen, t.Key)
		}
		visit(tasks)
		page.After = next
		if next == "" {
			break
		}
	}
	return nil
}
