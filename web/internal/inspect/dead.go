package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/web/internal/problem"
)

// A Filter matches the dead tasks that meet each of its fields that is set.
type Filter struct {
	ID     string
	Reason string // of a Group
	Text   string // anywhere in the ID or the reason, in either case
	Until  int64  // the latest death, in Unix milliseconds
}

func (f Filter) matches(t tarry.DeadTask) bool {
	return (f.ID == "" || t.ID == f.ID) &&
		(f.Until == 0 || t.DiedAt.UnixMilli() <= f.Until) &&
		(f.Reason == "" || groupOf(t) == f.Reason) &&
		(f.Text == "" || strings.Contains(strings.ToLower(t.ID+"\n"+problem.Redact(t.Reason)), strings.ToLower(f.Text)))
}

// FindDead searches for a key from a cursor that is known to come before it.
func FindDead(ctx context.Context, s tarry.Scheduler, queue, after, key string) (tarry.DeadTask, error) {
	for tasks, err := range deadListing(ctx, s, queue).pages(after) {
		if err != nil {
			return tarry.DeadTask{}, err
		}
		if i := slices.IndexFunc(tasks, func(t tarry.DeadTask) bool { return t.Key == key }); i >= 0 {
			return tasks[i], nil
		}
	}
	return tarry.DeadTask{}, fmt.Errorf("%w: it has been revived or discarded", tarry.ErrNotFound)
}

// A Selection is the dead tasks that a filter has matched. It has only their keys, since the
// payloads may not fit in memory.
type Selection struct {
	Keys map[string]bool
	// Until is for a Filter that leaves out those that die later. It is by the workers' clocks.
	Until int64
}

// SelectDead reads all of a queue's dead tasks, however long that takes.
func SelectDead(ctx context.Context, s tarry.Scheduler, queue string, f Filter) (Selection, error) {
	chosen := Selection{Keys: map[string]bool{}}
	for tasks, err := range deadListing(ctx, s, queue).pages("") {
		if err != nil {
			return Selection{}, err
		}
		for _, t := range tasks {
			if f.matches(t) {
				chosen.Keys[t.Key], chosen.Until = true, max(chosen.Until, t.DiedAt.UnixMilli())
			}
		}
	}
	return chosen, nil
}

// Each shows visit, once, the selected tasks that are still dead, a page at a time. It
// empties the selection.
func (c Selection) Each(ctx context.Context, s tarry.Scheduler, queue string, visit func([]tarry.DeadTask) error) error {
	for tasks, err := range deadListing(ctx, s, queue).pages("") {
		tasks = slices.DeleteFunc(tasks, func(t tarry.DeadTask) bool {
			chosen := c.Keys[t.Key]
			delete(c.Keys, t.Key)
			return !chosen
		})
		if err == nil && len(tasks) > 0 {
			err = visit(tasks)
		}
		if err != nil || len(c.Keys) == 0 {
			return err
		}
	}
	return nil
}
