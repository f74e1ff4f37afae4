package repeat

import "time"

// A wall time is what a zone's clocks show, written as if it were UTC.

// A stretch is a time for which a zone's offset does not change.
type stretch struct {
	offset time.Duration
	end    time.Time
}

func stretchAt(t time.Time, zone *time.Location) stretch {
	t = t.In(zone)
	_, seconds := t.Zone()
	_, end := t.ZoneBounds()
	switch {
	case end.IsZero():
		end = t.AddDate(100, 0, 0)
	case !end.After(t): // ZoneBounds can say so on the last day of a leap year
		end = t.Add(24 * time.Hour)
	}
	return stretch{time.Duration(seconds) * time.Second, end}
}

func (s stretch) wall(t time.Time) time.Time { return t.UTC().Add(s.offset) }

// firstInstant returns when a zone's clocks first reach a wall time. For one that they
// skip, that is the end of the gap.
func firstInstant(wall time.Time, zone *time.Location) time.Time {
	for from := wall.Add(-48 * time.Hour); ; {
		s := stretchAt(from, zone)
		switch at := wall.Add(-s.offset); {
		case at.Before(from):
			return from
		case at.Before(s.end):
			return at
		}
		from = s.end
	}
}
