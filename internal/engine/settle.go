package engine

import (
	"context"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/limits"
	"github.com/tarry-go/tarry/internal/retry"
)

// A settlement is an outcome on its way to the backend.
type settlement struct {
	job     *job
	outcome backend.Outcome
	// dropped, if not nil, is told after the backend's first answer whether the
	// claim was stale.
	dropped chan<- bool
	// failed says that an earlier try may have taken effect, which would make
	// this one look stale.
	failed bool
}

// settle queues a job's outcome, unless it has one. The caller holds w.mu.
func (w *worker) settle(s settlement) (queued bool) {
	if s.job.settling {
		return false
	}
	s.job.settling = true
	if s.dropped != nil {
		w.reports.Add(1)
	}
	w.outcomes.Add(s)
	return true
}

func (w *worker) release(j *job) {
	w.settle(settlement{job: j, outcome: backend.Outcome{Claim: j.claim, Action: backend.Release}})
}

// record makes the first try at some outcomes. Those that fail are left to
// another goroutine, so that they hold up none that follow.
func (w *worker) record(ctx context.Context, items []settlement) {
	left, err := w.try(ctx, items)
	if len(left) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unrecorded = append(w.unrecorded, left...)
	if !w.retrying {
		w.retrying = true
		size := batchSize{}
		size.adjust(len(items), err)
		w.retries.Go(func() { w.recordAgain(ctx, size) })
	}
}

// recordAgain repeats the unrecorded outcomes until there are none or ctx ends. A
// batch that fails is halved at once, and one that fails alone goes to the back.
func (w *worker) recordAgain(ctx context.Context, size batchSize) {
	failures := w.outageWhile("settling")
	var front, back []settlement
	for lockWaits := 0; ; {
		n := size.get()
		if ctx.Err() != nil {
			n = math.MaxInt
		}
		items := w.nextUnrecorded(front, back, n)
		front, back = nil, nil
		if len(items) == 0 {
			return
		}
		if ctx.Err() != nil {
			w.abandon(items)
			continue
		}
		left, err := w.try(ctx, items)
		size.adjust(len(items), err)
		switch {
		case err != nil && len(items) > 1:
			front = left
		case err != nil:
			back = left
			failures.Pause(ctx, err)
		case len(left) > 0:
			back, lockWaits = left, lockWaits+1
			_ = lockPace.Wait(ctx, lockWaits) // the next turn checks ctx
		default:
			failures.End()
		}
	}
}

// nextUnrecorded puts outcomes back at the front and the back of the line, and
// takes up to n from its front. When it returns none, its caller must stop.
func (w *worker) nextUnrecorded(front, back []settlement, n int) []settlement {
	w.mu.Lock()
	defer w.mu.Unlock()
	line := append(append(front, w.unrecorded...), back...)
	n = min(n, len(line))
	w.unrecorded, w.retrying = line[n:], n > 0
	return line[:n:n]
}

func (w *worker) abandon(items []settlement) {
	w.logger.Warn("tarry: stopped with outcomes unrecorded; those tasks will run again", "tasks", len(items))
	for i := range items {
		items[i].answer(false)
	}
}

// try makes one call, and returns the outcomes that need another. The error is
// that of one which failed, and is nil if they only have locks to wait for.
func (w *worker) try(ctx context.Context, items []settlement) (left []settlement, fault error) {
	stale := make([]atomic.Bool, len(items))
	outcomes := make([]backend.Outcome, len(items))
	for i, item := range items {
		outcomes[i] = item.outcome
		if action := item.outcome.Action; !item.failed && (action == backend.Retry || action == backend.Dead) {
			outcomes[i].OnStale = func() { stale[i].Store(true) }
		}
	}
	ended := make([]*job, 0, len(items))
	for i, err := range w.send(ctx, outcomes) {
		item := items[i]
		switch {
		case isLocked(err):
			left = append(left, item)
		case isRefused(err) && len(items) > 1: // nothing was written, so there is no answer to pass on yet
			left, fault = append(left, item), err
		case err == nil:
			w.reportEnd(&item, stale[i].Load())
			ended = append(ended, item.job)
		case isRefused(err) && escapeReason(&item.outcome.Reason):
			item.markFailed()
			left, fault = append(left, item), err
		case isRefused(err) && w.info.Lease > 0: // a claim with no lease would never come back, and is tried again
			w.logger.Error("tarry: the backend refuses an outcome, so the task will come back when its lease ends", "id", item.outcome.ID, "error", err)
			w.reportEnd(&item, false)
			ended = append(ended, item.job)
		default:
			item.markFailed()
			left, fault = append(left, item), err
		}
	}
	w.forget(ended)
	return left, fault
}

// markFailed readies s for another try, and keeps its attempt waiting no longer.
func (s *settlement) markFailed() {
	s.answer(false)
	s.failed = true
}

// reportEnd is called when an outcome needs no more tries.
func (w *worker) reportEnd(s *settlement, stale bool) {
	if stale {
		w.mu.Lock()
		stale = !s.job.lapsed // or else its task has gone to another worker, and is not dropped
		w.mu.Unlock()
	}
	s.answer(stale)
	if stale && s.outcome.Action == backend.Dead {
		w.logger.Warn("tarry: dead task dropped; it was replaced or cancelled as it ran", "id", s.outcome.ID, "error", s.outcome.Reason)
	}
}

func (w *worker) forget(jobs []*job) {
	defer w.roomMade.Send()
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, j := range jobs {
		delete(w.jobs, j)
	}
}

// answer tells the attempt that waits for it, once, whether its retry was dropped.
func (s *settlement) answer(dropped bool) {
	if s.dropped != nil {
		s.dropped <- dropped
		s.dropped = nil
	}
}

// escapeReason rewrites a refused reason in ASCII, and reports whether that changed it, and
// so is worth another try. The likely cause of a refusal is a character that the database's
// encoding lacks.
func escapeReason(reason *string) bool {
	if !strings.ContainsFunc(*reason, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return false
	}
	quoted := strconv.QuoteToASCII(*reason)
	*reason = limits.Shorten(quoted[1:len(quoted)-1], maxReasonBytes)
	return true
}

func (w *worker) send(ctx context.Context, outcomes []backend.Outcome) []error {
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	return perItem(len(outcomes), w.consumer.Settle(ctx, outcomes))
}
