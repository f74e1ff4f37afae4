package repeat

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/netresearch/go-cron"
)

// The parser reads the two fields for days as cron does: if both are set, either will do.
var parser = sync.OnceValue(func() cron.Parser {
	return cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow |
		cron.Descriptor | cron.DowOrDom | cron.StepWildcard | cron.DomL | cron.DowNth | cron.DowLast).WithMaxSearchYears(11)
})

var (
	fieldNames  = []string{"second", "minute", "hour", "day of the month", "month", "day of the week"}
	descriptors = []string{"@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"}
)

func parseCron(fields []string, zone *time.Location) (Rule, error) {
	text := strings.Join(fields, " ")
	switch n := len(fields); {
	case strings.HasPrefix(text, "@") && !slices.Contains(descriptors, text):
		return nil, fmt.Errorf("%q is none of @every, %s", text, strings.Join(descriptors, ", "))
	case !strings.HasPrefix(text, "@") && n != 5 && n != 6:
		return nil, fmt.Errorf("it has %d fields, and needs 5, or 6 with the second first", n)
	}
	parsed, err := parseFields(fields)
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, blameField(fields, err)
	}
	const hours = 24
	return &cronRule{spec: spec, zone: zone, everyHour: bits.OnesCount64(spec.Hour%(1<<hours)) == hours}, nil
}

// parseFields refuses an empty item in a list. The parser takes it for no time at all, and
// would search for that second by second.
func parseFields(fields []string) (cron.Schedule, error) {
	if slices.ContainsFunc(fields, func(field string) bool { return slices.Contains(strings.Split(field, ","), "") }) {
		return nil, errors.New("a comma needs a value on each side")
	}
	return parser().Parse("CRON_TZ=UTC " + strings.Join(fields, " "))
}

// blameField parses each field among stars, since the parser's error does not name it.
func blameField(fields []string, err error) error {
	for i, field := range fields {
		alone := slices.Repeat([]string{"*"}, len(fields))
		alone[i] = field
		if _, err := parseFields(alone); err != nil {
			return fmt.Errorf("the %s, %q: %w", fieldNames[len(fieldNames)-len(fields)+i], field, err)
		}
	}
	return fmt.Errorf("it is no cron rule: %w", err)
}

// A cronRule asks its parser only about wall times, and deals with clock changes itself.
type cronRule struct {
	spec *cron.SpecSchedule
	zone *time.Location
	// A rule for every hour goes on through an hour that the clocks repeat. Any other names
	// times of day, each of which runs once.
	everyHour bool

	last atomic.Pointer[gap] // series that share a rule ask the same at about the same time
}

// A gap has no occurrence after from, until next.
type gap struct{ from, next time.Time }

func (r *cronRule) Next(_, after time.Time) time.Time {
	after = after.Round(0)
	if g := r.last.Load(); g != nil && !after.Before(g.from) && after.Before(g.next) {
		return g.next
	}
	find := r.nextTimeOfDay
	if r.everyHour {
		find = r.nextMatch
	}
	next := find(after)
	r.last.Store(&gap{after, next})
	return next
}

func (r *cronRule) nextTimeOfDay(after time.Time) time.Time {
	for wall := r.spec.Next(stretchAt(after, r.zone).wall(after)); !wall.IsZero(); wall = r.spec.Next(wall) {
		if at := firstInstant(wall, r.zone); at.After(after) {
			return at
		}
	}
	return time.Time{}
}

// nextMatch returns the next instant at which the clocks show a time of the rule.
func (r *cronRule) nextMatch(after time.Time) time.Time {
	for s := stretchAt(after, r.zone); ; after, s = s.end.Add(-1), stretchAt(s.end, r.zone) {
		wall := r.spec.Next(s.wall(after))
		if wall.IsZero() {
			return wall
		}
		if at := wall.Add(-s.offset); at.Before(s.end) {
			return at
		}
	}
}
