package inspect

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/tarry-go/tarry"
)

const day = 24 * time.Hour

// Due counts a queue's pending tasks by when they fall due.
type Due struct {
	Bars  []Bar
	Total int
}

// A Bar counts the tasks that are due after the previous bar's, and within a time.
type Bar struct {
	Label  string
	Count  int
	within time.Duration
}

// The bars widen, since delays range from seconds to months.
var bars = []Bar{
	{Label: "overdue"},
	{Label: "within 1 min", within: time.Minute},
	{Label: "1 to 5 min", within: 5 * time.Minute},
	{Label: "5 to 15 min", within: 15 * time.Minute},
	{Label: "15 to 60 min", within: time.Hour},
	{Label: "1 to 6 hours", within: 6 * time.Hour},
	{Label: "6 to 24 hours", within: day},
	{Label: "1 to 7 days", within: 7 * day},
	{Label: "later", within: math.MaxInt64},
}

func (r *Reader) readDue(ctx context.Context, queue string) (Due, error) {
	now, times := time.Now(), make([]time.Time, len(bars))
	for i, bar := range bars {
		times[i] = now.Add(bar.within)
	}
	counts, err := tarry.CountDue(ctx, r.scheduler, queue, times...)
	if err != nil {
		return Due{}, err
	}
	due := Due{Bars: slices.Clone(bars)}
	for i, n := range counts {
		due.Bars[i].Count = max(0, n-due.Total) // Redis takes each count at its own moment
		due.Total += due.Bars[i].Count
	}
	return due, nil
}
