package engine

import (
	"context"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

type settlement struct {
	job     *job
	outcome backend.Outcome
}

// settle queues a job's outcome, unless it has one. The caller holds w.mu.
func (w *worker) settle(j *job, outcome backend.Outcome) {
	if !j.settling {
		j.settling = true
		w.outcomes.Add(settlement{j, outcome})
	}
}

func (w *worker) release(j *job) {
	w.settle(j, backend.Outcome{Claim: j.claim, Action: backend.Release})
}

// record gives outcomes to the backend, again and again until it has them all
// or ctx ends.
func (w *worker) record(ctx context.Context, items []settlement) {
	trouble := outage{logger: w.logger, doing: "settling"}
	for ctx.Err() == nil {
		var failed []settlement
		var cause error
		errs := w.send(ctx, items)
		w.mu.Lock()
		for i, item := range items {
			if errs[i] != nil {
				failed, cause = append(failed, item), errs[i]
			} else {
				delete(w.jobs, item.job)
			}
		}
		w.mu.Unlock()
		w.signalRoom()
		if items = failed; len(items) == 0 {
			trouble.end()
			return
		}
		trouble.pause(ctx, cause)
	}
	w.logger.Warn("tarry: stopped with outcomes unrecorded; those tasks will run again", "tasks", len(items))
}

func (w *worker) send(ctx context.Context, items []settlement) []error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	outcomes := make([]backend.Outcome, len(items))
	for i, item := range items {
		outcomes[i] = item.outcome
	}
	return perItem(len(items), w.consumer.Settle(ctx, outcomes))
}
