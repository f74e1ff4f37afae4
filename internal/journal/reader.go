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

// slowLoad is how long a worker's start may wait for the journal before it says so.
const slowLoad = 5 * time.Second

// A Reader follows one queue's journal for one worker. It begins when a task first needs
// it, so a queue with no journal pays nothing. It is safe for concurrent use.
type Reader struct {
	*Journal
	queue     string
	logger    *slog.Logger
	setPaused func(bool)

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

	knowsPause bool // the broker's flag has not changed since it was read
	polling    bool // it is to be read again soon

	needs     needs
	rewinding bool
	rewound   *replay // one that is ready to take the place of cursor and index
}

// NewReader returns a reader that has not begun. ctx is that of Consume, if there is a worker.
func (j *Journal) NewReader(ctx context.Context, queue string) *Reader {
	r := &Reader{Journal: j, queue: queue, logger: j.Logger.With("queue", queue), wake: wake.NewSignal(), changed: make(chan struct{})}
	r.setPaused = backend.PauseOf(ctx)
	r.life, r.end = context.WithCancel(j.life)
	return r
}

// Close stops the reader, and frees its marks.
func (r *Reader) Close() {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.running.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.rewound != nil {
		r.rewound.cursor.Close()
	}
	r.index, r.rewound = nil, nil
}

// Load reads a horizon of marks, so that a new worker takes no task which would wait for
// that. It gives up at a fault, and returns only a refusal.
func (r *Reader) Load(ctx context.Context) error {
	began := time.Now()
	slow := time.AfterFunc(slowLoad, func() { r.logger.Info("tarry: still reading the journal; this worker takes no task until it has") })
	defer func() {
		if !slow.Stop() {
			r.logger.Info("tarry: stopped waiting for the journal", "after", time.Since(began).Round(time.Second))
		}
	}()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.want(began)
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
		r.keepFrom(from, time.Now())
	}
	if now.Sub(r.ended) > refreshAfter {
		r.want(r.ended)
	}
	return nil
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

func (r *Reader) newTracker() *outage.Tracker {
	return &outage.Tracker{Logger: r.logger, Message: "tarry: cannot read the journal; its tasks wait for it", Pace: appendPace}
}

func (r *Reader) run() {
	failures := r.newTracker()
	for r.life.Err() == nil {
		failures.Retry(r.life, r.read)
	}
	if r.cursor != nil {
		r.cursor.Close()
	}
}

// read reads to the end if that is wanted, and otherwise follows the journal until it is.
func (r *Reader) read() error {
	began := time.Now()
	cursor, toEnd := r.plan(began)
	if cursor != r.cursor && r.cursor != nil {
		r.cursor.Close()
	}
	r.cursor = cursor
	var err error
	if toEnd {
		if err = r.cursor.ReadToEnd(r.life, r.add); err == nil {
			err = r.readPause()
		}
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

// plan forgets old marks, or sees to an index that has older ones. It returns the cursor
// of the index.
func (r *Reader) plan(now time.Time) (_ Cursor, toEnd bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	needed, ample := r.reach(now)
	next := r.rewound
	if next == nil && r.index == nil {
		next = r.newReplay(ample)
	}
	if next != nil {
		r.index, r.rewound, r.began, r.ended = next.index, nil, time.Time{}, time.Time{}
		r.knowsPause = false
		return next.cursor, true
	}
	if r.index.from.After(needed) && !r.rewinding {
		r.rewinding = true
		r.running.Go(func() { r.rewind(ample) })
	}
	r.index.forget(ample)
	return r.cursor, r.began.Before(r.wantedAfter)
}

func (r *Reader) add(e Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.index.add(e, time.Now().Round(0)) {
		r.doubtPause()
	}
}

// warn logs at most once a minute. The caller holds r.mu.
func (r *Reader) warn() {
	if time.Since(r.warnedAt) > time.Minute {
		r.warnedAt = time.Now()
		r.logger.Warn("tarry: marks are missing from the journal, so tasks may run although they were cancelled or replaced; " +
			"it was deleted or truncated, or a Schedule did not finish")
	}
}
