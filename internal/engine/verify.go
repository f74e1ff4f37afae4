package engine

import (
	"math"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// heldAgain is verify's verdict on a job that has gone back to wait at the gate.
const heldAgain backend.Action = math.MaxUint8

func needsVerifying(c backend.Claim) bool { return c.Verify != nil || c.Refresh != nil }

// verify asks the driver whether a job still stands and what it now holds, if its claim
// calls for that. It returns the action that takes the place of an attempt, or zero.
func (w *worker) verify(j *job) (verdict backend.Action) {
	if !needsVerifying(j.claim) {
		return 0
	}
	record, stands, err := w.ask(j.claim)
	if err != nil {
		w.health.Failed(w.taking, err, false)
	}
	defer func() {
		if verdict == heldAgain {
			w.dispatch()
			w.handlers.Done()
		}
	}()
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	w.expireIfDue(j, now)
	switch {
	case err != nil || j.isLost() || j.settling || w.gate.paused:
		return backend.Release
	case !stands:
		w.gate.slots.add(j.slot)
		return backend.Done
	}
	j.claim.Record, j.verifying = record, false
	if w.gate.slots.isMissed(j.slot, now) { // or all that waited here would start together
		w.stopRunning(j)
		j.claim.Verify, j.claim.Refresh, j.cancel, j.started = nil, nil, nil, time.Time{}
		w.holdJob(j)
		return heldAgain
	}
	j.started = now
	w.watchOverruns(w.overrunLimit())
	return 0
}

func (w *worker) ask(c backend.Claim) (_ backend.Record, stands bool, err error) {
	if c.Verify != nil {
		if stands, err = c.Verify(w.taking); err != nil || !stands {
			return c.Record, false, err
		}
	}
	if c.Refresh != nil {
		c.Record, err = c.Refresh(w.taking, c.Record)
	}
	return c.Record, true, err
}
