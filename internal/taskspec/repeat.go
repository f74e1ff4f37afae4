package taskspec

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tarry-go/tarry/internal/repeat"
)

// ParseRepeat checks a series' rule. zone, which may be nil, is written into one that
// reads the clock and has no zone of its own.
func ParseRepeat(text string, zone *time.Location) (string, error) {
	text = repeat.Normalize(text)
	rule, err := repeat.Parse(text)
	if err == nil {
		_, err = repeat.First(rule, time.Now())
	}
	if err != nil {
		return "", err
	}
	isInterval := strings.HasPrefix(text, "@every") && !strings.HasSuffix(text, "mo")
	if _, named := repeat.ZoneName(text); named || isInterval || zone == nil || zone == time.UTC {
		return text, nil
	}
	if zone == time.Local || zoneOffset.MatchString(zone.String()) {
		return "", errors.New("a rule needs a zone's name, which --zone does not give; begin it with one, such as CRON_TZ=Europe/Berlin")
	}
	return ParseRepeat(fmt.Sprintf("CRON_TZ=%v %s", zone, text), nil)
}

// RuleZone returns the zone that a rule names, or nil.
func RuleZone(rule string) *time.Location {
	name, named := repeat.ZoneName(rule)
	if !named {
		return nil
	}
	zone, _ := time.LoadLocation(name) // repeat.Parse reports one that is unknown
	return zone
}

// ShownOccurrences is how many times NextTimes returns.
const ShownOccurrences = 5

// NextTimes returns due, and the occurrences that follow it, of a series that began at
// start. They are in the rule's zone. There are none if the rule cannot be read here.
func NextTimes(text string, start, due time.Time) (times []time.Time) {
	rule, err := repeat.Parse(text)
	if err != nil {
		return nil
	}
	zone, now := cmp.Or(RuleZone(text), time.UTC), time.Now()
	for at := due; !at.IsZero() && len(times) < ShownOccurrences; at = rule.Next(start, at) {
		times = append(times, at.In(zone))
		if at.Before(now) { // of the occurrences that are missed, only one runs
			at = now
		}
	}
	return times
}
