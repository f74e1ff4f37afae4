package faults

import (
	"errors"
	"slices"

	"github.com/tarry-go/tarry"
)

// The rules each judge the events of one ID.

// ranEarly goes by the time that was asked for, and by the one delivered.
func ranEarly(events []event) bool {
	return slices.ContainsFunc(events, func(start event) bool {
		return start.Kind == started && slices.ContainsFunc(events, func(e event) bool {
			return e.Version == start.Version && (e.Kind == scheduled || e == start) && start.Time.Before(e.Due)
		})
	})
}

// isOwed reports whether the last version was acknowledged, cannot have been
// cancelled, and has not been run to its end.
func isOwed(events []event) bool {
	version, owed := 0, false
	for _, e := range events {
		switch {
		case e.Kind == scheduled:
			version, owed = e.Version, e.err == nil || owed && e.Version == version
		case e.Kind == cancelled && !errors.Is(e.err, tarry.ErrNotFound):
			return false
		}
	}
	// A call with no answer may take effect later, and replace the last version.
	mayBeLast := func(v int) bool {
		return v == version || slices.ContainsFunc(events, func(e event) bool { return e.Kind == scheduled && e.Version == v && e.isUnknown() })
	}
	return owed && !slices.ContainsFunc(events, func(e event) bool { return e.Kind == ended && mayBeLast(e.Version) })
}

// ranAfterCancel reports whether a version started after a Cancel or a
// replacement that the contract says wins. Its events are in order of time.
func ranAfterCancel(events []event, has tarry.Capabilities) bool {
	for i, first := range events {
		if first.Kind != scheduled {
			continue
		}
		if first.isUnknown() {
			return false // it may be stored after anything that follows
		}
		beaten := false
		for _, e := range events[i+1:] {
			switch inTime := e.Time.Before(first.Due); {
			case e.Kind == started && e.Version == first.Version && beaten:
				return true
			case e.Kind == cancelled && e.err == nil:
				beaten = beaten || has.Cancel && inTime || has.ExactCancel
			case e.Kind == scheduled && e.err == nil:
				beaten = beaten || has.Replace && inTime
			}
		}
	}
	return false
}

// repeats counts starts beyond those that each version's handler asks for.
func repeats(events []event) (n int) {
	starts := map[int]int{}
	for _, e := range events {
		if e.Kind != started {
			continue
		}
		if starts[e.Version]++; starts[e.Version] > 2 || starts[e.Version] == 2 && !e.Retried {
			n++
		}
	}
	return n
}
