package journal

import (
	"context"
	"time"

	"github.com/tarry-go/tarry/internal/codec"
	"github.com/tarry-go/tarry/internal/retry"
)

// The broker's flag says whether a queue is paused. A worker reads it as it starts, and
// when an entry of the journal tells it to. So an idle worker makes no call for that.

// pausedPoll is how often a paused worker reads the flag all the same. A broker that has
// filled up during a pause takes no entry.
const pausedPoll = 5 * time.Second

// SetPaused implements backend.Pauser.
func (j *Journal) SetPaused(ctx context.Context, queue string, paused bool) error {
	w := j.writerOf(queue)
	if paused {
		if err := w.prepare(ctx); err != nil {
			return err
		}
	}
	if err := j.Log.SetPaused(ctx, queue, paused); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, retry.CallTimeout)
	defer cancel()
	return repeat(ctx, func() error { return w.append(ctx, codec.JournalEntry{PauseChanged: true}) })
}

// doubtPause has the flag read after the next read to the end. The caller holds r.mu.
func (r *Reader) doubtPause() {
	r.knowsPause = false
	r.want(time.Now())
}

// readPause tells the worker what the flag says, if that may have changed.
func (r *Reader) readPause() error {
	r.mu.Lock()
	known := r.knowsPause
	r.knowsPause = true
	r.mu.Unlock()
	if known {
		return nil
	}
	ctx, cancel := context.WithTimeout(r.life, retry.CallTimeout)
	defer cancel()
	paused, err := r.Log.Paused(ctx, r.queue)
	if err == nil {
		r.setPaused(paused)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.knowsPause = r.knowsPause && err == nil
	if paused && !r.polling {
		r.polling = true
		r.running.Go(r.pollPause)
	}
	return err
}

func (r *Reader) pollPause() {
	_ = retry.Sleep(r.life, pausedPoll) // a reader that is closed reads no more
	r.mu.Lock()
	defer r.mu.Unlock()
	r.polling = false
	r.doubtPause()
}
