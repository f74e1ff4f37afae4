package taskspec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var (
	// A time is a date, a clock and a zone, of which the last two may be missing.
	timeParts = regexp.MustCompile(`^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?(.+?)` +
		`(?:(?:T|,? |,? AT )(\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?))? ?(Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d:?\d\d(?: [A-Z]+)?)?$`)
	hourOffset  = regexp.MustCompile(`(:\d\d(?:[.,]\d+)? ?[+-]\d\d)$`)
	zoneName    = regexp.MustCompile(`:\d\d(?: ?[AP]M)? ([B-OQ-Z][A-Z]{1,3}T|[AP][A-Z]{1,2}T)$`)
	offsetParts = regexp.MustCompile(`([+-])(\d\d):?(\d\d)`)
	dayAndMonth = regexp.MustCompile(`^\d{1,2}[/-]\d{1,2}[/-]\d{4}$`)
	ordinal     = regexp.MustCompile(`(\d)(ST|ND|RD|TH)\b`)
	unixTime    = regexp.MustCompile(`^(?:(\d{13})|\d{10}(?:\.\d+)?)$`)

	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102", "2.1.2006", "2/1/2006", "1/2/2006", "2-1-2006", "1-2-2006",
		"2 Jan 2006", "2-Jan-2006", "2 January 2006", "Jan 2 2006", "January 2 2006",
	}
	clockLayouts = []string{"15:04:05", "15:04", "3:04:05PM", "3:04PM"}
)

// ParseTime reads the usual spellings of a time, and Unix seconds or milliseconds.
// zone, which may be nil, is for one that has none of its own.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	const maxText = 100
	if len(text) > maxText {
		return time.Time{}, fmt.Errorf("the time %.40q... is longer than the limit of %d bytes", text, maxText)
	}
	t, err := parseTime(strings.ToUpper(strings.Join(strings.Fields(text), " ")), zone)
	if err != nil {
		return t, fmt.Errorf("the time %.40q %w", text, err)
	}
	return t, nil
}

// ErrNoZone is in the error for a time that needs a zone, and was given none.
var ErrNoZone = errors.New("has no zone; add one, such as Z or +01:00")

var errNoTime = errors.New("is not understood; write it like 2027-01-31T15:04:05Z")

func parseTime(text string, zone *time.Location) (time.Time, error) {
	if parts := unixTime.FindStringSubmatch(text); parts != nil {
		unit := "s"
		if parts[1] != "" {
			unit = "ms"
		}
		since, err := time.ParseDuration(text + unit)
		if err != nil {
			return time.Time{}, errors.New("is further ahead than the limit of 10 years")
		}
		return time.Unix(0, 0).Add(since), nil
	}
	if name := zoneName.FindStringSubmatch(text); name != nil && name[1] != "GMT" {
		return time.Time{}, errors.New("has a zone's abbreviation, which several zones may share; write an offset such as +01:00")
	}
	parts := timeParts.FindStringSubmatch(hourOffset.ReplaceAllString(text, "${1}00"))
	if parts == nil {
		return time.Time{}, errNoTime
	}
	date := strings.ReplaceAll(ordinal.ReplaceAllString(parts[1], "$1"), ",", "")
	wall, ok := parseWall(date, strings.ReplaceAll(cmp.Or(parts[2], "0:00"), " ", ""))
	if !ok || wall.Unix() <= 0 {
		return time.Time{}, errNoTime
	}
	if dayAndMonth.MatchString(date) && wall.Day() <= 12 && wall.Day() != int(wall.Month()) {
		return time.Time{}, errors.New("could have its day or its month first; write the year first")
	}
	switch offset := offsetParts.FindStringSubmatch(parts[3]); {
	case offset != nil:
		east, ok := offsetOf(offset[1], offset[2], offset[3])
		if !ok {
			return time.Time{}, errors.New("has an offset that no zone has")
		}
		return wall.Add(-east), nil
	case parts[3] != "":
		return wall, nil
	case zone == nil:
		return time.Time{}, ErrNoZone
	}
	return inZone(wall, zone)
}

func parseWall(date, clock string) (time.Time, bool) {
	for _, dateLayout := range dateLayouts {
		for _, clockLayout := range clockLayouts {
			if t, err := time.Parse(dateLayout+" "+clockLayout, date+" "+clock); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}

// inZone refuses the hour that a change of the clocks skips or repeats.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	var readings []time.Time
	for _, around := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(around).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := t.In(zone).Zone(); actual == offset && (readings == nil || !readings[0].Equal(t)) {
			readings = append(readings, t)
		}
	}
	if len(readings) != 1 {
		return time.Time{}, fmt.Errorf("comes %d times in %v, whose clocks change then; write an offset", len(readings), zone)
	}
	return readings[0], nil
}
