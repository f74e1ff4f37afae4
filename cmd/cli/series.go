package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/cmd/internal/taskfile"
	"github.com/tarry-go/tarry/internal/repeat"
)

const shownOccurrences = 5

// nextTimes returns due, and the occurrences that follow it, of a series that began at
// start. They are in the rule's zone. There are none if the rule cannot be read here.
func nextTimes(text string, start, due time.Time) (times []time.Time) {
	rule, err := repeat.Parse(text)
	if err != nil {
		return nil
	}
	zone, now := cmp.Or(taskfile.RuleZone(text), time.UTC), time.Now()
	for at := due; !at.IsZero() && len(times) < shownOccurrences; at = rule.Next(start, at) {
		times = append(times, at.In(zone))
		if at.Before(now) { // of the occurrences that are missed, only one runs
			at = now
		}
	}
	return times
}

// plannedTimes are those that a task would have if it began a series now.
func plannedTimes(t tarry.Task) []time.Time {
	if t.Repeat == "" {
		return nil
	}
	first, now := t.At, time.Now()
	if t.Delay != 0 {
		first = now.Add(max(t.Delay, 0))
	} else if rule, err := repeat.Parse(t.Repeat); err == nil && first.IsZero() {
		first = rule.Next(now, now)
	}
	return nextTimes(t.Repeat, first, first)
}

// storedTimes asks the backend, since tarry.Get does not tell when a series began.
func storedTimes(ctx context.Context, b backend.Backend, t tarry.Task) ([]time.Time, error) {
	lister, ok := backend.Optional[backend.Lister](b)
	if !ok {
		return nil, fmt.Errorf("%w: %s cannot show a task", tarry.ErrUnsupported, b.Info().Name)
	}
	stored, err := lister.Get(ctx, t.Queue, t.ID)
	if err != nil {
		return nil, err
	}
	return nextTimes(stored.Repeat, stored.Start, stored.At), nil
}

// stampFor is stamp, but in the zone of a rule that names one.
func stampFor(rule string, t time.Time) string {
	return t.In(cmp.Or(taskfile.RuleZone(rule), time.Local)).Format(stampLayout)
}

func printTimes(out io.Writer, rule string, times []time.Time) {
	for _, t := range times {
		fmt.Fprintln(out, " ", stampFor(rule, t))
	}
}
