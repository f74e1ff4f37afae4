package faults

import (
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry"
)

// The rules each judge the events of one ID. Those for series are in series_rules.go.

// A verdict is what a rule makes of them: that it was kept, broken, or would have
// been broken but for an excuse, which [Excused] describes.
type verdict int

const (
	kept verdict = iota
	lost
	ranAfterCancel
	unacknowledged
	overtaken
	cancelUnanswered
	cancelledRunning
	storedLate
	cancelLate
)

// ranEarly goes by the time that was asked for, and by the one delivered.
func ranEarly(events []event) bool {
	return slices.ContainsFunc(events, func(start event) bool {
		return start.Kind == started && slices.ContainsFunc(events, func(e event) bool {
			return e.Version == start.Version && (e.Kind == scheduled || e == start) && start.Time.Before(e.Due)
		})
	})
}

// judgeLoss says whether the last version was cancelled or run to its end.
func judgeLoss(events []event) verdict {
	var put, cancel event
	for _, e := range events {
		switch e.Kind {
		case scheduled:
			put = e
		case cancelled:
			cancel = e
		}
	}
	// A call with no answer may take effect later, and replace the last version.
	landedLast := func(e event) bool {
		return e.Kind == started && e.Version != put.Version && e.Time.After(put.Called) &&
			unanswered(events, e.Version) > 0 && hasEnded(events, e.Version)
	}
	switch {
	case hasEnded(events, put.Version), cancel.Kind == cancelled && cancel.err == nil:
		return kept
	case errors.Is(cancel.err, tarry.ErrRunning):
		return cancelledRunning
	case cancel.isUnknown():
		return cancelUnanswered
	case put.Kind != scheduled || put.err != nil:
		return unacknowledged
	case slices.ContainsFunc(events, landedLast):
		return overtaken
	}
	return lost
}

// judgeCancel says whether a version started after a Cancel or a replacement that
// the contract says wins. Its events are in order of time.
func judgeCancel(events []event, has tarry.Capabilities) verdict {
	found := kept
	for i, put := range events {
		if put.Kind != scheduled || put.err != nil {
			continue
		}
		opposed, beaten := false, false
		for _, e := range events[i+1:] {
			switch inTime := e.Time.Before(put.Due); {
			case e.Kind == cancelled:
				opposed, beaten = true, beaten || e.err == nil && (has.Cancel && inTime || has.ExactCancel)
			case e.Kind == scheduled && e.Version != put.Version:
				opposed, beaten = true, beaten || e.err == nil && has.Replace && inTime
			case e.Kind != started || e.Version != put.Version || !opposed:
			case !beaten:
				found = cancelLate
			case unanswered(events, put.Version) > 0:
				found = storedLate
			default:
				return ranAfterCancel
			}
		}
	}
	return found
}

// A repeat is a start that no handler asked for.
type repeat struct {
	asked           time.Time // when its version's first Schedule began
	previous, start event
}

// repeatsOf returns the repeats that only a fault can explain, and counts those
// that the workload's own calls do. Its events are in order of time.
func repeatsOf(events []event) (repeats []repeat, resent int) {
	type progress struct {
		last            event
		failed, retried bool
		resent          int
	}
	versions := map[int]progress{}
	for _, e := range events {
		v := versions[e.Version]
		if e.Kind == started {
			// Each call with no answer may have stored a copy, with its own retry.
			spare := unanswered(events, e.Version)
			if e.Retried {
				spare *= 2
			}
			switch {
			case v.last.Kind == "":
			case v.failed && !v.retried && e.Attempt > 1:
				v.retried = true
			case v.resent < spare:
				v.resent++
				resent++
			default:
				repeats = append(repeats, repeat{asked: firstAsked(events, e.Version), previous: v.last, start: e})
			}
			v.last, v.failed = e, v.failed || e.Retried && e.Attempt == 1
		}
		versions[e.Version] = v
	}
	return repeats, resent
}

// firstAsked looks at every event, since a Schedule can return after its task has run.
func firstAsked(events []event, version int) time.Time {
	for _, e := range events {
		if e.Kind == scheduled && e.Version == version {
			return e.Called
		}
	}
	return time.Time{}
}

func hasEnded(events []event, version int) bool {
	return slices.ContainsFunc(events, func(e event) bool { return e.Kind == ended && e.Version == version })
}

// unanswered counts a version's calls of Schedule that had no answer.
func unanswered(events []event, version int) (n int) {
	for _, e := range events {
		if e.Kind == scheduled && e.Version == version && e.isUnknown() {
			n++
		}
	}
	return n
}

func count(events []event, k kind) (n int) {
	for _, e := range events {
		if e.Kind == k {
			n++
		}
	}
	return n
}

// lateness is that of the first start, from its due time or from when it was stored.
func lateness(events []event) time.Duration {
	i := slices.IndexFunc(events, func(e event) bool { return e.Kind == started })
	if i < 0 {
		return 0
	}
	late := events[i].Time.Sub(events[i].Due)
	for _, e := range events {
		if e.Kind == scheduled && e.Version == events[i].Version {
			late = min(late, events[i].Time.Sub(e.Time))
		}
	}
	return late
}
