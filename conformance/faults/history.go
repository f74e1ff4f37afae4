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

	err error
}

func (e event) String() string {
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
	endCount int
	failures int
}

func newHistory() *history { return &history{events: map[string][]event{}} }

func (h *history) add(e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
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
