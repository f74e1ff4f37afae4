package rocketlevels

import (
	"context"
	"slices"
	"time"

	"github.com/tarry-go/tarry/internal/retry"
	"github.com/tarry-go/tarry/rocketlevels/internal/remoting"
)

const (
	// pullWait is how long a broker holds a pull at the end of a message queue.
	pullWait = 20 * time.Second
	// recheckAfter is when a held pull is checked. A broker misses a message that comes
	// just as it begins to hold one, and then takes up to five seconds to notice.
	recheckAfter = 300 * time.Millisecond

	// A busy worker takes some tasks all the same, after this long and at most at this
	// many bytes a second from each message queue. See awaitRoom.
	tricklePause = time.Second
	trickleRate  = 16 << 10
)

// A pullResult is what one pull brought.
type pullResult struct {
	remoting.Batch
	early bool // it had tasks, and none of them was due
}

// read pulls from an offset until ctx ends, and then returns nil.
func (a *assignment) read(ctx context.Context, offset int64, isNew bool) error {
	var last pullResult
	for {
		got, err := a.readSome(ctx, offset, a.awaitRoom(ctx, last), isNew)
		switch {
		case ctx.Err() != nil:
			return nil
		case remoting.Is(err, remoting.Busy):
			_ = retry.Sleep(ctx, savePace) // the next turn checks ctx
		case err != nil:
			return err
		default:
			offset, last = got.Next, got
		}
	}
}

func (a *assignment) readSome(ctx context.Context, offset int64, limit int, isNew bool) (pullResult, error) {
	batch, err := a.pull(ctx, remoting.Pull{Group: a.group, Queue: a.mq.Queue, Offset: offset, Limit: limit})
	switch {
	case err != nil:
		return pullResult{}, err
	case batch.Moved && offset > batch.End:
		// The broker's correction would skip all that a new topic has been sent. An old
		// one has lost its end, as in a power cut, and must not be run again whole.
		if err := a.checkMark(); err != nil {
			return pullResult{}, err
		}
		if isNew {
			batch.Next = batch.First
		}
	case batch.Moved && offset > 0 && offset < batch.First:
		a.backend.config.Logger.Error("tarry: the broker has deleted messages that no worker had read",
			"queue", a.queue, "broker", a.name, "messages", batch.First-offset)
	}
	messages := make([]decodedMessage, len(batch.Messages))
	for i, m := range batch.Messages {
		if messages[i], err = a.decodeMessage(ctx, m); err != nil {
			return pullResult{}, err
		}
	}
	entries, now := a.ledger.add(a.cursor, messages, batch.Next, a.hold), time.Now()
	a.accept(entries)
	isDue := func(e *entry) bool { return !e.record.At.After(now) }
	return pullResult{batch, len(entries) > 0 && !slices.ContainsFunc(entries, isDue)}, nil
}

// awaitRoom returns how many messages to ask for, once the worker can soon start more
// tasks. It does not wait while what comes is not yet due, so that hops go on and a
// burst is in hand by its time.
//
// Nobody else reads this message queue, so a worker that stays busy goes on slowly.
// The engine gives back what it cannot start, and that reaches the other workers, or
// at least escapes the broker's deletion of old messages.
func (a *assignment) awaitRoom(ctx context.Context, last pullResult) int {
	if a.ledger.awaitRoom(ctx) != nil {
		return 0
	}
	if last.early {
		return pullLimit
	}
	size, oldest := 0, time.Time{}
	for _, m := range last.Messages {
		size, oldest = size+len(m.Body), m.StoredAt
	}
	for ctx.Err() == nil {
		bounded, cancel := context.WithTimeout(ctx, max(tricklePause, time.Duration(size)*time.Second/trickleRate))
		room, err := a.AwaitRoom(bounded, a.load)
		cancel()
		if err == nil {
			return min(room, pullLimit)
		}
		if a.members.Load() > 1 || time.Since(oldest) > a.backend.renewalAge() {
			break
		}
	}
	return pullLimit
}

// pull waits for messages, or for the broker to tire of waiting.
func (a *assignment) pull(ctx context.Context, p remoting.Pull) (remoting.Batch, error) {
	held, cancel := context.WithCancel(ctx)
	defer cancel()
	recheck := time.AfterFunc(recheckAfter, func() {
		peek := p
		peek.Limit = 1
		if batch, err := a.conn.Pull(held, peek); err == nil && batch.Next != p.Offset {
			cancel()
		}
	})
	defer recheck.Stop()
	waiting := p
	waiting.Wait = pullWait
	batch, err := a.conn.Pull(held, waiting)
	if err != nil && held.Err() != nil {
		return a.conn.Pull(ctx, p)
	}
	return batch, err
}
