// Package outage paces and logs the calls that a worker repeats while its server is
// failing. The engine and every backend use it, so that all outages read alike.
package outage

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/retry"
)

const (
	// The gap between reminders of an outage doubles from one of these to the other,
	// so that a long outage neither floods the log nor drops out of it.
	minReminderGap, maxReminderGap = 30 * time.Second, 15 * time.Minute
	// healthyAfter is longer than a pause and a call that times out. A failure that
	// comes after so long a gap begins a new outage.
	healthyAfter = 3 * retry.CallTimeout
)

// A Tracker follows the failures of one activity, such as fetching from a queue. It is
// safe for concurrent use, so goroutines that fail together can log one outage.
type Tracker struct {
	// Logger has the attributes that name the activity. It is nil where the failures
	// are logged elsewhere, and the tracker only paces them.
	Logger *slog.Logger
	// Message says what the failure costs, where that is more than a delay.
	Message string
	// Pace is retry.Outage, unless it is set.
	Pace retry.Backoff

	retrying atomic.Int64 // calls of Retry that have failed, and not yet returned

	mu       sync.Mutex
	failures int
	began    time.Time
	lastTry  time.Time
	remindAt time.Time
	refused  bool // the server has refused a call in this outage
}

// Note counts a failure, and returns how many the outage has had. It logs the first,
// the first that is a refusal, and reminders. A failure after ctx has ended is none.
func (t *Tracker) Note(ctx context.Context, err error) (failures int) {
	if ctx.Err() != nil {
		return 0
	}
	t.tellWatcher(ctx, err)
	refusal := errors.Is(err, backend.ErrInvalid)
	failures, isNews := t.count(time.Now(), refusal)
	if !isNews || t.Logger == nil {
		return failures
	}
	level, message := slog.LevelWarn, "tarry: backend call failed; retrying"
	if refusal {
		level, message = slog.LevelError, "tarry: the backend refuses a call, and will until the cause is mended"
	}
	t.Logger.Log(ctx, level, cmp.Or(t.Message, message), "failures", failures, "error", err)
	return failures
}

func (t *Tracker) count(now time.Time, refusal bool) (failures int, isNews bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failures == 0 || now.Sub(t.lastTry) > healthyAfter {
		t.failures, t.began, t.remindAt, t.refused = 0, now, now, false
	}
	t.failures++
	t.lastTry = now
	isNews = !now.Before(t.remindAt) || refusal && !t.refused
	if isNews {
		t.remindAt = now.Add(min(max(minReminderGap, now.Sub(t.began)), maxReminderGap))
		t.refused = t.refused || refusal
	}
	return t.failures, isNews
}

// Pause notes a failure, and waits until it is time to try again or ctx ends.
func (t *Tracker) Pause(ctx context.Context, err error) { t.wait(ctx, t.Note(ctx, err)) }

func (t *Tracker) wait(ctx context.Context, failures int) {
	_ = cmp.Or(t.Pace, retry.Outage).Wait(ctx, failures) // the caller checks ctx
}

// End is called after a success. It logs a recovery if there were failures.
func (t *Tracker) End() {
	t.mu.Lock()
	failures := t.failures
	t.failures = 0
	t.mu.Unlock()
	if failures > 0 && t.Logger != nil {
		t.Logger.Info("tarry: backend recovered", "failures", failures)
	}
}

// Observe is for a loop with a period of its own. It notes a failure, or ends the
// outage if err is nil.
func (t *Tracker) Observe(ctx context.Context, err error) {
	if err != nil {
		t.Note(ctx, err)
	} else {
		t.End()
	}
}

// Retry calls work until it returns nil or ctx ends. work may be one call to a server,
// or a subscription that returns only when it breaks.
//
// Concurrent calls may go to different servers. So each backs off by its own count,
// and the outage ends only when the last of those that failed has got through.
func (t *Tracker) Retry(ctx context.Context, work func() error) {
	failures := 0
	for ctx.Err() == nil {
		began := time.Now()
		err := work()
		if err == nil {
			break
		}
		if failures == 0 {
			t.retrying.Add(1)
		}
		failures++
		if time.Since(began) > healthyAfter {
			failures = 1
		}
		t.Note(ctx, err)
		t.wait(ctx, failures)
	}
	if failures > 0 && t.retrying.Add(-1) == 0 && ctx.Err() == nil {
		t.End()
	}
}

// Each is Retry for a batch. It calls send with the items that have not yet succeeded.
// send returns an error for each, or nil.
func Each[T any](ctx context.Context, t *Tracker, items []T, send func([]T) []error) {
	t.Retry(ctx, func() error {
		errs := send(items)
		var failed []T
		for i, err := range errs {
			if err != nil {
				failed = append(failed, items[i])
			}
		}
		items = failed
		return cmp.Or(errs...)
	})
}
