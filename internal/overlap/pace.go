package overlap

import "time"

const (
	// quickCall is too short to be worth overlapping.
	quickCall = 1500 * time.Microsecond
	// callsPerTrip is how many begin in the time that one takes. maxCalls, the most in flight,
	// leaves some to spare for answers that are slow.
	callsPerTrip, maxCalls = 3, 5
)

// A Pace judges, from how long calls take, which to overlap. That helps with a server that
// is far away, and harms one that is busy. The zero value is ready. It is not safe for
// concurrent use.
type Pace struct {
	last     time.Duration // that a call took, or zero if it failed
	least    time.Duration // that recent calls took, which is the distance
	inFlight int
}

// Begin notes a call, and says whether the next, which is wanted at a time, should go out
// beside it, and when. A zero time is for none.
func (p *Pace) Begin(now, next time.Time) (nextAt time.Time, overlaps bool) {
	p.inFlight++
	isFar := p.last > 0 && p.least > quickCall && p.last < 2*p.least
	if !isFar || next.IsZero() || next.Sub(now) > 2*p.last || p.inFlight >= maxCalls {
		return time.Time{}, false
	}
	return now.Add(max(next.Sub(now), p.least/callsPerTrip)), true
}

// End notes an answer. After a failure calls go one at a time, until one succeeds.
func (p *Pace) End(took time.Duration, err error) {
	const memory = 64 // calls
	p.inFlight--
	switch {
	case err != nil:
		p.last = 0
	case took < p.least || p.least == 0:
		p.last, p.least = took, took
	default:
		p.last, p.least = took, p.least+(took-p.least)/memory
	}
}
