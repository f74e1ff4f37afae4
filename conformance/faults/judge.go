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
		slices.SortStableFunc(events, func(a, b event) int { return a.Time.Compare(b.Time) })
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

	bounds := map[*incident]int{}
	for _, in := range j.incidents {
		bounds[in] = in.bound(starts, j.lease)
	}
	blamed := blame(j.incidents, bounds, unexplained, !j.has.ExactCancel)
	for _, in := range j.incidents {
		ids, bound := blamed[in], bounds[in]
		sum := report.repeatsOf(in.name)
		sum.Times++
		sum.Repeated += len(ids)
		sum.Bound += bound
		if len(ids) <= bound {
			continue
		}
		sum.Exceeded++
		report.Violations = append(report.Violations, describe(h.events[ids[0]], fmt.Sprintf(
			"is one of %d repeats after %s, from %s to %s, which allows %d",
			len(ids), in.name, in.began.Format(clock), in.mended.Format(clock), bound)))
	}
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
