package overlap

import (
	"context"
	"sort"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend/alarm"
)

// A Plan holds the next few due times of a store's queue, and sets a consumer's alarm by
// them. So a claim need not wait for the answer to the one before. It is safe for concurrent use.
type Plan struct {
	alarm *alarm.Alarm

	mu       sync.Mutex
	pace     Pace
	asked    time.Time   // the DueBy of the last call that began
	nextAt   time.Time   // before which no call should overlap that one
	upcoming []time.Time // after asked, ascending
	backlog  bool        // the last call that ended may have left due tasks
}

// NewPlan returns a plan that sets a.
func NewPlan(a *alarm.Alarm) *Plan { return &Plan{alarm: a} }

// Begin returns a call for what is due now. End must follow.
func (p *Plan) Begin(ctx context.Context, limit int) Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.alarm.Wait(ctx, time.Now()) // if it has rung again, this call serves that too
	now := time.Now()
	p.asked = now.Round(0)
	call, due := Call{Limit: limit, DueBy: p.asked, began: now}, p.dropAsked()
	if len(due) > 0 && !p.backlog {
		call.Planned = due[0]
	}
	share := max(len(due), (limit+1)/2) // the rest is for the next
	var next time.Time
	if len(p.upcoming) > 0 && !p.backlog && share < limit {
		next = p.upcoming[0]
	}
	p.nextAt, call.Overlaps = p.pace.Begin(p.asked, next)
	if call.Overlaps {
		call.Limit = share
		p.setAlarm()
	}
	return call
}

// End notes how a call ended. more says that it may have left due tasks.
func (p *Plan) End(call Call, more bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pace.End(time.Since(call.began), err)
	p.backlog = more || err != nil
	if p.backlog {
		p.alarm.Set(time.Now().Round(0))
	} else {
		p.setAlarm()
	}
}

// Learn takes the earliest due times that the store has found, in order. It leaves those
// that a call has asked for already to the End of that call.
func (p *Plan) Learn(dues []time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.upcoming = dues
	p.dropAsked()
	p.setAlarm()
}

// Within is how many of the due times that are known and not yet asked for come by a time.
func (p *Plan) Within(t time.Time) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dueBy(t)
}

// Asked returns the DueBy of the last call that began, and whether any has yet to end.
func (p *Plan) Asked() (dueBy time.Time, inFlight bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asked, p.pace.inFlight > 0
}

func (p *Plan) setAlarm() {
	if len(p.upcoming) == 0 {
		return
	}
	at := p.upcoming[0]
	if p.pace.inFlight > 0 && at.Before(p.nextAt) {
		at = p.nextAt
	}
	p.alarm.Set(at)
}

func (p *Plan) dropAsked() (dropped []time.Time) {
	n := p.dueBy(p.asked)
	dropped, p.upcoming = p.upcoming[:n], p.upcoming[n:]
	return dropped
}

func (p *Plan) dueBy(t time.Time) int {
	return sort.Search(len(p.upcoming), func(i int) bool { return p.upcoming[i].After(t) })
}
