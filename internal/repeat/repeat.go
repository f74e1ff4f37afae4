// Package repeat reads the rules of recurring tasks, and says when they fire.
package repeat

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/tarry-go/tarry/internal/limits"
)

const maxRuleBytes = 255

// ErrZone is in Parse's error if this machine does not know the rule's time zone.
var ErrZone = errors.New("unknown time zone")

// A Rule is safe for concurrent use.
type Rule interface {
	// Next returns the first occurrence after a time, of a series that began at start. That
	// is start if it is still to come, and zero if there is none.
	Next(start, after time.Time) time.Time
}

// fromStart keeps a series from beginning early, if its first occurrence was brought forward.
type fromStart struct{ rule Rule }

func (f fromStart) Next(start, after time.Time) time.Time {
	if start.After(after) {
		return start
	}
	return f.rule.Next(start, after)
}

// Normalize leaves one space between the parts of a rule, and none around them.
func Normalize(text string) string {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == ' ' && (i == 0 || i == len(text)-1 || text[i+1] == ' ') {
			return strings.Join(strings.Fields(text), " ")
		}
	}
	return text
}

// First returns when a series that is declared now, with no due time, first runs.
func First(rule Rule, now time.Time) (time.Time, error) {
	first := rule.Next(now, now)
	if first.IsZero() || first.Sub(now) > limits.MaxDelay {
		return time.Time{}, errors.New("it does not fire in the next 10 years")
	}
	return first, nil
}

// Many series share a few rules, and a zone is read from a file.
const maxCached = 4096

var cache = struct {
	sync.Mutex
	rules map[string]Rule
}{rules: map[string]Rule{}}

// Parse returns an error that names the part at fault.
func Parse(text string) (Rule, error) {
	cache.Lock()
	defer cache.Unlock()
	if rule, ok := cache.rules[text]; ok {
		return rule, nil
	}
	rule, err := parse(text)
	if err != nil {
		return nil, err
	}
	if len(cache.rules) == maxCached {
		clear(cache.rules)
	}
	rule = fromStart{rule}
	cache.rules[strings.Clone(text)] = rule
	return rule, nil
}

func parse(text string) (Rule, error) {
	if len(text) > maxRuleBytes {
		return nil, fmt.Errorf("%d bytes, and the limit is %d", len(text), maxRuleBytes)
	}
	zone, fields, err := cutZone(strings.Fields(text))
	switch {
	case err != nil:
		return nil, err
	case len(fields) > 0 && fields[0] == "@every":
		return parseEvery(strings.Join(fields[1:], " "), zone)
	}
	return parseCron(fields, zone)
}

// ZoneName returns the name of the zone that a normalized rule begins with.
func ZoneName(text string) (name string, named bool) {
	first, _, _ := strings.Cut(text, " ")
	return strings.CutPrefix(strings.TrimPrefix(first, "CRON_"), "TZ=")
}

func cutZone(fields []string) (zone *time.Location, rest []string, err error) {
	if len(fields) == 0 {
		return time.UTC, nil, nil
	}
	name, named := ZoneName(fields[0])
	switch {
	case !named:
		return time.UTC, fields, nil
	case name == "" || name == "Local" || name == "localtime":
		return nil, nil, fmt.Errorf("the time zone %q is not the same on every machine; name one, such as Europe/Berlin", name)
	}
	if zone, err = time.LoadLocation(name); err != nil {
		return nil, nil, fmt.Errorf(`%w %q; if that is spelled right, install a zone database or import _ "time/tzdata"`, ErrZone, name)
	}
	return zone, fields[1:], nil
}
