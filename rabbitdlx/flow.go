package rabbitdlx

import (
	"context"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/backend"
)

var errPauseNeedsJournal = fmt.Errorf("%w: rabbitdlx can pause a queue only with journal=true", backend.ErrUnsupported)

// SetPaused implements backend.Pauser.
func (b *broker) SetPaused(ctx context.Context, queue string, paused bool) error {
	if !b.config.Journal {
		return errPauseNeedsJournal
	}
	return b.journal.SetPaused(ctx, queue, paused)
}

// Paused implements backend.Pauser.
func (b *broker) Paused(ctx context.Context, queue string) (bool, error) {
	if !b.config.Journal {
		return false, errPauseNeedsJournal
	}
	return streams{b}.Paused(ctx, queue)
}

// Book implements backend.Limiter.
func (b *broker) Book(ctx context.Context, queue string, booking backend.Booking) (time.Time, bool, error) {
	return b.journal.Book(ctx, queue, booking)
}

// SetPaused declares or deletes NS/paused/Q.
func (s streams) SetPaused(ctx context.Context, queue string, paused bool) error {
	return describe("store a pause", s.withDeclarer(ctx, func(d *declarer) {
		if paused {
			d.queue(d.name("paused", queue), nil)
		} else {
			d.deleteQueue(d.name("paused", queue))
		}
	}))
}

func (s streams) Paused(ctx context.Context, queue string) (paused bool, err error) {
	err = retryWhileQueueStarts(ctx, func() error {
		return s.withDeclarer(ctx, func(d *declarer) { paused = d.findQueue(d.name("paused", queue)) })
	})
	return paused, describe("look for a pause", err)
}
