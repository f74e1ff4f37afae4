package faults

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tarry-go/tarry"
)

// A judge holds a history against the contract.
type judge struct {
	has         tarry.Capabilities
	lease       time.Duration
	incidents   []*incident   // in order, and at least one
	quiet       bool          // there were only deploys
	maxLateness time.Duration // or 0 for any
}

func (j judge) fill(report *Report, h *history) {
	h.mu.Lock()
	defer h.mu.Unlock()
	counts := map[verdict]*int{
		lost:             &report.Lost,
		ranAfterCancel:   &report.RanAfterCancel,
		unacknowledged:   &report.Excused.Unacknowledged,
		overtaken:        &report.Excused.Overtaken,
		cancelUnanswered: &report.Excused.CancelUnanswered,
		cancelledRunning: &report.Excused.CancelledRunning,
		storedLate:       &report.Excused.StoredLate,
		cancelLate:       &report.Excused.CancelLate,
	}
	violations := map[verdict]string{lost: "was lost", ranAfterCancel: "ran after it was cancelled or replaced"}
	var starts []event
	var unexplained []repeat
	for _, id := range slices.Sorted(maps.Keys(h.events)) {
		events := h.events[id]
		slices.SortStableFunc(events, byTime)
		report.Tasks++
		if ranEarly(events) {
			report.Early++
			report.Violations = append(report.Violations, describe(events, "started early"))
		}
		for _, v := range []verdict{judgeLoss(events), judgeCancel(events, j.has)} {
			if v != kept {
				*counts[v]++
			}
			if what, ok := violations[v]; ok {
				report.Violations = append(report.Violations, describe(events, what))
			}
		}
		if n := count(events, interrupted); n > 0 {
			report.Interrupted += n
			if j.quiet {
				report.Violations = append(report.Violations, describe(events, "was interrupted by a deploy"))
			}
		}
		late := lateness(events)
		if late > report.Latest {
			report.Latest, report.latestHistory = late, describe(events, "was the latest to start")
		}
		if j.maxLateness > 0 && late > j.maxLateness {
			report.Violations = append(report.Violations, describe(events, fmt.Sprint("started ", late, " late")))
		}
		repeats, resent := repeatsOf(events)
		report.Repeated += len(repeats) + resent
		report.Resent += resent
		unexplained = append(unexplained, repeats...)
		starts = append(starts, startsIn(events)...)
	}
	for _, id := range slices.Sorted(maps.Keys(h.series)) {
		events := h.series[id]
		slices.SortStableFunc(events, byTime)
		unexplained = append(unexplained, j.fillSeries(report, events)...)
		starts = append(starts, startsIn(events)...)
	}

	bounds := map[*incident]int{}
	for _, in := range j.incidents {
		bounds[in] = in.bound(starts, j.lease)
	}
	blamed := blame(j.incidents, bounds, unexplained, !j.has.ExactCancel)
	for _, in := range j.incidents {
		caused, bound := blamed[in], bounds[in]
		sum := report.repeatsOf(in.name)
		sum.Times++
		sum.Repeated += len(caused)
		sum.Bound += bound
		if len(caused) <= bound {
			continue
		}
		sum.Exceeded++
		events := h.events[caused[0].ID]
		if caused[0].isOfSeries() {
			events = around(h.series[caused[0].ID], caused[0])
		}
		report.Violations = append(report.Violations, describe(events, fmt.Sprintf(
			"is one of %d repeats after %s, from %s to %s, which allows %d",
			len(caused), in.name, in.began.Format(clock), in.mended.Format(clock), bound)))
	}
}

// fillSeries judges the events of one series, and returns the repeats that only a fault
// can explain.
func (j judge) fillSeries(report *Report, events []event) []repeat {
	s := seriesOf(events)
	repeats := s.repeats()
	report.Series.Count++
	report.Series.Occurrences += len(s.occurrences)
	report.Series.Repeated += len(repeats)
	report.Repeated += len(repeats)
	report.Interrupted += count(events, interrupted)
	for _, rule := range []struct {
		what   string
		breach func() (event, bool)
		count  *int
	}{
		{"started early", s.early, &report.Early},
		{"lost an occurrence", s.unfinished, &report.Lost},
		{"ended", s.ended, &report.Series.Ended},
		{"forked", s.forked, &report.Series.Forked},
		{"left its grid", s.offGrid, &report.Series.OffGrid},
		{"overlapped with no fault", func() (event, bool) { return s.overlapped(j.incidents) }, &report.Series.Overlapped},
	} {
		if e, broken := rule.breach(); broken {
			*rule.count++
			report.Violations = append(report.Violations, describe(around(events, e), rule.what))
		}
	}
	if e, found := s.first(func(e event) bool { return e.Kind == interrupted }); found && j.quiet {
		report.Violations = append(report.Violations, describe(around(events, e), "was interrupted by a deploy"))
	}
	return repeats
}

func byTime(a, b event) int { return a.Time.Compare(b.Time) }

// around returns the part of a series' long history that bears on one event.
func around(events []event, e event) []event {
	i, _ := slices.BinarySearchFunc(events, e, byTime)
	return slices.Concat(events[:1], events[max(1, i-12):min(len(events), i+6)])
}

func (r *Report) repeatsOf(fault string) *Repeats {
	i := slices.IndexFunc(r.ByFault, func(f Repeats) bool { return f.Fault == fault })
	if i < 0 {
		i, r.ByFault = len(r.ByFault), append(r.ByFault, Repeats{Fault: fault})
	}
	return &r.ByFault[i]
}

func describe(events []event, what string) string {
	lines := []string{fmt.Sprintf("%q %s:", events[0].ID, what)}
	for _, e := range events {
		lines = append(lines, e.String())
	}
	return strings.Join(lines, "\n\t")
}
