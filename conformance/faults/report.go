package faults

import (
	"fmt"
	"strings"
	"time"
)

// A Report holds what a run found.
type Report struct {
	Seed   uint64
	Tasks  int
	Faults int

	// The contract allows Repeated after a fault, and none of the others.
	Early, Lost, RanAfterCancel, Repeated int

	// Resent is the part of Repeated that the workload caused, by repeating a
	// Schedule that had no answer. ByFault has the rest.
	Resent  int
	ByFault []Repeats

	Excused Excused

	Series Series

	// Interrupted counts the handlers that were cancelled, and Latest is the most
	// that a task's first start was late. Faults leave both unbounded.
	Interrupted int
	Latest      time.Duration

	// Recovery is the time from kill -9 of a worker to the restart of its task.
	Recovery time.Duration

	// Warm and Final are those of a worker that is never restarted: after the
	// first round of faults, and at the end.
	Warm, Final Health

	// Violations each describe one, with the history of its ID.
	Violations []string

	latestHistory string
}

// Repeats sums up those that one kind of fault caused.
type Repeats struct {
	Fault string

	// Each of the Times that the fault happened has a bound of its own, and
	// Exceeded counts those that went over it. Repeated and Bound are totals.
	Times, Exceeded, Repeated, Bound int
}

// Series sums up the recurring tasks, which are no part of Report.Tasks.
type Series struct {
	Count, Occurrences int

	// Repeated is their part of Report.Repeated.
	Repeated int

	// Each of these counts series, and the contract allows none.
	Ended      int // it did not run again once the faults had healed
	Forked     int // it then ran an occurrence twice, or more than one in a period
	OffGrid    int // an occurrence was due at a time that the rule does not give
	Overlapped int // with no fault, an occurrence did not wait for the end of the last
}

// Excused counts the tasks that would be violations, were it not for a call that
// promised nothing.
type Excused struct {
	// These did not run to their end.
	Unacknowledged   int // no Schedule of the last version was answered
	Overtaken        int // an older version with no answer landed last, and ran
	CancelUnanswered int // a Cancel had no answer
	CancelledRunning int // a Cancel answered ErrRunning

	// These started after a Cancel or a replacement.
	StoredLate int // it should have won, but an earlier Schedule had no answer
	CancelLate int // it came after the due time, or did not return nil
}

// Health is a worker's use of memory.
type Health struct {
	HeapBytes, Goroutines int
}

func (r Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d: %d tasks, %d faults; %d early, %d lost, %d ran after a cancel, %d repeated (%d resent), %d interrupted, at most %v late; excused %+v; recovery %v; heap %d to %d KiB, goroutines %d to %d",
		r.Seed, r.Tasks, r.Faults, r.Early, r.Lost, r.RanAfterCancel, r.Repeated, r.Resent, r.Interrupted, r.Latest.Round(time.Millisecond),
		r.Excused, r.Recovery.Round(10*time.Millisecond),
		r.Warm.HeapBytes>>10, r.Final.HeapBytes>>10, r.Warm.Goroutines, r.Final.Goroutines)
	if s := r.Series; s.Count > 0 {
		fmt.Fprintf(&text, "\n\t%d series: %d occurrences, %d repeated; %d ended, %d forked, %d off their grid, %d overlapped",
			s.Count, s.Occurrences, s.Repeated, s.Ended, s.Forked, s.OffGrid, s.Overlapped)
	}
	for _, f := range r.ByFault {
		fmt.Fprintf(&text, "\n\t%s: %d repeated of %d allowed; over its bound %d of %d times", f.Fault, f.Repeated, f.Bound, f.Exceeded, f.Times)
	}
	if r.latestHistory != "" {
		text.WriteString("\n" + r.latestHistory)
	}
	return text.String()
}

// Err describes the first violations, or is nil if there are none.
func (r Report) Err() error {
	if len(r.Violations) == 0 {
		return nil
	}
	return fmt.Errorf("%v\n%s", r, strings.Join(r.Violations[:min(5, len(r.Violations))], "\n"))
}
