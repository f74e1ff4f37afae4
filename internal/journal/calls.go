package journal

import (
	"context"
	"fmt"
	"time"

	"github.com/tarry-go/tarry/backend"
)

// Calls are the methods of a backend that depend on its journal, which the user may have
// left off. The backend embeds them.
type Calls struct {
	journal *Journal
	store   Store
	backend string
	on      bool
}

// Calls returns the methods for the backend of that name.
func (j *Journal) Calls(backend string, on bool, store Store) Calls {
	return Calls{journal: j, store: store, backend: backend, on: on}
}

// Put implements backend.Writer.
func (c Calls) Put(ctx context.Context, records []backend.Record) []error {
	if !c.on {
		return c.store(ctx, records, make([]*Stamp, len(records)))
	}
	return c.journal.Put(ctx, records, c.store)
}

// Cancel implements backend.Writer.
func (c Calls) Cancel(ctx context.Context, queue, id string) error {
	if !c.on {
		return c.cannot("cancel")
	}
	return c.journal.Cancel(ctx, queue, id)
}

// SetPaused implements backend.Pauser.
func (c Calls) SetPaused(ctx context.Context, queue string, paused bool) error {
	if !c.on {
		return c.cannot("pause a queue")
	}
	return c.journal.SetPaused(ctx, queue, paused)
}

// Paused implements backend.Pauser.
func (c Calls) Paused(ctx context.Context, queue string) (bool, error) {
	if !c.on {
		return false, c.cannot("pause a queue")
	}
	return c.journal.Log.Paused(ctx, queue)
}

// Book implements backend.Limiter. It uses a queue's journal as its log, whether or not any
// task follows that.
func (c Calls) Book(ctx context.Context, queue string, b backend.Booking) (time.Time, bool, error) {
	return c.journal.bookings.Book(ctx, queue, b)
}

func (c Calls) cannot(do string) error {
	return fmt.Errorf("%w: %s can %s only with journal=true", backend.ErrUnsupported, c.backend, do)
}
