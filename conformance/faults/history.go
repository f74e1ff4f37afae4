package faults

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tarry-go/tarry"
)

const clock = "15:04:05.000000"

// A kind is what an event is.
type kind string

const (
	scheduled   kind = "Schedule"
	cancelled   kind = "Cancel"
	started     kind = "start"
	ended       kind = "end"          // the handler succeeded
	interrupted kind = "interruption" // its context was cancelled

	declared kind = "declaration" // a series was first scheduled
	steadied kind = "steadiness"  // its faults have healed, and it has had time to settle
)

// An event is a call that has returned, or a step of a handler. The calls for one
// ID never overlap. Each Schedule of an ID has a higher version.
type event struct {
	Kind    kind
	ID      string
	Version int
	Called  time.Time // when a Schedule began
	Time    time.Time
	Due     time.Time
	Attempt int
	Worker  int
	Retried bool // the handler fails its first attempt

	Occurrence time.Time // the FirstAt of a handler's step, in a series

	err error
}

func (e event) isOfSeries() bool {
	return e.Kind == declared || e.Kind == steadied || !e.Occurrence.IsZero()
}

func (e event) String() string {
	switch {
	case e.Kind == declared:
		return fmt.Sprintf("%s %s, first due %s", e.Time.Format(clock), e.Kind, e.Due.Format(clock))
	case e.Kind == steadied:
		return fmt.Sprintf("%s %s", e.Time.Format(clock), e.Kind)
	case e.isOfSeries():
		return fmt.Sprintf("%s %s of %s, attempt %d in process %d", e.Time.Format(clock), e.Kind, e.Occurrence.Local().Format(clock), e.Attempt, e.Worker)
	}
	text := fmt.Sprintf("%s %s v%d due %s", e.Time.Format(clock), e.Kind, e.Version, e.Due.Format(clock))
	if e.Kind != scheduled && e.Kind != cancelled {
		return fmt.Sprintf("%s, attempt %d in process %d", text, e.Attempt, e.Worker)
	}
	return fmt.Sprintf("%s returned %v", text, e.err)
}

// isUnknown reports whether the call may take effect at any later time.
func (e event) isUnknown() bool {
	return e.err != nil && !errors.Is(e.err, tarry.ErrNotFound) && !errors.Is(e.err, tarry.ErrRunning)
}

type history struct {
	mu       sync.Mutex
	events   map[string][]event
	series   map[string][]event // apart, since they never end and so are no sign of progress
	endCount int
	failures int
}

func newHistory() *history {
	return &history{events: map[string][]event{}, series: map[string][]event{}}
}

func (h *history) add(e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if e.isOfSeries() {
		h.series[e.ID] = append(h.series[e.ID], e)
		return
	}
	h.events[e.ID] = append(h.events[e.ID], e)
	if e.Kind == ended {
		h.endCount++
	} else if e.isUnknown() {
		h.failures++
	}
}

func (h *history) ends() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.endCount
}

func (h *history) tasks() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.events)
}

func (h *history) failedCalls() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failures
}

func (h *history) starts(id string) []event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return startsIn(h.events[id])
}

func startsIn(events []event) []event {
	return slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.Kind != started })
}

// settled returns a function that reports whether every task that must run has.
func (h *history) settled() func() bool {
	h.mu.Lock()
	ids := slices.Collect(maps.Keys(h.events))
	h.mu.Unlock()
	return func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		ids = slices.DeleteFunc(ids, func(id string) bool { return judgeLoss(h.events[id]) != lost })
		return len(ids) == 0
	}
}

// wentOn returns a function that reports whether each series has finished an occurrence
// that was due after a time.
func (h *history) wentOn(series []tarry.Task, after time.Time) func() bool {
	return func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		for len(series) > 0 && finishedOneDueAfter(h.series[series[0].ID], after) {
			series = series[1:]
		}
		return len(series) == 0
	}
}
