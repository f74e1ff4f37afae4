package taskspec

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"
)

var zoneOffset = regexp.MustCompile(`^(?:UTC|GMT)? ?([+-])(\d\d?)(?::?(\d\d))?$`)

// ParseZone reads a zone's name, or an offset from UTC such as +01:00 or UTC-5.
func ParseZone(text string) (*time.Location, error) {
	upper := strings.ToUpper(strings.TrimSpace(text))
	switch upper {
	case "Z", "UTC", "GMT":
		return time.UTC, nil
	case "LOCAL":
		return time.Local, nil
	}
	if parts := zoneOffset.FindStringSubmatch(upper); parts != nil {
		if east, ok := offsetOf(parts[1], parts[2], cmp.Or(parts[3], "00")); ok {
			return time.FixedZone(upper, int(east.Seconds())), nil
		}
	} else if zone, err := time.LoadLocation(strings.TrimSpace(text)); err == nil {
		return zone, nil
	}
	return nil, fmt.Errorf("%.40q is neither a zone such as Europe/Berlin, UTC or Local, nor an offset such as +01:00", text)
}

// offsetOf takes digits, and refuses an offset that no clock has.
func offsetOf(sign, hours, minutes string) (east time.Duration, ok bool) {
	east, err := time.ParseDuration(sign + hours + "h" + minutes + "m")
	return east, err == nil && minutes < "60" && east.Abs() < 24*time.Hour
}
