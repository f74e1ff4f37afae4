package repeat

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tarry-go/tarry/internal/input"
)

const maxMonths = 10 * 12

func parseEvery(period string, zone *time.Location) (Rule, error) {
	if count, ok := strings.CutSuffix(period, "mo"); ok {
		if n, err := strconv.Atoi(count); err == nil && n >= 1 && n <= maxMonths {
			return months{n, zone}, nil
		}
	} else if d, err := input.ParseDuration(period); err == nil && d >= time.Millisecond {
		return interval(d), nil
	}
	return nil, fmt.Errorf("the period %q of @every is not from 1ms to 10 years, such as 90s, 2d or 1mo", period)
}

// An interval counts elapsed time, and so ignores clock changes.
type interval time.Duration

func (i interval) Next(start, after time.Time) time.Time {
	period := time.Duration(i)
	return after.Add(period - after.Sub(start)%period)
}

// months keeps the start's day and time of day.
type months struct {
	count int
	zone  *time.Location
}

func (m months) Next(start, after time.Time) time.Time {
	start, after = start.In(m.zone), after.In(m.zone)
	passed := 12*(after.Year()-start.Year()) + int(after.Month()-start.Month())
	for n := (passed/m.count - 1) * m.count; ; n += m.count {
		if at := m.add(start, n); at.After(after) {
			return at
		}
	}
}

// add uses the last day of a month that lacks the start's.
func (m months) add(start time.Time, n int) time.Time {
	if n == 0 {
		return start // which may be the second of two with its time of day
	}
	last := time.Date(start.Year(), start.Month()+time.Month(n+1), 0, 0, 0, 0, 0, time.UTC)
	hour, minute, second := start.Clock()
	return firstInstant(time.Date(last.Year(), last.Month(), min(start.Day(), last.Day()), hour, minute, second, start.Nanosecond(), time.UTC), m.zone)
}
