package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/tarry-go/tarry"
	"github.com/tarry-go/tarry/internal/repeat"
	"github.com/tarry-go/tarry/internal/taskspec"
)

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
	return taskspec.NextTimes(t.Repeat, first, first)
}

// stampFor is stamp, but in the zone of a rule that names one.
func stampFor(rule string, t time.Time) string {
	return t.In(cmp.Or(taskspec.RuleZone(rule), time.Local)).Format(stampLayout)
}

func printTimes(out io.Writer, rule string, times []time.Time) {
	for _, t := range times {
		fmt.Fprintln(out, " ", stampFor(rule, t))
	}
}
