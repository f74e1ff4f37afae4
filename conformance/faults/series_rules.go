package faults

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// A seriesHistory is the events of one series, in order of time. Each of its rules returns
// the first event that shows a breach.
type seriesHistory struct {
	declaration event
	steadied    time.Time // zero if the run did not get that far
	steps       []event   // of handlers
	occurrences []occurrence
}

type occurrence struct {
	asked time.Time // the earliest that it can have been stored
	steps []event
}

func seriesOf(events []event) seriesHistory {
	var s seriesHistory
	byDue := map[int64][]event{}
	for _, e := range events {
		switch due := e.Occurrence.UnixNano(); e.Kind {
		case declared:
			s.declaration = e
		case steadied:
			s.steadied = e.Time
		default:
			s.steps, byDue[due] = append(s.steps, e), append(byDue[due], e)
		}
	}
	for _, due := range slices.Sorted(maps.Keys(byDue)) {
		s.occurrences = append(s.occurrences, occurrence{asked: s.askedFor(byDue[due][0].Occurrence), steps: byDue[due]})
	}
	return s
}

// askedFor returns when the run began that can have stored the next occurrence. That was
// before it was due, so an occurrence that began later was another copy's.
func (s seriesHistory) askedFor(due time.Time) time.Time {
	for _, o := range slices.Backward(s.occurrences) {
		if began := o.steps[0].Time; !began.After(due) {
			return began
		}
	}
	return s.declaration.Called
}

func (s seriesHistory) first(matches func(event) bool) (event, bool) {
	if i := slices.IndexFunc(s.steps, matches); i >= 0 {
		return s.steps[i], true
	}
	return event{}, false
}

func (s seriesHistory) isSteady(e event) bool {
	return !s.steadied.IsZero() && e.Time.After(s.steadied)
}

func (s seriesHistory) early() (event, bool) {
	return s.first(func(e event) bool { return e.Time.Before(e.Occurrence) || e.Time.Before(e.Due) })
}

// offGrid also finds a series that ended, and that a replica's declaration began anew.
func (s seriesHistory) offGrid() (event, bool) {
	return s.first(func(e event) bool {
		since := e.Occurrence.Sub(s.declaration.Due)
		return since < 0 || since%period != 0
	})
}

// unfinished finds an occurrence that the series went on from, though no attempt succeeded.
// One that fell due before an earlier one had last ended is skipped by the contract, even if
// a fault's second copy has begun it.
func (s seriesHistory) unfinished() (event, bool) {
	var lastEnd time.Time
	for i, o := range s.occurrences {
		if i < len(s.occurrences)-1 && count(o.steps, ended) == 0 && o.steps[0].Occurrence.After(lastEnd) {
			return o.steps[0], true
		}
		for _, e := range o.steps {
			if e.Kind == ended && e.Time.After(lastEnd) {
				lastEnd = e.Time
			}
		}
	}
	return event{}, false
}

func (s seriesHistory) ended() (event, bool) {
	return event{Time: s.steadied}, !s.steadied.IsZero() && !finishedOneDueAfter(s.steps, s.steadied)
}

func finishedOneDueAfter(events []event, after time.Time) bool {
	return slices.ContainsFunc(events, func(e event) bool { return e.Kind == ended && e.Occurrence.After(after) })
}

// repeats judges each occurrence as a task of its own.
func (s seriesHistory) repeats() (all []repeat) {
	for _, o := range s.occurrences {
		repeats, _ := repeatsOf(o.steps) // only the first declaration may store anything
		for _, r := range repeats {
			r.asked = o.asked
			all = append(all, r)
		}
	}
	return all
}

// forked finds a sign of a second copy when no fault is left to explain one.
func (s seriesHistory) forked() (event, bool) {
	for _, r := range s.repeats() {
		if s.isSteady(r.start) {
			return r.start, true
		}
	}
	for previous, e := range s.outOfTurn() {
		if s.isSteady(previous) {
			return e, true
		}
	}
	return event{}, false
}

// overlapped finds a step out of turn before then, with no fault in the life of either
// occurrence.
func (s seriesHistory) overlapped(incidents []*incident) (event, bool) {
	for previous, e := range s.outOfTurn() {
		older := s.occurrences[slices.IndexFunc(s.occurrences, func(o occurrence) bool {
			return o.steps[0].Occurrence.Equal(previous.Occurrence) || o.steps[0].Occurrence.Equal(e.Occurrence)
		})]
		explains := func(in *incident) bool { return !in.graceful && in.overlaps(older.asked, e.Time) }
		if !s.isSteady(previous) && !slices.ContainsFunc(incidents, explains) {
			return e, true
		}
	}
	return event{}, false
}

// outOfTurn yields each pair of steps in which the series changes occurrence other than by
// ending one, and starting one that was then in the future. With none, it runs at most once
// a period however late it is.
func (s seriesHistory) outOfTurn() iter.Seq2[event, event] {
	return func(yield func(previous, e event) bool) {
		for i := 1; i < len(s.steps); i++ {
			previous, e := s.steps[i-1], s.steps[i]
			inTurn := e.Occurrence.Equal(previous.Occurrence) || previous.Kind == ended && e.Occurrence.After(previous.Time)
			if !inTurn && !yield(previous, e) {
				return
			}
		}
	}
}
