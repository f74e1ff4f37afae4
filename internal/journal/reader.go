package journal

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/tarry-go/tarry/backend"
	"github.com/tarry-go/tarry/internal/outage"
	"github.com/tarry-go/tarry/internal/wake"
)

// A task that is overdue is owed no new read. It waits for one all the same if the last is
// stale, so that a Cancel reaches a backlog too. Reading again well before that spares a
// busy worker the wait.
const staleAfter, refreshAfter = 250 * time.Millisecond, 100 * time.Millisecond

// A Reader follows one queue's journal for one worker. It begins when a task first needs
// it, so a queue with no journal pays nothing. It is safe for concurrent use.
type Reader struct {
	*Journal
	queue  string
	logger *slog.Logger

	life    context.Context
	end     context.CancelFunc
	running sync.WaitGroup
	wake    wake.Signal
	cursor  Cursor // only run uses it

	mu       sync.Mutex
	started  bool
	index    *index        // nil if it must be read anew
	changed  chan struct{} // closed, and replaced, after each read to the end and each fault
	fault    error         // of the last read
	warnedAt time.Time

	// The last read to the end of index began and ended at these times. They are zero if
	// there has been none.
	began, ended time.Time
	// A read to the end is wanted that begins after this.
	wantedAfter time.Time
	// A task has lately needed the marks from oldest on. They are kept until oldestUntil.
	oldest, oldestUntil time.Time
}

// NewReader returns a reader that has not begun.
func (j *Journal) NewReader(queue string) *Reader {
	r := &Reader{Journal: j, queue: queue, logger: j.Logger.With("queue", queue), wake: wake.NewSignal(), changed: make(chan struct{})}
	r.life, r.end = context.WithCancel(j.life)
	return r
}

// Close stops the reader, and frees its marks.
func (r *Reader) Close() {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.running.Wait()
}

// Load reads a horizon of marks, so that a new worker takes no task which would wait for
// that. It gives up at a fault, and returns only a refusal.
func (r *Reader) Load(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.want(time.Now())
	if err := r.waitForChange(ctx); err != nil || errors.Is(r.fault, backend.ErrInvalid) {
		return errors.Join(err, r.fault)
	}
	return nil
}

// await waits until the index has the marks since one time, and was read to its end after
// another. The caller holds r.mu.
func (r *Reader) await(ctx context.Context, since, after time.Time) error {
	now := time.Now()
	from := since.Add(-r.margin()).Round(0)
	r.keepFrom(from, now)
	for r.index == nil || r.index.from.After(from) || r.began.Before(after) || now.Sub(r.ended) > staleAfter {
		r.want(now)
		if err := r.waitForChange(ctx); err != nil {
			return err
		}
	}
	if now.Sub(r.ended) > refreshAfter {
		r.want(r.ended)
	}
	return nil
}

// keepFrom is for a task that needs older marks than a worker keeps anyway, as after an
// outage. Others that were held up with it may be a horizon older still. The caller holds r.mu.
func (r *Reader) keepFrom(from, now time.Time) {
	if !from.Before(r.usualStart(now)) {
		return
	}
	if r.oldest.IsZero() || from.Before(r.oldest) {
		r.oldest = from.Add(-r.Horizon)
	}
	r.oldestUntil = now.Add(r.Horizon + r.margin())
}

// usualStart allows for a task that comes out of its longest hop a margin late.
func (r *Reader) usualStart(now time.Time) time.Time {
	return now.Add(-r.Horizon - 2*r.margin()).Round(0)
}

// want asks for a read to the end that begins after a time. The caller holds r.mu.
func (r *Reader) want(after time.Time) {
	if after.After(r.wantedAfter) {
		r.wantedAfter = after
		r.wake.Send()
	}
	if !r.started && r.life.Err() == nil {
		r.started = true
		r.running.Go(r.run)
	}
}

// waitForChange lets go of r.mu meanwhile.
func (r *Reader) waitForChange(ctx context.Context) error {
	changed := r.changed
	r.mu.Unlock()
	defer r.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-r.life.Done():
		return backend.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *Reader) run() {
	failures := outage.Tracker{Logger: r.logger, Message: "tarry: cannot read the journal; its tasks wait for it", Pace: appendPace}
	for r.life.Err() == nil {
		failures.Retry(r.life, r.read)
	}
	r.mu.Lock()
	r.index = nil
	r.mu.Unlock()
	if r.cursor != nil {
		r.cursor.Close()
	}
}

// read reads to the end if that is wanted, and otherwise follows the journal until it is.
func (r *Reader) read() error {
	began := time.Now()
	rewindTo, toEnd := r.plan(began)
	if !rewindTo.IsZero() {
		if r.cursor != nil {
			r.cursor.Close()
		}
		r.cursor = r.Log.Open(r.queue, rewindTo)
	}
	var err error
	if toEnd {
		err = r.cursor.ReadToEnd(r.life, r.add)
	} else if err = r.cursor.Follow(r.life, r.wake, r.add); err == nil {
		return nil
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		r.began, r.ended = began, time.Now()
	case errors.Is(err, ErrBroken):
		r.warn()
		r.index = nil
		return nil
	}
	r.fault = err
	close(r.changed)
	r.changed = make(chan struct{})
	return err
}

// plan forgets old marks, or begins a new index if older ones are needed.
func (r *Reader) plan(now time.Time) (rewindTo time.Time, toEnd bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.After(r.oldestUntil) {
		r.oldest = time.Time{}
	}
	start := r.usualStart(now)
	if !r.oldest.IsZero() {
		start = r.oldest
	}
	if r.index == nil || r.index.from.After(start) {
		r.index, r.began, r.ended = &index{from: start, span: r.Horizon / 8}, time.Time{}, time.Time{}
		return start, true
	}
	r.index.forget(start)
	return time.Time{}, r.began.Before(r.wantedAfter)
}

func (r *Reader) add(e Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index.add(e, time.Now().Round(0))
}

// warn logs at most once a minute. The caller holds r.mu.
func (r *Reader) warn() {
	if time.Since(r.warnedAt) > time.Minute {
		r.warnedAt = time.Now()
		r.logger.Warn("tarry: marks are missing from the journal, so tasks may run although they were cancelled or replaced; " +
			"it was deleted or truncated, or a Schedule did not finish")
	}
}
