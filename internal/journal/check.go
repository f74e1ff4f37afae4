package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// markWait is how long after its Schedule began a task waits for its mark.
	markWait = 5 * time.Second
	// checkWait bounds a check that only saves work, since the task is checked again
	// before it starts.
	checkWait = 3 * time.Second
	// failureWait is shorter, as other outcomes wait behind it, even at a shutdown.
	failureWait = time.Second
	// clockSlack is how much older than its journal a task may seem, with no warning.
	clockSlack = time.Second
)

// markPace paces the reads for a mark that is on its way.
var markPace = retry.Backoff{First: time.Millisecond, Limit: 100 * time.Millisecond}

// Check finds out which tasks are superseded by marks from before a time, and stamps the
// others as checked. Some stamps may be nil. After an error none has changed.
func (r *Reader) Check(ctx context.Context, stamps []*Stamp, before time.Time) error {
	stamps = slices.DeleteFunc(slices.Clone(stamps), func(s *Stamp) bool { return s == nil || s.superseded })
	if len(stamps) == 0 {
		return nil
	}
	since := slices.MinFunc(stamps, func(a, b *Stamp) int { return a.stored.Since.Compare(b.stored.Since) }).stored.Since
	r.mu.Lock()
	defer r.mu.Unlock()
	err := r.await(ctx, since, before)
	if err == nil && slices.ContainsFunc(stamps, r.isAhead) { // another worker may just have read further
		err = r.await(ctx, since, time.Now())
	}
	if err != nil {
		return err
	}
	for _, s := range stamps {
		doubtful, was := r.isAhead(s) || r.isOlderThanJournal(s), s.stored.State
		r.index.judge(s, r.began)
		if doubtful || s.stored.State == codec.Missing && was != codec.Missing {
			r.warn()
		}
	}
	return nil
}

// isAhead reports whether a task was checked through entries that the index does not have.
func (r *Reader) isAhead(s *Stamp) bool {
	return s.stored.Log == r.index.log && s.stored.Through > r.index.next
}

func (r *Reader) isOlderThanJournal(s *Stamp) bool {
	born := r.index.born
	if r.index.next == 0 {
		born = r.began
	}
	return born.Sub(s.stored.Since) > clockSlack || r.began.Sub(s.stored.Since) > r.Retention
}

// CheckHops is Check for tasks that are about to be sent on. It does not hold them up for long.
// It gives a void mark to any that has lost its own, so that later writes reach it.
func (r *Reader) CheckHops(ctx context.Context, stamps []*Stamp) {
	ctx, cancel := context.WithTimeout(ctx, checkWait)
	defer cancel()
	if r.Check(ctx, stamps, time.Time{}) != nil {
		return // they go on as they are
	}
	r.markSeen(ctx, stamps)
	var missing []codec.Mark
	for _, s := range stamps {
		if s != nil && s.stored.State == codec.Missing {
			missing = append(missing, s.mark())
		}
	}
	if len(missing) > 0 {
		_ = r.writerOf(r.queue).appendVoids(ctx, missing) // or else the next hop will
	}
}

// CheckFailures returns the outcomes to record. A retry or a death of a task that has been
// superseded becomes Done, and is reported as stale. A release is checked now and then,
// so that a task which waits out a pause does not outlive the marks that concern it.
func (r *Reader) CheckFailures(ctx context.Context, outcomes []backend.Outcome, stampOfClaim func(token uint64) *Stamp) []backend.Outcome {
	stamps := make([]*Stamp, len(outcomes))
	for i, o := range outcomes {
		switch o.Action {
		case backend.Retry, backend.Dead:
			stamps[i] = stampOfClaim(o.Token)
		case backend.Release:
			if s := stampOfClaim(o.Token); s != nil && time.Since(s.stored.Since) > r.margin()/2 {
				stamps[i] = s
			}
		}
	}
	if !slices.ContainsFunc(stamps, func(s *Stamp) bool { return s != nil }) {
		return outcomes
	}
	ctx, cancel := context.WithTimeout(ctx, failureWait)
	defer cancel()
	_ = r.Check(ctx, stamps, time.Now()) // in doubt, a failure is recorded
	r.markSeen(ctx, stamps)
	outcomes = slices.Clone(outcomes)
	for i, s := range stamps {
		if s.IsSuperseded() {
			outcomes[i].Action = backend.Done
			outcomes[i].ReportStale()
		}
	}
	return outcomes
}

// Guard returns a claim that starts only if no mark from before its due time supersedes it.
func (r *Reader) Guard(c backend.Claim, s *Stamp) backend.Claim {
	if s == nil {
		return c
	}
	stamp, cutoff := *s, c.At.Add(-r.Lead)
	c.Verify = func(ctx context.Context) (bool, error) { return r.verify(ctx, &stamp, cutoff) }
	r.readAt(cutoff, stamp.stored.Since)
	if s.isSeries() {
		c.Refresh = func(_ context.Context, r backend.Record) (backend.Record, error) { return stamp.Refreshed(r), nil }
		if time.Now().Before(cutoff) {
			go r.markSeenEarly(stamp, cutoff)
		}
	}
	return c
}

// readAt has the reader begin now, if it must, and with a Lead read to the end at a time.
func (r *Reader) readAt(at, since time.Time) {
	if wait := time.Until(at); r.Lead > 0 && wait > 0 {
		time.AfterFunc(wait, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if now := time.Now(); r.began.Before(at) {
				r.want(now)
			}
		})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keepFrom(since.Add(-r.margin()), time.Now())
	r.want(time.Time{})
}

// verify sees to it that a task's mark is in the journal before its handler starts. If the
// handler scheduled the ID again, a mark that came after that would drop the new task.
func (r *Reader) verify(ctx context.Context, s *Stamp, cutoff time.Time) (stands bool, err error) {
	began := time.Now()
	if cutoff.After(began) {
		cutoff = began
	}
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	stamps := []*Stamp{s}
	err = r.Check(ctx, stamps, cutoff)
	for reads := 1; err == nil && s.stored.State == codec.Awaited && time.Since(began) < markWait; reads++ {
		if reads > 1 {
			_ = markPace.Wait(ctx, reads-1) // Check sees to ctx
		}
		err = r.Check(ctx, stamps, time.Now())
	}
	if err == nil && s.lacksMark() {
		switch err = submit(ctx, r.writerOf(r.queue).voids, s.mark()); {
		case errors.Is(err, backend.ErrInvalid):
			return true, nil // the journal takes no marks, so none will come
		case err == nil && s.isSeries(): // it now has a rank, and may be one declaration too many
			err = r.Check(ctx, stamps, time.Now())
		}
	}
	if err == nil && r.markSeen(ctx, stamps) {
		err = r.Check(ctx, stamps, time.Now())
	}
	return !s.superseded, err
}
